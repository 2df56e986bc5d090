"""Calls GitHub's API through the user's own `gh`, which holds the login."""

import json
import os
import shutil
import subprocess
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.nested import items, string
from ralph_sandbox.core.text import one_line

SECONDS = 60
_NOT_LOGGED_IN = 4  # gh's exit code
_FOR_A_TERMINAL = ("GH_FORCE_TTY", "CLICOLOR_FORCE")  # these would colour the JSON


class ForgeApiError(InfrastructureError):
    """GitHub refused a call, or could not be reached."""


def is_github(host: str) -> bool:
    """Whether `host` is GitHub's, or one that gh was told of. gh would send its token to any other too."""
    if host in ("github.com", os.environ.get("GH_HOST", "").lower()) or host.endswith(".ghe.com"):
        return True
    return bool(shutil.which("gh") and _run(host, "config", "get", "user", "--host", host).stdout.strip())


def api(host: str, path: str, method: str = "GET", body: dict[str, object] | None = None) -> Any:
    given = ("--input", "-") if body else ()
    done = _run(
        host, "api", "--method", method, *given, path, stdin=json.dumps(body).encode() if body else b""
    )
    try:
        answer = json.loads(done.stdout)
    except ValueError:
        answer = None
    if done.returncode == 0 and answer is not None:
        return answer
    if done.returncode == _NOT_LOGGED_IN or b"(HTTP 401)" in done.stderr:
        raise UsageError(f"gh is not logged in to {host}.", f"Type `gh auth login --hostname {host}`.")
    details = " ".join(string(error, "message") for error in items(answer, "errors"))
    said = one_line(f"{done.stderr.decode(errors='replace').removeprefix('gh: ')} {details}", 400)
    raise ForgeApiError(f"The call to {host} failed: {said.rstrip('.') or 'its answer is not JSON'}.")


def _run(host: str, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    env = {name: value for name, value in os.environ.items() if name not in _FOR_A_TERMINAL}
    env |= {"GH_HOST": host, "GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
    try:
        # Outside any repository, so that gh runs no git there.
        return subprocess.run(
            ["gh", *arguments], input=stdin, capture_output=True, env=env, cwd="/", timeout=SECONDS
        )
    except FileNotFoundError:
        raise UsageError(
            "This needs gh, GitHub's command-line tool.", "Install it, then type `gh auth login`."
        ) from None
    except subprocess.TimeoutExpired:
        raise ForgeApiError(f"{host} gave no answer in {SECONDS} s.", "Try again.") from None
