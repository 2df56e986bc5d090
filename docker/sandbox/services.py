"""Starts the project's services, such as a database, and waits until each is ready."""

import socket
import subprocess
import time
from pathlib import Path
from typing import Any

LOG_DIR = Path("/tmp/services")
LOG_TAIL_BYTES = 300
POLL_INTERVAL = 0.05


class NotReadyError(Exception):
    pass


def start_all(services: list[dict[str, Any]], env: dict[str, str], cwd: str) -> None:
    """Starts the services in order, so that each can rely on those before it."""
    for service in services:
        LOG_DIR.mkdir(exist_ok=True)
        log = LOG_DIR / f"{service['name'].replace('/', '-')}.log"
        if problem := start(service, {**env, **service["env"]}, cwd, log):
            raise NotReadyError(f"the service {service['name']} did not start ({problem}){log_tail(log)}")


def start(service: dict[str, Any], env: dict[str, str], cwd: str, log: Path) -> str | None:
    """Starts one service and waits until it is ready. Returns what went wrong, if anything."""

    def shell(command: str) -> subprocess.Popen[bytes]:
        with log.open("ab") as output:
            return subprocess.Popen(
                ["/bin/sh", "-c", command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                cwd=cwd,
                start_new_session=True,
            )

    deadline = time.monotonic() + service["timeout"]
    server = shell(service["command"])
    while (left := deadline - time.monotonic()) > 0:
        # An exit with 0 is no failure: the command may have put the server in the background.
        if code := server.poll():
            return f"exit code {code}"
        try:
            if service["port"] is not None:
                socket.create_connection(("localhost", service["port"]), timeout=1).close()
            if service["ready"] is None or shell(service["ready"]).wait(left) == 0:
                return None
        except (OSError, subprocess.TimeoutExpired):
            pass
        time.sleep(POLL_INTERVAL)
    return f"not ready after {service['timeout']:g} s"


def log_tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - LOG_TAIL_BYTES))
        words = file.read(LOG_TAIL_BYTES).decode(errors="replace").split()
    return ": " + " ".join(words) if words else ""
