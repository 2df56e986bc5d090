"""Limits and cancels hold whatever the terminal, the clock, the containers or the link to them do."""

import fcntl
import os
import pty
import signal
import subprocess
import sys
import termios
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say, Tokens
from tests.support.link import Link
from tests.support.repos import git
from tests.support.waiting import PATIENCE, eventually

DONE = Say("<promise>COMPLETE</promise>")
# Short enough to wait for, and long enough for a controller on a busy machine.
QUICK_HEARTBEAT = {"RALPH_HEARTBEAT_TIMEOUT": "10s"}


def containers(docker_api, run, role=""):
    found = docker_api.containers(filters={"label": f"ralph-sandbox.run={run.id}"})
    return [container for container in found if f"-{role}" in container["Names"][0]]


def files_on(repo, run):
    return set(git(repo, "ls-tree", "--name-only", run.summary().branch).split())


@contextmanager
def started_on(descriptor, ralph, *arguments):
    """The command, with all three of its streams on `descriptor`."""
    argv = [sys.executable, "-P", "-m", "ralph_sandbox", *arguments]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), descriptor)
    with subprocess.Popen(argv, cwd=ralph.repo, env={**os.environ, **ralph.env}, **streams) as process:
        os.close(descriptor)
        try:
            yield process
        finally:
            process.kill()


def read_to_the_end(descriptor):
    text = b""
    with suppress(OSError), os.fdopen(descriptor, "rb", 0) as file:  # a terminal ends with an error
        while data := file.read(65536):
            text += data
    return text.decode()


def test_a_stopped_terminal_holds_up_nothing_and_later_shows_it_all(ralph, script):
    model = script([Bash("touch one", say="The first words."), Bash("true"), Say("More.")], [Hang()])
    keyboard, screen = pty.openpty()
    watched = os.dup(screen)
    with started_on(screen, ralph, "run", "Work.", "--max-time", "1h", "--max-iterations", "1") as process:
        ralph.until(ev.Started)
        termios.tcflow(watched, termios.TCOOFF)  # what Ctrl-S does

        assert ralph.until(ev.Ended)[0].outcome == "max_iterations"
        ralph.run.wait()
        assert len(ralph.events(ev.ModelCalled)) == len(model.requests) == 3
        assert process.poll() is None

        termios.tcflow(watched, termios.TCOON)
        os.close(watched)
        shown = read_to_the_end(keyboard)
        assert process.wait(PATIENCE) == 3
    assert shown.index("The first words.") < shown.index("The limit on iterations (1) is reached.")


def test_a_run_whose_pipe_is_full_hears_a_cancel_and_its_command_exits(ralph, repo, script):
    model = script([*(Bash("touch kept", say="word " * 400) for _ in range(4)), Hang()])
    unread, pipe = os.pipe()
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
    with started_on(pipe, ralph, "run", "Work.") as process:
        eventually(lambda: len(model.requests) == 5)

        assert "cancelled" in ralph("cancel", "--now").stdout

        assert process.wait(PATIENCE) == 130
    assert "cancelled" not in read_to_the_end(unread)
    assert "kept" in files_on(repo, ralph.run)


def test_an_unanswered_question_hears_a_cancel(ralph, script):
    script([Say("<question>Which colour?</question>")])
    keyboard, screen = pty.openpty()
    with started_on(screen, ralph, "spec", "A flag.") as process:
        shown = b""
        while b"Your answer" not in shown:
            shown += os.read(keyboard, 4096)
        threading.Thread(target=read_to_the_end, args=(keyboard,)).start()

        assert "cancelled" in ralph("cancel", "--now").stdout

        assert process.wait(PATIENCE) == 130


def test_while_the_controller_is_suspended_nothing_more_is_spent_and_the_iteration_then_goes_on(
    ralph, script
):
    suspended = threading.Event()

    def work(prompt, number):
        started.process.send_signal(signal.SIGSTOP)
        suspended.set()
        return [*(Bash("true", usage=Tokens(output=1000)) for _ in range(5)), DONE]

    model = script(work)
    started = ralph.start("run", "Work.", "--json", env={"RALPH_HEARTBEAT_TIMEOUT": "1h"})
    assert suspended.wait(PATIENCE)
    time.sleep(8)  # unchecked, the agent makes all six calls in less than this
    assert (len(model.requests), ralph.events(ev.ModelCalled)) == (1, [])

    started.process.send_signal(signal.SIGCONT)

    assert (started.wait().json["outcome"], len(model.prompts)) == ("completed", 1)
    assert len(ralph.events(ev.ModelCalled)) == len(model.requests) == 6


