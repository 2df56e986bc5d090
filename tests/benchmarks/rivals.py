"""The loops that ours is set beside. Each runs the CLI of our image, with our flags and variables.

None has a gateway or takes a checkpoint.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.agents.protocol import Turn
from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from ralph_sandbox.tasks.prompts import system_note
from tests.benchmarks.bench import Bench
from tests.benchmarks.runs import PROMPT, Loop
from tests.support.command import PATIENCE

SRT_VERSION = "0.0.83"
# The CLI will not skip permissions as root.
_USER = os.getuid() or 1000
# A container that only lends its files: no system call filter, and free to make namespaces.
_UNCONFINED = tuple(f"--security-opt={what}=unconfined" for what in ("seccomp", "apparmor", "systempaths"))


class UnavailableError(Exception):
    pass


def docker_loop(bench: Bench) -> Loop:
    """A new container for each iteration, with Docker's defaults and the host's network."""
    repo = _shared(bench.small_repo())

    def loop(model: ScriptedModel, iterations: int) -> None:
        cli, variables = _cli(model)
        command = bench.docker_run("-i", *_options(repo, variables))
        _run(["sh", "-ec", _repeat(iterations, [*command, *cli])])

    return loop


def bare_loop(bench: Bench) -> Loop:
    """All iterations share one container, which is up before the first and has no system call filter.

    Its HOME lasts from one iteration to the next, while ours is new each time.
    """
    repo = _shared(bench.small_repo())

    def loop(model: ScriptedModel, iterations: int) -> None:
        cli, variables = _cli(model)
        _run(
            [
                *bench.docker_run(*_UNCONFINED, *_options(repo, variables)),
                "sh",
                "-ec",
                _repeat(iterations, cli),
            ]
        )

    return loop


def srt_loop(bench: Bench) -> Loop:
    """The bare loop, with Anthropic's sandbox-runtime around each call of the CLI.

    It runs on the image's Node 20, though it asks for 22.12 or later.
    """
    recipe = Recipe(base=os.environ["RALPH_BASE_IMAGE"], apt=("bubblewrap", "ripgrep", "socat"))
    image = ensure_images(bench.engine, recipe, bench.note).sandbox
    repo, folder = _shared(bench.small_repo()), bench.folder()
    package = f"@anthropic-ai/sandbox-runtime@{SRT_VERSION}"
    _run(["npm", "install", "--ignore-scripts", "--no-audit", "--prefix", str(folder), package])
    folder.chmod(0o755)
    srt = ["/srt/node_modules/.bin/srt", "--settings", "/srt/settings.json"]

    def loop(model: ScriptedModel, iterations: int) -> None:
        settings = {
            "network": {"allowedDomains": [model.url.removeprefix("http://")], "deniedDomains": []},
            "filesystem": {"allowWrite": ["/workspace", "/tmp"], "denyRead": [], "denyWrite": []},
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        cli, variables = _cli(model)
        # It keeps loopback away from its proxy, which is the only way to the scripted model.
        wrapped = [*srt, "-c", shlex.join(["env", "NO_PROXY=", "no_proxy=", *cli])]
        options = (*_UNCONFINED, f"--volume={folder}:/srt:ro", *_options(repo, variables))
        script = f"mkdir /tmp/claude\n{_repeat(iterations, wrapped)}"
        _run([*bench.docker_run(*options, image=image), "sh", "-ec", script])

    return loop


def _cli(model: ScriptedModel) -> tuple[Sequence[str], dict[str, str]]:
    job = Claude().job(Turn(PROMPT, system_note("COMPLETE"), model.key, "api_key"))
    variables = {name: value for name, value in job.env.items() if name != "ANTHROPIC_UNIX_SOCKET"}
    # These containers have a network. Whatever else the CLI might call ends at the scripted model too.
    variables |= {"ANTHROPIC_BASE_URL": model.url, "HTTPS_PROXY": model.url, "NO_PROXY": "127.0.0.1"}
    return job.argv[job.argv.index("claude") :], {**variables, "HOME": "/tmp", "SHELL": "/bin/bash"}


def _options(repo: Path, variables: dict[str, str]) -> list[str]:
    settings = (f"--env={name}={value}" for name, value in variables.items())
    return [f"--user={_USER}", f"--volume={repo}:/workspace", *settings]


def _repeat(iterations: int, command: Sequence[str]) -> str:
    return f"for _ in $(seq {iterations}); do echo {shlex.quote(PROMPT)} | {shlex.join(command)}; done"


def _shared(repo: Path) -> Path:
    for path in (repo, *repo.rglob("*")):
        os.chown(path, _USER, -1)
    return repo


def _run(argv: Sequence[str]) -> None:
    try:
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE
        )
    except FileNotFoundError:
        raise UnavailableError(f"{argv[0]} is not installed") from None
    if done.returncode:
        raise UnavailableError(" ".join((done.stderr or done.stdout).split())[-300:])
