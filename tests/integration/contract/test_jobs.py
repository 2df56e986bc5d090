import hashlib
import os
from dataclasses import replace

import pytest

from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.sandbox.job import Job, LocalService, isolated_python
from ralph_sandbox.sandbox.sandbox import ENTRY, JobEnded, Sandbox
from tests.support.sandboxes import container_states, finish, run_job, shell


def test_a_sandbox_waits_for_its_job_and_hands_it_input_variables_and_files(engine, plan):
    text = "$(no) `no` 'é' \"\\n\"\r\n" * 25_000
    job = shell(
        'sha256sum; echo "$ONE $TWO $PWD"; cat ~/a/b; echo aside >&2; printf unfinished',
        stdin=text,
        env={"TWO": "job"},
        files={"a/b": "file\n"},
    )
    with Sandbox(engine, replace(plan, env={"ONE": "plan", "TWO": "plan"}), "test") as sandbox:
        assert sandbox.read(0.05) is None
        sandbox.begin(job)
        result = finish(sandbox)
        assert sandbox.read(0) == result.ended == JobEnded(0)
    digest = hashlib.sha256(text.encode()).hexdigest()
    assert result.stdout == [f"{digest}  -", "plan job /workspace", "file", "unfinished"]
    assert result.stderr == ["aside"]
    assert container_states(plan.run_id) == []


@pytest.mark.parametrize(
    ("job", "code"), [(shell("exit 3"), 3), (shell("kill -SEGV $$"), 139), (Job(("absent",)), 127)]
)
def test_a_job_that_fails_is_a_result_with_its_exit_code(engine, plan, job, code):
    assert run_job(engine, plan, job).ended == JobEnded(code)


def test_a_crash_cannot_leave_a_core_dump(engine, plan):
    assert run_job(engine, plan, "ulimit -Hc").stdout == ["0"]


def test_nothing_of_a_job_outlives_its_end(engine, plan):
    mounts = (Mount(engine.ensure_volume(plan.run_id, "shared"), "/shared", writable=True),)
    daemon = "setsid sh -c 'trap \"\" TERM HUP; while :; do echo >>/shared/beat; done' &>/dev/null &"
    with Sandbox(engine, plan, "test", mounts) as sandbox, Sandbox(engine, plan, "test", mounts) as watcher:
        sandbox.begin(shell(f"{daemon} until [ -s /shared/beat ]; do sleep 0.01; done"))
        assert finish(sandbox).ended == JobEnded(0)
        watcher.begin(shell("wc -c </shared/beat; sleep 0.2; wc -c </shared/beat"))
        before, after = finish(watcher).stdout
    assert before == after


def test_orphans_are_reaped_and_stray_signals_do_not_end_the_job(engine, plan):
    script = """
        (true & echo $! >/tmp/orphan)
        while [ -e "/proc/$(cat /tmp/orphan)" ]; do sleep 0.01; done
        pkill python; kill -TERM 1; kill -INT 1; kill -HUP 1
        sleep 0.1; echo alive
    """
    result = run_job(engine, plan, script)
    assert (result.stdout, result.ended) == (["alive"], JobEnded(0))


def test_a_job_cannot_learn_the_marker_that_announces_its_end(engine, plan):
    script = """
        cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~/.[a-z]* 2>/dev/null | grep -ac 'ralph-ende[d]-'
        head -c 1 /proc/1/mem 2>&1 | grep -cE 'denied|not permitted|No such file'
    """
    assert run_job(engine, plan, script).stdout == ["0", "1"]


def test_none_of_the_controllers_variables_enters(engine, plan, monkeypatch):
    canary = os.urandom(8).hex()
    monkeypatch.setenv("CANARY", canary)
    output = "".join(run_job(engine, plan, "env").stdout)
    assert "HOME=" in output
    assert canary not in output


DESCRIBE = """
import json, os, signal, sys
numbers = (signal.SIGHUP, signal.SIGTERM, signal.SIGALRM, signal.SIGPIPE)
print(__name__, sys.argv, sys.stdin.read(), os.getcwd(), sorted(os.environ.items()), sys.flags.utf8_mode)
print(json.__file__, os.getsid(0) == os.getpid(), [signal.getsignal(number) for number in numbers])
print([number for number in range(100) if os.path.lexists(f"/proc/self/fd/{number}")])
"""


@pytest.mark.parametrize(("ending", "code"), [("", 0), ("sys.exit(3)", 3), ("raise KeyError('é')", 1)])
def test_a_script_in_the_loaded_python_fares_as_in_a_new_one(engine, plan, ending, code):
    argv = (*isolated_python(DESCRIBE + ending), "é", "")
    given = {"stdin": "ü", "env": {"PYTHONPATH": "/home/agent"}, "files": {"json.py": "raise SystemExit(9)"}}
    loaded, new = (run_job(engine, plan, Job((*before, *argv), **given)) for before in ((), ("env",)))
    assert loaded.ended == new.ended == JobEnded(code)
    assert (loaded.stdout, loaded.stderr[-1:]) == (new.stdout, new.stderr[-1:])
    assert loaded.stdout[0].startswith("__main__ ['-c', 'é', ''] ü /workspace")


def test_a_script_needs_no_new_python_and_finds_no_marker_in_its_memory(engine, plan):
    source = r"""
import ctypes, re, sys
print(sys.orig_argv[-1])
memory = b""
for row in open("/proc/self/maps").read().splitlines():
    if row.split()[1].startswith("rw"):
        start, end = (int(edge, 16) for edge in row.split()[0].split("-"))
        memory += ctypes.string_at(start, end - start)
print(bool(re.search(b"canary-[0-9]", memory)), bool(re.search(b"ralph-ended-[0-9a-f]{16}", memory)))
"""
    result = run_job(engine, plan, Job(isolated_python(source), env={"SEEN": "canary-1"}))
    assert result.stdout == [ENTRY[-1], "True False"]


def test_a_service_that_kills_every_python_does_not_stop_a_script(engine, plan):
    command = "pkill -9 --parent 1 -f '^/usr/bin/python3'; touch /tmp/done; sleep 60"
    plan = replace(plan, services=(LocalService("rude", command, ready="test -e /tmp/done"),))
    result = run_job(engine, plan, Job(isolated_python("print('ran')")))
    assert (result.stdout, result.ended) == (["ran"], JobEnded(0))


def test_a_script_that_cannot_start_fails_as_any_other_job(engine, plan):
    result = run_job(engine, plan, Job(isolated_python(""), env={"BAD": "\0"}))
    assert (result.stderr, result.ended.code) == (["Cannot run /usr/bin/python3: embedded null byte"], 127)
