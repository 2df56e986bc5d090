"""The sandbox's init process: waits for one job on standard input, runs it, and ends with it.

The job runs as the same user, yet cannot get at this process: the kernel delivers no unwanted signal to
process 1, and lets nobody trace one that is not dumpable. So the job can neither outlive the controller nor
fake its own end. The limits are the kernel's to hold; this process only names the one that was reached.
"""

import ctypes
import json
import os
import pwd
import resource
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import lifeline
import limits
import relay
import services

KILLED = 128 + signal.SIGKILL
CANNOT_RUN = 127
WATCH_INTERVAL = 0.1
PR_SET_DUMPABLE = 4
ABILITIES = "heartbeat"  # told to the controller, which may be newer than this script

_ending = threading.Lock()


def main() -> NoReturn:
    order = await_order()
    os.write(1, f"{order['marker']}can {ABILITIES}\n".encode())
    threading.Thread(target=lifeline.follow, daemon=True).start()
    threading.Thread(target=watch_limits, args=(order,), daemon=True).start()
    try:
        code = run(order)
    except services.NotReadyError as error:
        end(order, KILLED, limits.reached(order) or str(error))
    except (OSError, ValueError) as error:
        os.write(2, f"Cannot run {order['argv'][0]}: {error}\n".encode(errors="replace"))
        code = CANNOT_RUN
    cause = limits.reached(order)
    end(order, KILLED if cause else code, cause)


def await_order() -> dict[str, Any]:
    if os.getpid() != 1:
        sys.exit("The entry script must be process 1 of a container: it ends by killing every other.")
    shield()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would land in the workspace
    return dict(json.loads(lifeline.INPUT.readline()))


def shield() -> None:
    # Agents stop their own servers with `pkill python`, and gVisor does deliver that to process 1.
    # A death by SIGALRM would pass for the end of the heartbeat.
    with suppress(OSError):
        Path("/proc/self/comm").write_text("ralph-entry")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: None)  # a handler, because children would inherit SIG_IGN
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0)):
        sys.exit("The kernel would not shield the entry script from the job.")


def run(order: dict[str, Any]) -> int:
    env = prepare(order)
    with os.fdopen(os.memfd_create("input"), "w+b") as stdin:
        stdin.write(order["stdin"].encode(errors="surrogateescape"))
        stdin.seek(0)
        job = subprocess.Popen(order["argv"], stdin=stdin, env=env, cwd=order["cwd"], start_new_session=True)
    return wait_for(job)


def prepare(order: dict[str, Any]) -> dict[str, str]:
    """Starts the relays, fills HOME and starts the services. Returns the job's variables."""
    for port, path in order["relays"]:
        relay.serve(port, path)
    env = {**os.environ, **order["env"]}
    # What the project installs wins. An agent is looked up on the image's own path, so it cannot be replaced.
    env["RALPH_IMAGE_PATH"] = os.environ.get("PATH", os.defpath)
    env["PATH"] = os.pathsep.join([*order["path"], env.get("PATH", os.defpath)])
    # A login shell resets the path in /etc/profile.
    files = {".profile": f"export PATH={shlex.quote(env['PATH'])}\n", **order["files"]}
    furnish(Path(env["HOME"]), files)
    name_the_user(env)
    for folder in order["folders"]:
        with suppress(OSError):  # the cache is the agent's to break
            Path(folder).mkdir(parents=True, exist_ok=True)
    services.start_all(order["services"], env, order["cwd"])
    return env


def wait_for(job: subprocess.Popen[bytes]) -> int:
    """Its exit code, as a shell would give it."""
    while (child := os.wait())[0] != job.pid:  # orphans are reaped here too
        pass
    code = os.waitstatus_to_exitcode(child[1])
    return code if code >= 0 else 128 - code


def furnish(home: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode(errors="surrogateescape"))


def name_the_user(env: dict[str, str]) -> None:
    """The owner of a mounted tree is not in the image's /etc/passwd, and initdb, ssh and Node insist."""
    with suppress(KeyError):
        pwd.getpwuid(os.getuid())
        return
    library = next(Path("/usr/lib").glob("*/libnss_wrapper.so"), None)
    if library is None:
        return
    home, name = env["HOME"], env["USER"]
    entries = {"passwd": f"{os.getuid()}:{os.getgid()}::{home}:{env['SHELL']}", "group": f"{os.getgid()}:"}
    for table, entry in entries.items():
        path = Path(home, f".{table}")
        path.write_text(f"{name}:x:{entry}\n" + Path("/etc", table).read_text())
        env[f"NSS_WRAPPER_{table.upper()}"] = str(path)
    env["LD_PRELOAD"] = f"{library} {env.get('LD_PRELOAD', '')}".strip()


def watch_limits(order: dict[str, Any]) -> NoReturn:
    """An agent outlives the child that hit a limit, and would go on in a sandbox where nothing works."""
    while not (cause := limits.reached(order)):
        time.sleep(WATCH_INTERVAL)
    end(order, KILLED, cause)


def kill_all_else() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def end(order: dict[str, Any], code: int, cause: str | None) -> NoReturn:
    """Speaks only once it is alone, so that nothing can read the marker or follow it."""
    _ending.acquire()
    try:
        kill_all_else()
        for stream in (1, 2):
            os.set_blocking(stream, True)  # the job shared it
            os.write(stream, f"{order['marker']}{code} {cause or ''}\n".encode())
    finally:
        os._exit(code)


if __name__ == "__main__":
    main()
