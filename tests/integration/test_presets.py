"""Real package managers, in real sandboxes, through the real gateway.

The first tests install from the registries that this machine is set to use. The later ones bring their own.
"""

import io
import json
import os
import tarfile
from contextlib import contextmanager
from dataclasses import replace

import pytest

from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.registries import npm, pip
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.gateway.protocol import Decision
from ralph_sandbox.run import container_specs
from ralph_sandbox.sandbox.gateway import Gateway
from tests.support.mirror import serve_mirror
from tests.support.private_host import WHEEL, inhouse_wheel
from tests.support.sandboxes import run_job

NPM = 'cd /tmp && npm install --no-audit --fetch-retries 0 {0} && node -p \'require("{0}")("2s")\''
PIP = "pip install --retries 1 {0} && python3 -c 'import {0}; print({0}.__name__)'"
APT = "cd /tmp && apt-get update -qq && apt-get download -qq hello && dpkg-deb -f hello_*.deb Package"


@pytest.fixture
def session(engine, images, run_id, tmp_path):
    """Gives a run's configuration, a way to run a script under it, and the gateway's decisions."""

    @contextmanager
    def start(*policies, read_only=False):
        config = load_config(tmp_path, {"policy": policies, "read_only": read_only})
        config = container_specs.fit_to_image(config, engine, run_id, images.sandbox)
        credential = Credential("api_key", "dummy-key", "NONE")
        configure = container_specs.gateway_config(
            config, [ModelService("http://model.invalid", credential)], config.limits()
        )
        decisions = []

        def note(report):
            if isinstance(report, Decision):
                decisions.append(report)

        def run(script):
            gateway.open(None)
            finished = run_job(engine, spec, f"({script}) 2>&1")
            gateway.close()
            return finished.ended.code, finished.stdout

        inspection, hosts = container_specs.inspection(config), container_specs.hosts(config)
        spec = container_specs.sandbox_spec(config, run_id, images.sandbox)
        spec = replace(spec, authority=inspection.ca if inspection else "")
        gateway = Gateway(engine, run_id, images.gateway, configure, note, hosts, inspection=inspection)
        gateway.start()
        try:
            yield config, run, decisions
        finally:
            gateway.stop()

    return start


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.sample("True")
def test_npm_pip_and_apt_fetch_real_packages_under_their_presets(session, read_only):
    with session("npm", "pip", "apt", read_only=read_only) as (config, run, decisions):
        for script, expected in ((NPM.format("ms"), "2000"), (PIP.format("six"), "six"), (APT, "hello")):
            decisions.clear()
            code, output = run(script)
            assert (code, output[-1]) == (0, expected), output
            assert {decision.verdict for decision in decisions} == {"allowed"}
    assert config.warnings == ()


def test_a_host_without_npm_or_pip_takes_the_registries_of_the_image(session, monkeypatch):
    monkeypatch.setattr(npm, "npm_settings", lambda: ())
    monkeypatch.setattr(pip, "pip_indexes", lambda: ())
    monkeypatch.setattr("ralph_sandbox.config.registries.learn.ask_index", lambda *_: [])
    with session("npm", "pip") as (config, _, _):
        sources = {entry.source for entry in config.policy.entries if entry.key is Key.ALLOW}
    assert sources == {"the image's npm", "the image's pip"}


