"""Installs from a wheel and from a git URL with each installer, and runs the result outside the checkout."""

import json
import os
import ssl
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Say
from ralph_sandbox.host.mirrors import pip_variables
from tests.support.repos import git, make_repo

ROOT = Path(__file__).parents[2]


def run(*command, cwd="/", **env):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | env
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(installer: str, source: str, home: Path) -> Path:
    programs = home / "bin"
    # uv does not read pip's settings.
    index = pip_variables().get("PIP_INDEX_URL")
    mirror = {"UV_DEFAULT_INDEX": index} if index else {}
    uv = {"UV_PYTHON_DOWNLOADS": "never", "SSL_CERT_FILE": ssl.get_default_verify_paths().cafile, **mirror}
    if installer == "pip":
        run(sys.executable, "-m", "venv", home)
        run(programs / "pip", "install", source)
    elif installer == "pipx":
        places = {"PIPX_HOME": str(home), "PIPX_BIN_DIR": str(programs), "PIPX_MAN_DIR": str(home / "man")}
        run(sys.executable, "-m", "pipx", "install", source, **places, **uv)
    else:
        places = {"UV_TOOL_DIR": str(home / "tools"), "UV_TOOL_BIN_DIR": str(programs)}
        run(sys.executable, "-m", "uv", "tool", "install", "--python", sys.executable, source, **places, **uv)
    return programs / "ralph-sandbox"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_product(wheel):
    tracked = git(ROOT, "ls-files", "ralph_sandbox", "docker", "policies").splitlines()
    shipped = {name.removeprefix("ralph_sandbox/_assets/") for name in zipfile.ZipFile(wheel).namelist()}
    assert "docker/bootstrap.sh" in tracked
    assert set(tracked) - shipped == set()
    assert [
        name for name in shipped if name.startswith(("tests/", "scripts/")) or "__pycache__" in name
    ] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
def test_an_installed_copy_runs_the_demo_and_a_task(images, wheel, tmp_path, installer, origin):
    source = str(wheel) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    program = install(installer, source, tmp_path / "installed")
    repo = make_repo(tmp_path / "project", {"README.md": "A project\n"})

    assert json.loads(run(program, "demo", "--json", cwd=tmp_path))["outcome"] == "completed"

    with ScriptedModel([Bash("echo made >made.txt"), Say("<promise>COMPLETE</promise>")]) as model:
        access = {"ANTHROPIC_API_KEY": model.key, "ANTHROPIC_BASE_URL": model.url}
        summary = json.loads(
            run(program, "run", "Make a file", "--policy", "pip", "--json", cwd=repo, **access)
        )
    assert git(repo, "show", f"{summary['branch']}:made.txt") == "made"
