"""Runs the host's own programs for set-up, as root where that is needed and agreed.

The Makefile uses this before any library is installed, so it imports none.
"""

import os
import platform
import re
import shlex
import shutil
import subprocess
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Confirm, Progress

Command = Sequence[str]

# A package manager that takes longer than this to print its settings is broken.
QUERY_SECONDS = 60
PROGRESS_SECONDS = 20
# Enough of a failed program's output to show its cause.
SHOWN_LINES = 15
# A new cloud machine spends its first minutes on unattended upgrades, which hold dpkg's lock.
_APT_INSTALL = "apt-get install -qy --no-install-recommends -o DPkg::Lock::Timeout=600"


def without_credentials(env: Mapping[str, str]) -> dict[str, str]:
    """`env` without the model's credentials. Set-up needs none, and a daemon would keep them in memory."""
    prefixes = ("ANTHROPIC_", "CLAUDE_", "OPENAI_", "AWS_", "AZURE_", "GOOGLE_")
    return {name: value for name, value in env.items() if not name.startswith(prefixes)}


def output_of(*argv: str) -> str:
    """What a program prints, or nothing if it is missing or fails."""
    try:
        done = _run(argv, subprocess.DEVNULL, QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout if done.returncode == 0 else ""


def failure_of(argv: Command) -> str | None:
    """Runs a program to its end. Returns its output if it failed."""
    try:
        done = _run(argv, subprocess.STDOUT, None)
    except OSError as error:
        return str(error)
    return (done.stdout or f"exit code {done.returncode}") if done.returncode else None


def output_tail(output: Iterable[str]) -> str:
    """The end of a program's output, indented, with the logins in URLs masked."""
    lines = [re.sub(r"//[^/\s]*@", "//***@", line)[:300] for line in output if line.strip()]
    return "\n".join(f"  {line}" for line in lines[-SHOWN_LINES:])


@contextmanager
def announce(progress: Progress, activity: str) -> Iterator[None]:
    """Reports the start of a slow activity, and then the elapsed time at intervals until it ends."""
    started, done = time.monotonic(), threading.Event()

    def report() -> None:
        while not done.wait(PROGRESS_SECONDS):
            progress(f"  still at it ({time.monotonic() - started:.0f}s)")

    progress(f"{activity}...")
    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def distribution() -> tuple[str, str] | None:
    """("debian" or "ubuntu", codename), also for their derivatives; None on other systems."""
    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return None
    family = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    for name in ("ubuntu", "debian"):
        if name in family:
            return name, release.get(f"{name.upper()}_CODENAME") or release.get("VERSION_CODENAME", "")
    return None


def missing_packages(names: Iterable[str]) -> list[str]:
    """The packages among `names` that dpkg has not installed. Empty on a system without dpkg."""
    # On Ubuntu, `chromium` is only a name that another package provides.
    rows = output_of("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Provides}\n")
    installed = " ".join(re.findall(r"(?m)^installed (.*)", rows)).replace(",", " ").split()
    return [name for name in dict.fromkeys(names) if rows and name not in installed]


def install_commands(packages: Iterable[str]) -> list[Command]:
    install = ["env", "DEBIAN_FRONTEND=noninteractive", *_APT_INSTALL.split(), *packages]
    return [["apt-get", "update", "-q"], install]


def run_as_root(need: str, commands: Sequence[Command], progress: Progress, ask: Confirm) -> None:
    """Runs commands as root. Any other user is asked before sudo, or is shown the commands to run."""
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if sudo:
        listing = "\n".join(f"  sudo {shlex.join(command)}" for command in commands)
        if shutil.which("sudo"):
            progress(f"{need} These commands provide it:\n{listing}")
            if not ask("Run them now?"):
                raise InfrastructureError(need, "Run the commands above, then try again.")
        else:
            raise InfrastructureError(
                need, f"Have root run these, then try again:\n{listing.replace('sudo ', '')}"
            )
    else:
        progress(f"{need} Setting it up, as root.")
    for command in commands:
        with announce(progress, f"  {shlex.join([*sudo, *command])} "):
            output = failure_of([*sudo, *command])
        # One broken third-party source fails an update, so only a failed install is an error.
        if output and list(command[:2]) != ["apt-get", "update"]:
            raise InfrastructureError(
                f"`{shlex.join(command)}` failed:\n{output_tail(output.splitlines())}",
                "Fix that, then try again.",
            )


def _run(argv: Command, stderr: int, timeout: float | None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv,
        cwd="/",  # so that no settings file of the user's repo is read
        env=without_credentials(os.environ),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        errors="replace",
        timeout=timeout,
    )
