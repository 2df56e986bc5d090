"""Whole commands against HTTPS hosts that demand a login. The tools are real, and never see it."""

import base64
import json
import os
from contextlib import ExitStack

import pytest

from ralph_sandbox.config.registries.memory import remember
from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say, Tool
from tests.support.gateway_harness import reply
from tests.support.private_host import WHEEL, basic, serve_private_host, use_private_hosts
from tests.support.repos import write_files
from tests.support.stored import stored_text
from tests.support.waiting import eventually

TOKEN, PASSWORD = "npm_canary7f3a9c1e5b", "canary p@ss/word:9d2"
DONE = Say("<promise>COMPLETE</promise>")


@pytest.fixture
def hosts(ralph, tmp_path):
    """A registry that wants a token, a forge that wants a password, and a file host that wants nothing."""
    logins = {"registry.test": f"Bearer {TOKEN}", "forge.test": basic("me", PASSWORD), "files.test": None}
    with ExitStack() as stack:
        yield [
            stack.enter_context(serve_private_host(name, tmp_path, login)) for name, login in logins.items()
        ]


def configure(hosts, logins=True):
    registry, forge, _ = hosts
    tables = f"""
        [logins."{registry.authority}"]
        token_env = "REGISTRY_TOKEN"
        [logins."{forge.authority}"]
        token_env = "FORGE_PASSWORD"
        user = "me"
    """
    use_private_hosts(hosts, tables if logins else "")
    return {"REGISTRY_TOKEN": TOKEN, "FORGE_PASSWORD": PASSWORD}


def test_npm_pnpm_pip_uv_and_git_work_with_logins_that_they_never_have(ralph, hosts):
    registry, forge, files = hosts
    forge.pages[f"/files/{WHEEL}"] = reply(status=302, headers={"location": f"{files.url}/files/{WHEEL}"})
    # pnpm and uv come from this machine's own registries, which are read-only here too.
    script = f"""
        set -e; exec 2>&1; cd /tmp
        npm install --global --silent pnpm@10; pip install -q uv
        export npm_config_registry={registry.url} PIP_INDEX_URL={forge.url}/simple
        export UV_DEFAULT_INDEX=$PIP_INDEX_URL; unset PIP_EXTRA_INDEX_URL UV_EXTRA_INDEX_URL
        for tool in npm pnpm; do
            mkdir $tool; echo '{{"dependencies": {{"package-0": "1"}}}}' >$tool/package.json
        done
        cd npm; npm install --silent --package-lock-only; npm ci --silent --cache empty; ls node_modules
        cd ../pnpm; pnpm install -s --lockfile-only; pnpm install -s --frozen-lockfile; ls node_modules
        pip install -q --target by-pip inhouse; python3 by-pip/inhouse.py
        uv pip install -q --target by-uv inhouse; python3 by-uv/inhouse.py
        git clone -q {forge.url}/team/app.git; cat app/README.md
    """
    policies = ("--policy", "company", "--policy", "npm", "--policy", "pip")
    done = ralph("shell", "--read-only", *policies, "--", script, env=configure(hosts))
    assert done.stdout.splitlines() == [*["package-0"] * 2, *["in-house"] * 2, "Of the team."], done.stderr
    assert "Denied" not in done.stderr
    assert registry.lines.count("GET /package-0.tgz") == 2
    assert {request.headers["authorization"] for request in files.requests} == {None}


