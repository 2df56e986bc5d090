"""Makes sure that an engine answers: installs and starts the distribution's Docker if none does."""

import json
import os
import pwd
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from docker.context.config import get_current_context_name

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.host.system import Command, distribution, install_commands, run_as_root

SOCKET = Path("/var/run/docker.sock")
SYSTEMD = Path("/run/systemd/system")
OPEN_SOCKETS = Path("/proc/net/unix")
DAEMON_SETTINGS = Path("/etc/docker/daemon.json")
APPARMOR = Path("/sys/module/apparmor/parameters/enabled")
DAEMON_LOG = Path("/var/log/dockerd.log")
# Only root has these on its PATH.
SYSTEM_PATH = "/usr/local/sbin:/usr/sbin:/sbin"
START_SECONDS = 60.0

# Sandboxes have no network and the gateway uses the host's, so the firewall and routes can be left alone.
_DAEMON_FLAGS = {"bridge": "none"} | dict.fromkeys(
    ("iptables", "ip6tables", "ip-forward", "ip-masq"), "false"
)


def ensure_docker(progress: Progress, ask: Confirm) -> None:
    error = _connection_error()
    if error is None:
        return
    # An engine that the user chose, or one whose socket they may not open, must not be replaced.
    if _engine_was_chosen() or (
        SOCKET.exists() and not os.access(SOCKET, os.W_OK) and not _socket_is_stale()
    ):
        raise error
    installed = shutil.which("dockerd") or shutil.which("dockerd", path=SYSTEM_PATH)
    if distribution() is None and not installed:
        raise InfrastructureError(error.cause, "Install and start Docker, or set DOCKER_HOST.")

    commands = [*([] if installed else install_commands(_packages())), _start_command(), *_access_commands()]
    need = "Docker is installed but not running." if installed else "No container engine is installed."
    run_as_root(need, commands, progress, ask)

    deadline = time.monotonic() + START_SECONDS
    while error := _connection_error():
        if time.monotonic() > deadline:
            log = "`journalctl -u docker`" if SYSTEMD.is_dir() else DAEMON_LOG
            raise InfrastructureError(f"Docker did not start. {error.cause}", f"See {log} for the reason.")
        time.sleep(0.2)
    progress("Docker is running.")


def _connection_error() -> InfrastructureError | None:
    try:
        connect().close()
    except InfrastructureError as error:
        return error
    return None


def _engine_was_chosen() -> bool:
    if host := os.environ.get("DOCKER_HOST"):
        return host != f"unix://{SOCKET}"
    return (os.environ.get("DOCKER_CONTEXT") or get_current_context_name()) != "default"


def _socket_is_stale() -> bool:
    """Whether nothing listens on the socket. systemd leaves its file when Docker is stopped or removed."""
    socket = SOCKET.resolve()
    # Inside a container the socket is a mount, and its listener cannot be seen.
    if not SYSTEMD.is_dir() or os.path.ismount(socket):
        return False
    try:
        rows = [line.split(maxsplit=7) for line in OPEN_SOCKETS.read_text(errors="replace").splitlines()]
    except OSError:
        return False
    return str(socket) not in {os.path.realpath(row[7]) for row in rows if row[7:] and row[7][0] == "/"}


def _packages() -> list[str]:
    packages = ["docker.io", "iptables"]
    name, release = distribution() or ("", "")
    if name == "debian" and release not in ("bullseye", "bookworm"):
        packages.append("docker-cli")  # a separate package since Debian 13; some of our advice needs it
    with suppress(OSError):
        # Where the kernel has AppArmor on, no container starts without its tools.
        if APPARMOR.read_text().startswith("Y"):
            packages.append("apparmor")
    return packages


def _start_command() -> Command:
    if SYSTEMD.is_dir():
        return ["systemctl", "start", "docker"]
    configured = {}
    with suppress(OSError, ValueError):
        configured = json.loads(DAEMON_SETTINGS.read_text())
    # The daemon refuses a flag that its settings file also has.
    flags = [f"--{name}={value}" for name, value in _DAEMON_FLAGS.items() if name not in configured]
    daemon = f"setsid --fork dockerd {' '.join(flags)} >>{shlex.quote(str(DAEMON_LOG))} 2>&1"
    return ["sh", "-c", f"PATH=$PATH:{SYSTEM_PATH} {daemon}"]


def _access_commands() -> list[Command]:
    """Commands that give the user access: the group for later logins, and the socket itself for this one."""
    if os.geteuid() == 0:
        return []
    user = pwd.getpwuid(os.geteuid()).pw_name
    wait = f"until [ -S {SOCKET} ]; do sleep 1; done"
    return [
        ["usermod", "--append", "--groups", "docker", user],
        ["timeout", f"{START_SECONDS:.0f}", "sh", "-c", wait],
        ["chown", user, str(SOCKET)],
    ]
