"""The dashboard at 80x24, driven by Textual's pilot, and once in a real terminal."""

import asyncio
import functools
import os
import pty
import re
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.dashboard.app import Dashboard
from ralph_sandbox.views.dashboard.live import EVENTS_AT_ONCE
from ralph_sandbox.views.following import Follower
from tests.support.journals import TOKEN, Journal, hostile_run, long_run, run_with_lanes
from tests.support.repos import make_repo

DEADLINE = 60


def piloted(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.press = pilot, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.pilot.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + DEADLINE
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))


@asynccontextmanager
async def watching(journal, resume=None):
    async with Dashboard(Store(), journal.run, resume).run_test(size=(80, 24), notifications=True) as pilot:
        yield User(pilot)


def requests(journal):
    return [(request.request, request.note) for request in journal.run.take_requests()]


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", {"app.py": "old line\n"})


@pytest.fixture
def live(repo):
    titles = [f"Task {number}" for number in range(1, 41)]
    journal = Journal(repo, start=time.time()).tasks(*titles, done=29)
    journal.iterate({"app.py": "new line\n"}, "The first is done.").check(False, "FAILED test_print")
    journal.begin("30").add(ev.NetworkDecided("cdn.test", 443, False, "not_allowed", count=3))
    with journal.run.lock():
        yield journal


@piloted
async def test_one_screen_shows_the_run_and_follows_it(live):
    async with watching(live) as user:
        await user.sees("Running", "2 of 10", "of 8h", "$0.50 of $25.00", "40k", "19.6k", "29 of 40 done")
        await user.sees("▸ Task 30", "✗ failed", "✗ 3x cdn.test", "p Pause", "c Cancel", "q Quit")
        live.add(*[ev.Activity("tool", f"Bash make {n}") for n in range(30)], seconds=0)
        await user.sees("> Bash make 29")
        live.add(ev.Waiting(time.time() + 7230, "the plan's usage limit is reached"), seconds=0)
        await user.sees("Waiting", "2h to go, of 2h. Until ")
        live.finish().end("max_time", "The time is up.")
        await user.sees("Out of time", "The time is up.")


@piloted
async def test_keys_pause_resume_steer_and_cancel(live):
    async with watching(live) as user:
        await user.sees("p Pause")
        await user.press("p")
        assert requests(live) == [("pause", "")]
        live.add(ev.Requested("pause"), ev.Paused())
        await user.sees("Paused", "r Resume")
        await user.press("r", "s")
        await user.sees("A note")
        await user.press(*"quick c", "enter")
        await user.sees("gets the note")
        assert requests(live) == [("continue", ""), ("steer", "quick c")]
        for key, expected in (("escape", []), ("a", [("cancel", "")]), ("n", [("cancel_now", "")])):
            await user.press("c")
            await user.sees("Cancel this run?")
            await user.press(key)
            await user.pilot.pause()
            assert requests(live) == expected


@piloted
async def test_a_request_that_cannot_be_written_is_a_complaint(live):
    (live.run.path / "inbox").touch()
    async with watching(live) as user:
        await user.sees("p Pause")
        await user.press("p")
        await user.sees("The run store cannot be")


@piloted
async def test_a_note_for_a_stopped_run_says_that_it_waits(repo):
    async with watching(Journal(repo).iterate().end("stalled")) as user:
        await user.sees("Stalled")
        await user.press("s")
        await user.sees("A note")
        await user.press("x", "enter")
        await user.sees("gets the note", "is resumed")


@piloted
async def test_scrolling_back_holds_the_activity_still_until_end_is_pressed(live):
    live.add(*[ev.Activity("tool", f"Bash make {n}") for n in range(60)], seconds=0)
    async with watching(live) as user:
        await user.sees("Bash make 59")
        await user.press("pageup")
        await user.sees("Bash make 40")
        live.add(ev.Activity("said", "The newest"), ev.Paused(), seconds=0)
        await user.sees(" Paused ", "Bash make 40")
        await user.press("end")
        await user.sees("The newest")


@pytest.mark.parametrize("failure", [UsageError, RuntimeError])
@piloted
async def test_a_crashed_run_is_resumed_after_asking_and_cannot_be_paused_or_cancelled(repo, failure):
    journal, resumed = Journal(repo).begin(), []

    def resume(run_id, settings):
        resumed.append(run_id)
        raise failure("No key [/x] is set.")

    async with watching(journal, resume) as user:
        await user.sees("Interrupted", "r Resume")
        await user.press("p", "c", "r")
        await user.sees("Resume this run?")
        assert (resumed, requests(journal)) == ([], [])
        await user.press("y")
        await user.sees("No key [/x] is set.")
        assert resumed == [journal.run.id]


@piloted
async def test_an_interview_is_not_resumed_in_the_background(repo):
    async with watching(Journal(repo, mode="spec").iterate().end("cancelled")) as user:
        await user.sees("Cancelled", "d Diff")
        assert not user.pilot.app.screen.check_action("resume", ())


@piloted
async def test_an_iteration_opens_with_its_summary_check_and_diff(live):
    async with watching(live) as user:
        await user.sees("d Diff")
        await user.press("d")
        await user.sees(
            "Iteration 1 of 2", "The first is done.", "FAILED test_print", "-old line", "+new line"
        )
        await user.press("right")
        await user.sees("Iteration 2 has no checkpoint yet")


