import io
import os
import subprocess
import sys

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.views.console import Console
from ralph_sandbox.views.overview import start_block
from tests.support.journals import Journal
from tests.support.story import Story


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(stream, *events):
    story, console = Story(), Console(stream)
    for event in events:
        console.show(event, story.tell(event).state)
    stream.seek(0)
    return stream.read()


def test_the_agent_can_neither_drive_the_terminal_nor_pass_for_the_outcome(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    text = shown(Terminal(), ev.Activity("said", "\x1b]0;title\x07\x1b[2J[/x]\u202e\r\nRun run: completed."))
    assert text == "  [/x]\n  Run run: completed.\n"


def test_colour_is_for_terminals_only(monkeypatch):
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    assert "\x1b[33m" in shown(Terminal(), ev.Warned("Careful."))
    assert "\x1b" not in shown(io.StringIO(), ev.Warned("Careful."))


def test_a_denied_host_is_shown_once_however_often_it_is_tried():
    denial = ev.NetworkDecided("cdn.test", 443, False, "not_allowed", fix="--allow cdn.test")
    assert shown(io.StringIO(), denial, denial).count("--allow cdn.test") == 1


def test_a_terminal_that_lacks_a_character_gets_a_question_mark():
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    assert "caf?" in shown(stream, ev.Activity("said", "café"))


@pytest.mark.parametrize(
    ("source", "rows"),
    [
        ("the command line", []),
        ("the command line with TASKS.md", ["From      TASKS.md"]),
        ("PROMPT.md with TASKS.md", ["From      PROMPT.md with TASKS.md"]),
    ],
)
def test_the_opening_names_the_files_that_the_task_came_from(source, rows):
    words = start_block(Story(source=source).state)
    assert [line.text for line in words if line.text.startswith("From")] == rows


def test_when_its_reader_leaves_a_command_ends_quietly_with_its_own_exit_code(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    run = Journal(tmp_path).begin().run
    reading, writing = os.pipe()
    os.close(reading)
    with run.lock(), os.fdopen(writing, "wb") as pipe:
        command = [sys.executable, "-m", "ralph_sandbox", "logs", "--follow", run.id]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_question_is_asked_on_a_terminal_that_cannot_show_all_of_it():
    code = (
        "from ralph_sandbox.views.live import own_buffer; import sys\n"
        "with own_buffer(sys.stderr) as screen: screen.write('Red \\u2192 green?')"
    )
    env = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    done = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, rb"Red \u2192 green?")