@pytest.mark.thorough
def test_the_projects_own_node_and_npm_win_over_the_images(session):
    script = f"npm install --global --silent node@24 npm@11; hash -r; node -v; npm -v; {NPM.format('ms')}"
    with session("npm") as (_, run, _):
        code, output = run(script)
    assert (code, output[0][:4], output[1][:3], output[-1]) == (0, "v24.", "11.", "2000"), output


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.thorough
def test_yarn_1_installs_whatever_host_its_lock_file_names_and_corepack_brings_yarn_4(session, read_only):
    script = """
        set -e; mkdir /tmp/app; cd /tmp/app
        npm install --global --silent yarn@1.22.22
        echo '{"license": "MIT", "dependencies": {"ms": "2.1.3", "@types/ms": "2.1.0"}}' >package.json
        yarn --silent install
        sed -i "s,$RALPH_NPM_REGISTRY,https://elsewhere.test," yarn.lock && cp yarn.lock before
        afresh() { rm -rf node_modules "$(yarn cache dir)"; yarn --silent install "$@"; }
        afresh; cmp yarn.lock before; echo "= $(grep -c elsewhere yarn.lock) $(ls node_modules | xargs)"
        sed -i -E 's/(tgz#).{40}/\\10000000000000000000000000000000000000000/; /integrity/d' yarn.lock
        afresh 2>&1 | grep -qi 'integrity' && echo '= a wrong hash is refused'

        rm -r yarn.lock; npm pkg set packageManager=yarn@4.9.2; corepack enable
        yarn install; echo "= $(yarn --version) $(yarn node -p 'require("ms")("2s")')"
    """
    with session("npm", read_only=read_only) as (_, run, decisions):
        _, output = run(script)
    results = [line for line in output if line.startswith("= ")]
    assert results == ["= 2 @types ms", "= a wrong hash is refused", "= 4.9.2 2000"], output
    assert {decision.verdict for decision in decisions} == {"allowed"}


@pytest.mark.parametrize("script", [NPM.format("ms"), PIP.format("six")], ids=["npm", "pip"])
def test_under_strict_an_install_fails_and_the_user_is_told_the_flag(session, script):
    with session("strict") as (_, run, decisions):
        code, output = run(script)
    assert code != 0
    assert {decision.verdict for decision in decisions} == {"not_allowed"}
    assert f"--allow {decisions[0].host}" in "\n".join(output)


def test_a_company_mirror_on_a_private_address_works_and_gets_no_login(session, monkeypatch, tmp_path):
    with serve_mirror() as index, serve_mirror() as files:
        publish(index, files)
        login = f"http://me:canary@127.0.0.1:{index.port}"
        (tmp_path / "npmrc").write_text(
            f"registry={login}/npm/\n//127.0.0.1:{index.port}/:_authToken=canary\n"
        )
        (tmp_path / ".npmrc").write_text("registry=https://theirs.invalid/\n")
        monkeypatch.chdir(tmp_path)
        for name in [name for name in os.environ if name.lower().startswith(("npm_config_", "pip_"))]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("npm_config_userconfig", str(tmp_path / "npmrc"))
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", f"{login}/simple")
        with session("npm", "pip") as (config, run, _):
            installs = f"{NPM.format('inhouse')} && {PIP.format('inhouse')}"
            script = (
                f"{installs} && env && cat ~/.npmrc && jq -r '.. | .resolved? // empty' package-lock.json"
            )
            code, output = run(script)
    assert code == 0, output
    assert {"in-house 2s", "inhouse"} <= set(output)
    assert output[-1] == f"{index.url}/npm/inhouse.tgz"  # so the lock file works outside the sandbox
    assert "canary" not in "\n".join(output)
    assert "theirs.invalid" not in str(config.dump())
    assert {login for _, login in index.requests + files.requests} == {None}


def publish(index, files):
    """An npm package and a wheel named `inhouse`. The wheel is on another port, as on a file host."""
    manifest = {"name": "inhouse", "version": "1.0.0"}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        sources = {"package.json": json.dumps(manifest), "index.js": "module.exports = t => `in-house ${t}`"}
        for name, text in sources.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    index.pages["/npm/inhouse.tgz"] = archive.getvalue()
    version = {**manifest, "dist": {"tarball": "http://@HOST@/npm/inhouse.tgz"}}
    index.pages["/npm/inhouse"] = json.dumps({"name": "inhouse", "versions": {"1.0.0": version}}).encode()

    files.pages[f"/{WHEEL}"] = inhouse_wheel()
    index.pages["/simple/pip/"] = f'<a href="{files.url}/pip-1.whl">pip</a>'.encode()
    index.pages["/simple/inhouse/"] = f'<a href="{files.url}/{WHEEL}">1</a>'.encode()
