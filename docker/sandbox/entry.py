"""The sandbox's init process: waits for one job on standard input, runs it, and ends with it.

The job runs as the same user, but cannot interfere: the kernel delivers no unhandled signal to process 1,
and lets nobody trace a process that is not dumpable. So the job can neither outlive the controller nor fake
its own end. The kernel enforces the resource limits; this process only reports which one was reached.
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
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import lifeline
import limits
import relay
import services
from lifeline import KILLED
from standby import Standby, can_run

CANNOT_RUN = 127
PR_SET_DUMPABLE = 4
ABILITIES = "heartbeat"  # announced to the controller, which may be newer than this script

_ending = threading.Lock()


def main() -> NoReturn:
    become_init()
    standby = Standby()
    request = await_request()
    os.write(1, f"{request['marker']}can {ABILITIES}\n".encode())
    threading.Thread(target=lifeline.discard_input, daemon=True).start()
    threading.Thread(target=watch_limits, args=(request,), daemon=True).start()
    try:
        code = run(request, standby)
    except services.NotReadyError as error:
        end(request, KILLED, limits.reached(request) or str(error))
    except (OSError, ValueError) as error:
        os.write(2, f"Cannot run {request['argv'][0]}: {error}\n".encode(errors="replace"))
        code = CANNOT_RUN
    cause = limits.reached(request)
    end(request, KILLED if cause else code, cause)


def become_init() -> None:
    if os.getpid() != 1:
        sys.exit("The entry script must be process 1 of a container: it ends by killing every other.")
    protect_from_job()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would land in the workspace


def await_request() -> dict[str, Any]:
    request = dict(json.loads(lifeline.INPUT.readline()))
    require_cut_off()
    return request


def require_cut_off() -> None:
    """In a pod under a NetworkPolicy, shows again that it holds: the sandbox may have waited for an hour."""
    if address := os.environ.pop("RALPH_CANARY", None):
        sys.path.append("/opt/ralph/pod")
        import canary

        if canary.leaks(address):
            os._exit(canary.NETWORK_OPEN)
    for name in [name for name in os.environ if name.startswith(("KUBERNETES_SERVICE_", "KUBERNETES_PORT"))]:
        del os.environ[name]  # the project's own code would take them for its cluster's


def protect_from_job() -> None:
    # Agents stop their own servers with `pkill python`, and gVisor does deliver that to process 1.
    # An exit by SIGALRM would look like a heartbeat timeout.
    with suppress(OSError):
        Path("/proc/self/comm").write_text("ralph-entry")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: None)  # a handler, because children would inherit SIG_IGN
    if ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, ctypes.c_ulong(0)):
        sys.exit("The kernel would not shield the entry script from the job.")


def run(request: dict[str, Any], standby: Standby) -> int:
    with os.fdopen(standby.stdin, "w+b") as stdin:
        stdin.write(request["stdin"].encode(errors="surrogateescape"))
        stdin.seek(0)
        if can_run(request):
            standby.begin(request["argv"], prepare(request), request["cwd"])
            return wait_for(standby.pid)
        standby.dismiss()
        job = subprocess.Popen(
            request["argv"], stdin=stdin, env=prepare(request), cwd=request["cwd"], start_new_session=True
        )
    return wait_for(job.pid)


def prepare(request: dict[str, Any]) -> dict[str, str]:
    """Starts the relays, fills HOME and starts the services. Returns the job's variables."""
    for port, path in request["relays"]:
        relay.serve(port, path)
    env = {**os.environ, **request["env"]}
    # What the project installs wins. An agent is looked up on the image's own path, so it cannot be replaced.
    env["RALPH_IMAGE_PATH"] = os.environ.get("PATH", os.defpath)
    env["PATH"] = os.pathsep.join([*request["path"], env.get("PATH", os.defpath)])
    # A login shell resets the path in /etc/profile.
    files = {".profile": f"export PATH={shlex.quote(env['PATH'])}\n", **request["files"]}
    write_files(Path(env["HOME"]), files)
    add_passwd_entry(env)
    if pem := request.get("authority"):
        import authority  # here, since most runs have none

        authority.trust(pem, env, request["cwd"])
    for folder in request["folders"]:
        with suppress(OSError):  # the agent may have damaged the cache
            Path(folder).mkdir(parents=True, exist_ok=True)
    services.start_all(request["services"], env, request["cwd"])
    return env


def wait_for(pid: int) -> int:
    """Waits for the job, and returns its exit code as a shell would give it."""
    while (child := os.wait())[0] != pid:  # orphans are reaped here too
        pass
    code = os.waitstatus_to_exitcode(child[1])
    return code if code >= 0 else 128 - code


def write_files(home: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(text.encode(errors="surrogateescape"))


def add_passwd_entry(env: dict[str, str]) -> None:
    """Gives a name to a user who is not in /etc/passwd, as with --in-place. initdb, ssh and Node need one."""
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


def watch_limits(request: dict[str, Any]) -> NoReturn:
    """Ends the job at a limit. An agent would survive its child, and go on where nothing works."""
    end(request, KILLED, limits.wait_until_reached(request))


def kill_other_processes() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:
            os.wait()


def end(request: dict[str, Any], code: int, cause: str | None) -> NoReturn:
    """Kills all other processes, so that none can read the marker, then reports the end and exits."""
    _ending.acquire()
    try:
        kill_other_processes()
        for stream in (1, 2):
            os.set_blocking(stream, True)  # the job may have made it non-blocking
            os.write(stream, f"{request['marker']}{code} {cause or ''}\n".encode())
    finally:
        os._exit(code)


if __name__ == "__main__":
    main()