def test_the_presets_use_the_logins_of_the_users_own_npm_and_pip(ralph, hosts, tmp_path, monkeypatch):
    registry, forge, _ = hosts
    configure(hosts, logins=False)
    own = {
        ".npmrc": f"registry={registry.url}/\n//{registry.authority}/:_authToken=${{NPM_TOKEN}}\n",
        "pip.conf": f"[global]\nindex-url = {forge.url}/simple\n",
        ".netrc": f'machine forge.test login me password "{PASSWORD}"\n',
    }
    write_files(home := tmp_path / "home", own)
    for name in [name for name in os.environ if name.lower().startswith(("npm_config_", "pip_", "netrc"))]:
        monkeypatch.delenv(name)
    env = {
        "HOME": str(home),
        "npm_config_globalconfig": os.devnull,
        "PIP_CONFIG_FILE": str(home / "pip.conf"),
        "NPM_TOKEN": TOKEN,
    }
    remember(f"{forge.url}/simple", [])  # or the controller would look the name up, to ask for a file host
    setup = "cd /tmp && npm install package-0 && pip install inhouse && python3 -m inhouse"
    check = ("check", "--policy", "npm", "--policy", "pip", "--setup", setup)

    without = ralph(*check, env=env)
    assert (without.code, "With --registry-logins" in without.stdout + without.stderr) == (1, True), without
    assert {request.headers["authorization"] for request in registry.requests} == {None}

    done = ralph(*check, "--registry-logins", env=env)
    assert (done.code, "in-house" in done.stdout + done.stderr) == (0, True), done.stderr
    assert "Denied" not in done.stderr  # as npm's audit would be


def test_a_login_is_nowhere_in_a_run_and_outlasts_a_new_gateway_and_a_resume(
    ralph, hosts, script, docker_api
):
    registry, forge, _ = hosts
    ask = f"curl -sS {registry.url}/whoami {forge.url}/whoami"
    everything = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rsh '' ~ /tmp /run /workspace/*"
    look = f"({everything}) 2>&1 | tr '\\0' '\\n' | grep -aE 'can[a]ry|PRIVATE [K]EY'"
    first = [Bash(f"{ask}; {look}; curl -s -X DELETE {registry.url}/package-0"), Hang()]
    model = script(first, [Bash(ask), Hang()], [Bash(ask), DONE])
    env = configure(hosts)

    started = ralph.start("run", "Look around.", "--policy", "company", "--debug", env=env)
    eventually(lambda: model.tool_results or started.process.poll() is not None, patience=900)
    containers = docker_api.containers(filters={"label": f"ralph-sandbox.run={ralph.run.id}"})
    inspected = json.dumps([docker_api.inspect_container(container) for container in containers])
    docker_api.kill(next(each for each in containers if each["Labels"]["ralph-sandbox.role"] == "gateway"))
    eventually(lambda: len(model.tool_results) == 2)
    started.process.terminate()
    done = started.wait()
    forgotten = ralph("resume")
    resumed = ralph("resume", "--json", env=env)

    assert (forgotten.code, "REGISTRY_TOKEN is not set" in forgotten.stderr) == (2, True)
    assert (resumed.json["outcome"], len(ralph.events(ev.Faulted))) == ("completed", 1)
    answers = [result.replace("*", "").splitlines() for result in model.tool_results]
    assert [[line.strip() for line in lines[:2]] for lines in answers] == [
        ["You sent Bearer", "You sent Basic"]
    ] * 3
    assert [len(lines) for lines in answers] == [3, 2, 2], (
        answers
    )  # the third is the refusal; the search found nothing
    assert registry.lines == ["GET /whoami"] * 3
    assert "DELETE /package-0" in resumed.json["denied"][0]["fix"]
    assert "Refused: DELETE /package-0" in ralph.run.report.read_text()
    for text in (*model.tool_results, inspected, done.stdout, done.stderr, stored_text(ralph.run)):
        for secret in ("canary", "PRIVATE KEY", base64.b64encode(f"me:{PASSWORD}".encode()).decode()):
            assert secret not in text


def test_claude_codes_own_web_fetch_reads_a_host_with_a_login_in_a_detached_run(ralph, hosts, script):
    registry = hosts[0]
    fetch = Tool("WebFetch", {"url": f"{registry.url}/whoami", "prompt": "Quote it."})
    model = script([Tool("ToolSearch", {"query": "select:WebFetch"}), fetch, DONE])
    assert ralph("run", "Read.", "--policy", "company", "--detach", env=configure(hosts)).code == 0
    ralph.until(ev.IterationEnded)
    assert registry.lines == ["GET /whoami"]
    assert "You sent Bearer" in json.dumps([request.body for request in model.requests])