@piloted
async def test_another_run_opens_from_the_list_though_its_repo_is_gone(live, tmp_path):
    Journal(tmp_path / "gone", title="An older job").iterate().end("stalled")
    async with watching(live) as user:
        await user.sees("l Runs")
        await user.press("l")
        await user.sees("Running", "Stalled", "gone", "An older job")
        await user.press("down", "enter")
        await user.sees("An older job", "It ended.", "d Diff")
        await user.press("d")
        await user.sees("gone.")


@piloted
async def test_what_the_agent_wrote_stays_text_on_every_screen(repo):
    async with watching(hostile_run(repo).begin("1")) as user:
        for key, sign in (("x", "Activity"), ("i", "Iterations:"), ("escape", "Activity"), ("l", "Runs:"),
                          ("escape", "Activity"), ("a", "run's status"), ("escape", "Activity"),
                          ("d", "Iteration 1 of 2"), ("t", "Transcript of"),
                          ("enter", "system prompt")):  # fmt: skip
            await user.press(key)
            await user.sees(sign, "[/x]")
            assert not re.search("[\x1b\x07\x9b\u202e]", user.screen)
            assert TOKEN[4:12] not in user.screen


@piloted
async def test_a_thousand_iterations_load_in_slices_and_each_can_be_opened(repo, monkeypatch):
    journal, seen = long_run(repo, 1000, calls=5), []
    followers, original = [], Follower.__init__
    monkeypatch.setattr(
        Follower, "__init__", lambda self, run: (original(self, run), followers.append(self))[0]
    )

    async def listen():
        while True:
            seen.append(followers[0].events if followers else 0)
            await asyncio.sleep(0)

    listener = asyncio.create_task(listen())
    async with watching(journal) as user:
        await user.sees("Bash make step-1000", "i Iter.")
        listener.cancel()
        # How much work the screen's thread did without a break, counted in events and not in time.
        assert max(map(int.__sub__, seen[1:], seen)) <= EVENTS_AT_ONCE < seen[-1] / 10
        await user.press("i")
        await user.sees("Step 1000 is done.")
        await user.press("ctrl+end", "enter")
        await user.sees("Iteration 1 of 1000")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_in_a_real_terminal_no_color_is_honoured_and_quitting_leaves_the_run_going(live, no_color):
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
    env |= {"TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"} | (
        {"NO_COLOR": "1"} if no_color else {}
    )
    command = [sys.executable, "-m", "ralph_sandbox", "watch", live.run.id]
    output = b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        watchdog = threading.Timer(DEADLINE, process.kill)
        watchdog.start()
        while b"Pause" not in output:
            output += os.read(ours, 1 << 16)
        os.write(ours, b"q")
        with pytest.raises(OSError, match="Input/output"):  # how a terminal says that its program has gone
            list(iter(lambda: os.read(ours, 1 << 16), b""))
        watchdog.cancel()
    os.close(ours)
    codes = {code for codes in re.findall(rb"\x1b\[([0-9;]+)m", output) for code in codes.split(b";")}
    coloured = any(re.fullmatch(rb"(?:3|4|9|10)[0-8]", code) for code in codes)
    assert (process.returncode, coloured, requests(live)) == (0, not no_color, [])


@piloted
async def test_a_tool_call_and_a_check_open_in_full(repo):
    call = (
        TranscriptEntry("tool", "command: make", "Bash make", "1"),
        TranscriptEntry("result", "No rule.", call="1", failed=True, exit_code=2),
    )
    outputs = {"ruff": "All clean.", "pytest": "The first error.\n" + "noise\n" * 9000 + "The end."}
    async with watching(Journal(repo).talk(*call).finish().checks(outputs, ok=False).end("stalled")) as user:
        await user.sees("t Transcript")
        await user.press("t")
        await user.sees("exit 2", "> Bash make", "Check: ruff", "Check: pytest")
        await user.press("enter")
        await user.sees("command: make", "No rule.")
        await user.press("escape", "down", "down", "enter")
        await user.sees("The first error.")
        await user.press("end")
        await user.sees("The end.")


@piloted
async def test_a_run_at_a_cap_shows_its_status_and_is_resumed_with_more(repo):
    journal, resumed = (
        Journal(repo, limits=Limits(max_cost=0.25)).iterate({".envrc": ""}).end("max_cost"),
        [],
    )
    async with watching(journal, lambda *arguments: resumed.append(arguments)) as user:
        await user.sees(
            "Verified: No", "Attention: 1 item", f"Next: {journal.run.summary().resume_step}", "q Quit"
        )
        await user.press("a")
        await user.sees(".envrc", f"ralph-sandbox diff {journal.run.id}")
        await user.press("escape", "r")
        await user.sees("raises max_cost to 0.5")
        await user.press("y")
        await user.until(lambda: resumed == [(journal.run.id, {"max_cost": "0.5"})])


@piloted
async def test_the_lanes_and_the_queue_have_a_panel(repo):
    journal = run_with_lanes(Journal(repo, start=time.time()))
    with journal.run.lock():
        async with watching(journal) as user:
            await user.sees("Lanes", "1 queue 1 Add the cart", "2 working Add search", "and 1 in the queue")
