import json
import os
import re
import subprocess
import sys

import pytest

from ralph_sandbox.images import layers
from ralph_sandbox.images.builder import Builder
from ralph_sandbox.images.ensure import ensure_images, find_images, has_image, with_current_scripts
from ralph_sandbox.images.layers import script
from ralph_sandbox.images.recipe import Recipe
from tests.support.repos import make_repo


def cli(*args, **env):
    command = [sys.executable, "-m", "ralph_sandbox", *map(str, args)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True)


def statuses(done):
    return {check["name"]: check["status"] for check in json.loads(done.stdout)["checks"]}


def test_the_sandbox_has_the_pinned_claude_code_and_working_tools(images, shell):
    pinned = re.search(r"version=(\S+)", script("steps/claude.sh").decode())[1]
    names = "git git-lfs node npm rg curl jq make pip gcc g++ pkg-config file patch wget xz zip"
    tools = (
        f"for tool in {names}; do $tool --version >/dev/null; done; (unzip -v; pdftoppm -v) >/dev/null 2>&1"
    )
    printed = shell(images.sandbox, f"{tools}; python -c 'import venv, ensurepip'; claude --version")
    assert printed == f"{pinned} (Claude Code)"


@pytest.mark.parametrize(("name", "most"), [("sandbox", 1.3e9), ("gateway", 3e8)])
def test_an_image_is_small_and_offers_no_way_to_become_root(images, api, shell, name, most):
    image = getattr(images, name)
    details = api.inspect_image(image)
    assert details["Size"] < most
    assert details["Config"]["User"] == "1000:1000"
    search = "find / -xdev -type f '(' -perm /6000 -o -name sudo -perm /111 ')' 2>/dev/null || true"
    assert shell(image, search, user="0:0") == ""


def test_the_second_time_nothing_is_built(engine, images, base):
    said = []
    assert ensure_images(engine, Recipe(base), said.append) == images == find_images(engine, Recipe(base))
    assert said == []


def test_an_earlier_image_gets_todays_scripts_and_keeps_the_rest(store, engine, images, api, shell):
    steps = f"""\
        FROM {images.sandbox}
        LABEL {layers.SCRIPTS_LABEL}=earlier
        USER 0:0
        RUN echo 'import gone' >/opt/ralph/sandbox/entry.py && echo kept >/opt/own
        USER 1000:1000
    """
    layer = layers.Layer(
        "sandbox", "an earlier image", images.sandbox, "dockerfile", {"Dockerfile": steps.encode()}
    )
    earlier = Builder(store, print).ensure(layer)
    renewed = with_current_scripts(engine, earlier, print)
    entry = script("sandbox/entry.py").decode().strip()
    assert shell(renewed, "cat /opt/own /opt/ralph/sandbox/entry.py") == f"kept\n{entry}"
    assert api.inspect_image(renewed)["Config"]["User"] == "1000:1000"
    assert [with_current_scripts(engine, image, print) for image in (renewed, images.sandbox)] == [
        renewed,
        images.sandbox,
    ]


def test_finding_builds_nothing(engine, images, base):
    assert find_images(engine, Recipe(base, apt=("never-built",))) is None
    assert find_images(engine, Recipe("absent.invalid/base")) is None


def test_build_names_the_images_and_needs_no_key_or_repo(engine, images, tmp_path):
    done = cli("build", "--json", "-C", tmp_path)
    built = json.loads(done.stdout)
    assert (built["sandbox_image"], built["gateway_image"]) == (images.sandbox_tag, images.gateway_tag)
    assert has_image(engine, built["sandbox_image"])


def test_doctor_passes_a_machine_that_is_ready_and_never_shows_the_key(images, tmp_path):
    done = cli("doctor", "--json", "-C", make_repo(tmp_path, {"a": ""}), ANTHROPIC_API_KEY="canary")
    names = ("repo", "settings", "credential", "engine", "images", "sandbox")
    assert statuses(done) == dict.fromkeys(names, "ok") | {"task": "note", "project": "note"}
    assert done.returncode == 0
    assert "canary" not in done.stdout + done.stderr


def test_doctor_reports_every_fault_at_once(tmp_path):
    done = cli("doctor", "--json", "-C", tmp_path, DOCKER_HOST=f"unix://{tmp_path}/absent.sock")
    failed = dict.fromkeys(("repo", "credential", "engine"), "failed")
    assert statuses(done) == failed | {"settings": "ok", "project": "note"}
    assert done.returncode == 1