@pytest.mark.parametrize("silenced", ["controller", "link"])
@pytest.mark.sample("controller")
def test_silence_ends_the_containers_and_afterwards_the_run_goes_on_with_nothing_lost(
    ralph, repo, script, docker_api, silenced
):
    model = script([Bash("touch before"), Hang()], [Bash("touch after"), DONE])
    with Link() as link:
        started = ralph.start("run", "Work.", "--json", env={**QUICK_HEARTBEAT, **link.env})
        eventually(lambda: len(model.requests) == 2)
        link.silence() if silenced == "link" else started.process.send_signal(signal.SIGSTOP)

        eventually(lambda: containers(docker_api, ralph.run) == containers(docker_api, ralph.run, "keeper"))

        link.restore() if silenced == "link" else started.process.send_signal(signal.SIGCONT)
        summary = started.wait().json
    assert (summary["outcome"], summary["iterations"]) == ("completed", 1)
    assert {"before", "after"} <= files_on(repo, ralph.run)
    assert len(ralph.events(ev.ModelCalled)) == len(model.requests)  # the call that was cut, too
    assert silenced == "link" or [fault.silence for fault in ralph.events(ev.Faulted)] == [True]


@pytest.mark.parametrize("role", ["keeper", "gateway"])
@pytest.mark.sample("keeper")
def test_a_cancel_gives_up_on_a_frozen_container_and_still_saves_the_work(
    ralph, repo, script, docker_api, role
):
    model = script([Bash("touch kept"), Hang()])
    started = ralph.start("run", "Work.", env={"RALPH_HEARTBEAT_TIMEOUT": "1h"})
    eventually(lambda: len(model.requests) == 2)
    docker_api.pause(containers(docker_api, ralph.run, role)[0])

    assert "cancelled" in ralph("cancel", "--now").stdout

    assert started.wait().code == 130
    assert "kept" in files_on(repo, ralph.run)
    assert containers(docker_api, ralph.run) == []


@pytest.mark.parametrize("role", ["keeper", "gateway"])
@pytest.mark.sample("gateway")
def test_a_frozen_container_is_replaced_with_nobody_watching(ralph, repo, script, docker_api, role):
    def work(prompt, number):
        if number == 1:
            docker_api.pause(eventually(lambda: containers(docker_api, ralph.run, role))[0])
        return [Bash("touch kept"), DONE]

    script(work)

    assert ralph("run", "Work.", "--json", env=QUICK_HEARTBEAT).json["outcome"] == "completed"
    assert "kept" in files_on(repo, ralph.run)


@pytest.mark.thorough
def test_a_cancel_gives_up_on_a_silent_engine_and_resume_recovers_the_work(ralph, repo, script):
    model = script([Bash("touch kept"), Hang()], [DONE])
    with Link() as link:
        started = ralph.start("run", "Work.", "--json", env={**link.env, "RALPH_HEARTBEAT_TIMEOUT": "1h"})
        eventually(lambda: len(model.requests) == 2)
        link.silence()

        stopping = ralph("cancel", "--now")

        assert "only on the engine" in stopping.stdout
        assert started.wait().json["outcome"] == "cancelled"
    assert ralph("resume", "--json").json["outcome"] == "completed"
    assert "kept" in files_on(repo, ralph.run)


def test_setting_the_clock_neither_stops_a_limit_nor_trips_one(ralph, script, tmp_path, pytestconfig):
    step = tmp_path / "step"
    step.write_text("0")
    clock = Path(pytestconfig.rootpath, "tests/support/clock")
    path = os.pathsep.join(filter(None, (str(clock), os.environ.get("PYTHONPATH"))))

    def work(prompt, number):
        (tmp_path / "next").write_text(str(-3600 if number == 1 else 86400))
        (tmp_path / "next").replace(step)
        return [Hang()] if number == 1 else [Bash("true", say="Je commence. 日本語"), DONE]

    script(work)

    done = ralph(
        *("run", "Work.", "--idle-timeout", "15s", "--max-time", "1h", "--json"),
        env={"PYTHONPATH": path, "CLOCK_STEP_FILE": str(step)},
    )

    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["timed_out", "finished"]
    assert [round(event.seconds) for event in ralph.events(ev.ClockStepped)] == [-3600, 90000]
    assert 15 <= ralph.run.state().active_seconds < 3600
    assert done.json["outcome"] == "completed"
