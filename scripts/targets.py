"""The steps of each make target."""

import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from ralph_sandbox.config.clouds.variables import SWITCHES
from ralph_sandbox.config.credentials import CREDENTIAL_VARIABLES, find_credential
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host.system import without_credentials
from scripts.prepare import PYTHON, ROOT, ensure_test_packages, ensure_venv, venv_has

# -P: the current directory is the user's project, whose files must never be imported.
CLI = (PYTHON, "-P", "-m", "ralph_sandbox")
PYTEST = (PYTHON, "-m", "pytest")
# Tests differ a thousandfold in length, so a worker that has finished takes some of another's.
BALANCED = (*PYTEST, "--dist", "worksteal")
DEVELOPER_COMMANDS = {
    # Tests wait for containers about half of the time, so four workers keep two cores busy.
    "test": (*BALANCED, "-n", "4"),
    "test-thorough": (*BALANCED, "-n", "4", "-m", "thorough"),
    "test-cluster": (PYTHON, "-m", "tests.cluster", PYTHON, "-m", "tests.cluster.suite"),
    "test-install": (*PYTEST, "-n", "3", "tests/install/test_installers.py"),
    # It gives a container the rights to run an engine, which amount to root here. So CI does not run it.
    "test-machine": (*PYTEST, "tests/install/test_new_machine.py"),
    "test-llama": (*PYTEST, "--capture=no", "tests/llama"),
    "test-long": (*PYTEST, "tests/long", "-n", "8", "-rP"),
    "bench": (PYTHON, "-m", "tests.benchmarks"),
    "bench-cluster": (PYTHON, "-m", "tests.benchmarks.cluster"),
    "pictures": (PYTHON, "-m", "tests.pictures"),
}
LINTERS = (("ruff", "check"), ("ruff", "format", "--check"), ("mypy",), ("lint-imports", "--no-logo"))


def make(target: str, env: dict[str, str]) -> NoReturn:
    task, repo = env.get("LAUNCH_TASK"), env.get("LAUNCH_REPO", "")
    args = _split(env.get("LAUNCH_ARGS", ""))
    env = {name: value for name, value in env.items() if not _is_makes_own(name)}
    repo = os.path.expanduser(repo or ".")  # noqa: PTH111 - Path's own raises for an unknown user

    if target == "sandbox-run":
        _sandbox_run(task, repo, args, env)
    env = without_credentials(env)
    # With this set, each worker and each command of the tests would compile the package anew.
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    if target == "lint":
        _lint(env)
    if target == "test-unit":
        _unit_tests(args, env)
    if target == "docs":
        ensure_venv("runtime")
        os.chdir(ROOT)
        _exec([PYTHON, "-m", "tests.settings_table"], env)
    if target in DEVELOPER_COMMANDS:
        _develop(target, args, env)
    ensure_venv("runtime")
    _exec([*CLI, *{"demo": ["demo"], "setup": ["build", "--repo", repo]}[target], *args], env)


def _sandbox_run(task: str | None, repo: str, args: list[str], env: dict[str, str]) -> NoReturn:
    if not venv_has("runtime"):
        # The command checks these itself, but only after a minute of installing it.
        if not any(arg == "--help" or arg.startswith("--agent") for arg in args) and "RALPH_AGENT" not in env:
            _require_key(env)
        if not Path(repo).is_dir():
            raise UsageError(f"REPO={repo} is not a folder.", "Give the path of a git repository.")
    ensure_venv("runtime")
    _exec(
        [*CLI, "run", "--repo", repo, *args, *([] if task is None else ["--", _with_leading_space(task)])],
        env,
    )


def _with_leading_space(task: str) -> str:
    """Restores the leading white space that make drops from TASK, from make's own command line on Linux."""
    with suppress(OSError):
        for argument in reversed(Path(f"/proc/{os.getppid()}/cmdline").read_bytes().split(b"\0")):
            name, _, value = argument.partition(b"=")
            if name == b"TASK" and value.lstrip() == os.fsencode(task):
                return os.fsdecode(value)
    return task


def _require_key(env: dict[str, str]) -> None:
    if env.keys() & {*SWITCHES, "OPENAI_API_KEY"}:
        return
    with suppress(OSError):  # if Claude Code's settings may hold a key, leave the check to the command
        folder = os.path.expanduser(env.get("CLAUDE_CONFIG_DIR") or "~/.claude")  # noqa: PTH111
        text = Path(folder, "settings.json").read_text(errors="replace")
        if any(name in text for name in (*CREDENTIAL_VARIABLES, *SWITCHES, "apiKeyHelper")):
            return
    try:
        find_credential(env)
    except UsageError as error:
        raise UsageError(error.cause, error.next_step.replace("ralph-sandbox demo", "make demo")) from None


def _lint(env: dict[str, str]) -> NoReturn:
    ensure_venv("dev")
    failed = False
    for tool, *args in LINTERS:
        print(tool, *args, flush=True)
        failed |= subprocess.call([Path(PYTHON).with_name(tool), *args], cwd=ROOT, env=env) != 0
    raise SystemExit(failed)


def _unit_tests(args: list[str], env: dict[str, str]) -> NoReturn:
    ensure_venv("dev")
    os.chdir(ROOT)
    _exec([*BALANCED, "-n", "3", "tests/unit", *args], env)


def _develop(target: str, args: list[str], env: dict[str, str]) -> NoReturn:
    ensure_venv("dev")
    ensure_test_packages()
    os.chdir(ROOT)
    env = {name: value for name, value in env.items() if not name.startswith("RALPH_")}
    env["RALPH_BASE_IMAGE"] = os.environ.get("RALPH_BASE_IMAGE") or "bootstrap"
    env["CLAUDE_CONFIG_DIR"] = f"{os.devnull}/claude"  # the user's own settings may hold a key
    # Built here, in sight, rather than inside whichever test comes first.
    if code := subprocess.call([*CLI, "build"], env=env):
        raise SystemExit(code)
    _exec([*DEVELOPER_COMMANDS[target], *args], env)


def _split(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"ARGS cannot be read: {error}.", "Quote it as you would in a shell.") from None


def _is_makes_own(name: str) -> bool:
    return name.startswith("LAUNCH_") or name in ("MAKEFLAGS", "MAKELEVEL", "MAKEOVERRIDES", "MFLAGS")


def _exec(argv: list[str], env: dict[str, str]) -> NoReturn:
    """Replaces this process, so that signals from make and the terminal reach the command itself."""
    os.execve(argv[0], argv, env)
