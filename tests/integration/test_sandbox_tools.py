"""Ordinary tools work, unchanged, with a read-only root and the gateway as their only way out."""

import io
import json
import ssl
import subprocess
import tarfile
import threading
import zipfile
from contextlib import closing
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from ralph_sandbox.config.policy import Key, Policy, PolicyEntry
from ralph_sandbox.config.registries.handover import registry_files
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox
from tests.support.repos import make_repo
from tests.support.sandboxes import (
    PATIENCE,
    container_states,
    eventually,
    finish,
    rules,
    run_job,
    sandbox_spec,
    shell,
)

HOST = "packages.test"


def publish_wheel(folder):
    files = {
        "greet.py": "def main(): print('hello from pip')",
        "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
        "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greet-1.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
        "greet-1.dist-info/RECORD": "",
    }
    (folder / "simple/greet").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/greet/greet-1-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)


def publish_npm_package(folder, url):
    manifest = {"name": "wave", "version": "1.0.0", "bin": {"wave": "index.js"}}
    files = {
        "package.json": json.dumps(manifest),
        "index.js": "#!/usr/bin/env node\nconsole.log('hello from npm')",
    }
    with tarfile.open(folder / "wave.tgz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    versions = {"1.0.0": {**manifest, "dist": {"tarball": f"{url}/wave.tgz"}}}
    (folder / "wave").write_text(
        json.dumps({"name": "wave", "dist-tags": {"latest": "1.0.0"}, "versions": versions})
    )


@pytest.fixture
def registry(tmp_path):
    """Its host and port."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        address = f"{HOST}:{server.server_port}"
        publish_wheel(tmp_path)
        publish_npm_package(tmp_path, f"http://{address}")
        (tmp_path / "page").write_text("fetched\n")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield address
        server.shutdown()


@pytest.fixture
def start_gateway(engine, images, run_id, registry, request):
    def start_gateway():
        policy = rules(allow=[registry], private=[HOST])
        gateway = Gateway(engine, run_id, images.gateway, policy, print, {HOST: "127.0.0.1"})
        request.addfinalizer(gateway.stop)
        gateway.start()
        gateway.open(None)
        return gateway

    return start_gateway


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()


@pytest.fixture
def plan(run_id, images, registry):
    url = f"http://{registry}"
    env = {"URL": url, "PIP_INDEX_URL": f"{url}/simple", "PIP_TRUSTED_HOST": HOST, "npm_config_registry": url}
    return sandbox_spec(run_id, images.sandbox, env=env)


def test_plain_installs_work_and_last_on_the_cache_volume_only(engine, plan, gateway):
    cache = engine.ensure_volume(plan.run_id, "cache")
    install = """
        set -e; cd /tmp
        pip install -q greet
        npm install --global --no-audit wave >&2
        python -m venv --without-pip venv && pip --python venv/bin/python install -q greet && venv/bin/greet
    """
    first = run_job(engine, plan, install, cache=cache)
    assert (first.stdout, first.ended) == (["hello from pip"], JobEnded(0)), first.stderr

    gateway.stop()
    use = "greet; bash -lc wave; cd /tmp; npm install --offline --no-audit wave >&2 && node_modules/.bin/wave"
    second = run_job(engine, plan, use, cache=cache)
    assert second.stdout == ["hello from pip", "hello from npm", "hello from npm"], second.stderr
    assert run_job(engine, plan, "command -v greet wave").stdout == []


@pytest.mark.usefixtures("gateway")
@pytest.mark.parametrize("user", ["1000:1000", "4321:4321", "0:0"])
def test_tools_find_the_gateway_whoever_runs_them_and_reach_their_own_servers_directly(engine, plan, user):
    script = """
        curl -s "$URL/page"
        python -c 'import os, urllib.request as web; print(web.urlopen(os.environ["URL"] + "/page").status)'
        git ls-remote http://other.test/repo.git 2>&1 | grep -c 'error: 403'
        cd /tmp; echo own >page; python -m http.server 8000 &>/dev/null &
        until curl -s localhost:8000/page; do sleep 0.02; done
    """
    elsewhere = {**plan.env, "http_proxy": "http://proxy.invalid"}
    result = run_job(engine, replace(plan, user=user, env=elsewhere), script)
    assert result.stdout == ["fetched", "200", "1", "own"], result.stderr


def test_git_reaches_an_allowed_forge_over_https_when_it_is_named_for_ssh(engine, images, run_id, tmp_path):
    source = make_repo(tmp_path / "lib", {"package.json": '{"name": "lib", "version": "1.2.3"}'})
    subprocess.run(["git", "clone", "-q", "--bare", source, tmp_path / "team/lib.git"], check=True)
    subprocess.run(["git", "-C", tmp_path / "team/lib.git", "update-server-info"], check=True)
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("forge.test").configure_cert(tls)
    script = """
        set -e; cd /tmp; export GIT_SSL_CAINFO=~/ca.pem
        git clone -q git@forge.test:team/lib.git && ls lib
        npm install --silent --no-audit git+ssh://git@forge.test/team/lib.git
        jq -r .version node_modules/lib/package.json
        git ls-remote --get-url git@other.test:team/lib.git
    """
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        forge = f"forge.test:{server.server_port}"
        files = registry_files(Policy((PolicyEntry(Key.ALLOW, forge, "--allow"),)))
        files["ca.pem"] = authority.cert_pem.bytes().decode()
        policy = rules(allow=[forge], private=[forge])
        gateway = Gateway(engine, run_id, images.gateway, policy, print, {"forge.test": "127.0.0.1"})
        gateway.start()
        gateway.open(None)
        result = run_job(engine, sandbox_spec(run_id, images.sandbox, files=files), script)
        gateway.stop()
        server.shutdown()
    assert result.stdout == ["package.json", "1.2.3", "git@other.test:team/lib.git"], result.stderr


def test_a_dead_gateway_means_no_network_and_a_new_one_serves_the_same_sandbox(
    engine, plan, gateway, start_gateway
):
    script = """
        curl -s "$URL/page"
        until curl -s "$URL/page" | grep 'not running'; do sleep 0.02; done
        until curl -sf "$URL/page"; do sleep 0.02; done
    """
    with Sandbox(engine, plan, "test") as sandbox:
        sandbox.begin(shell(script))
        assert sandbox.read(PATIENCE) == Line("stdout", "fetched")
        with closing(connect()) as client:
            client.containers.list(filters={"name": f"{plan.run_id}-gateway"})[0].kill()
        assert "there is no network" in sandbox.read(PATIENCE).text
        eventually(lambda: not gateway.alive)
        with pytest.raises(InfrastructureError, match="The gateway stopped: exit code 137"):
            gateway.close()
        gateway.stop()
        start_gateway()
        assert finish(sandbox).stdout == ["fetched"]


def test_the_gateway_cannot_dump_its_memory(run_id, gateway):
    with closing(connect()) as client:
        container = client.containers.list(filters={"name": f"{run_id}-gateway"})[0]
        script = "grep 'core file' $(grep -l '^Name:.python3' /proc/[0-9]*/status | sed s/status/limits/)"
        assert container.exec_run(["sh", "-c", script]).output.split()[4:6] == [b"0", b"0"]


def test_a_report_that_cannot_be_recorded_stops_the_gateway(engine, images, plan):
    def full_disk(report):
        raise OSError("No space left on device")

    gateway = Gateway(engine, plan.run_id, images.gateway, rules(), full_disk)
    gateway.start()
    gateway.open(None)
    run_job(engine, plan, "curl -s http://other.test")
    with pytest.raises(InfrastructureError, match="No space left on device"):
        gateway.close()
    eventually(lambda: container_states(plan.run_id) == ["exited"])
    gateway.stop()
