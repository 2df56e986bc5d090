import json
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_sandbox.agents.codex import Codex
from ralph_sandbox.agents.codex_output import MAX_OPEN_CALLS, CodexParser
from ralph_sandbox.agents.protocol import MAX_MESSAGE, AgentResult, Turn

COMPLETED = {"type": "turn.completed"}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)


def item(kind, stage="completed", **fields):
    return {"type": f"item.{stage}", "item": {"id": "1", "type": kind, **fields}}


def feed(parser, *events):
    return [entry for event in events for entry in parser.feed(json.dumps(event))]


@pytest.mark.parametrize(
    ("events", "code"),
    [([], 0), ([COMPLETED], 1), ([{"type": "turn.failed"}], 0)],
    ids=["no end", "a bad exit", "a failed turn"],
)
def test_a_message_alone_is_no_success(events, code):
    feed(parser := CodexParser(), item("agent_message", text="Done."), *events)
    assert not parser.finish(code).ok


def test_an_error_that_codex_gets_over_is_only_a_notice():
    events = {"type": "error", "message": "Reconnecting"}, item("agent_message", text="Done."), COMPLETED
    parser = CodexParser()
    assert [entry.kind for entry in feed(parser, *events)] == ["notice", "said"]
    assert parser.finish(0) == AgentResult(True, "Done.")


def test_words_before_a_call_are_not_the_final_message():
    feed(
        parser := CodexParser(), item("agent_message", text="I will be done."), item("file_change"), COMPLETED
    )
    assert parser.finish(0) == AgentResult(True, "")


def test_a_server_that_ends_after_the_final_message_does_not_erase_it():
    parser = CodexParser()
    feed(parser, item("command_execution", "started"), item("agent_message", text="Done."))
    assert parser.in_command
    assert [entry.kind for entry in feed(parser, item("command_execution"), COMPLETED)] == ["result"]
    assert (parser.in_command, parser.finish(0).text) == (False, "Done.")


def test_thinking_and_other_tools_reach_the_transcript():
    found = feed(CodexParser(), item("reasoning", text="Hmm."), item("web_search", query="h11 docs"))
    assert [(entry.kind, entry.title or entry.text) for entry in found[:2]] == [
        ("thought", "Hmm."),
        ("tool", "web_search h11 docs"),
    ]


def test_memory_is_bounded():
    parser = CodexParser()
    feed(parser, *(item("web_search", "started", id=str(number)) for number in range(MAX_OPEN_CALLS)))
    feed(parser, item("command_execution", "started", id="one too many"))
    feed(parser, item("agent_message", text="x" * MAX_MESSAGE + "the end"), COMPLETED)
    assert (parser.in_command, parser.finish(0).text) == (False, "x" * (MAX_MESSAGE - 7) + "the end")


KINDS = st.sampled_from(["agent_message", "command_execution", "file_change", "error", "reasoning", "new"])
KEYS = st.sampled_from(["id", "text", "command", "changes", "path", "message", "error", "exit_code", "tool"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text("a' \\\"{", max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(KINDS | VALUES, st.sampled_from(["started", "completed"]), st.dictionaries(KEYS, VALUES, max_size=4))
def test_no_line_of_any_shape_crashes_the_parser_or_passes_for_success(kind, stage, fields):
    parser, line = CodexParser(), json.dumps(item(kind, stage, **fields))
    others = (json.dumps({**fields, "type": each}) for each in (kind, "turn.failed", "item.completed"))
    for text in (line, line[:-1], "[" * 5000, *others):
        assert all(isinstance(entry.text, str) for entry in parser.feed(text))
    assert not parser.finish(0).ok


@seeded
@given(st.text(min_size=1) | st.text('"\\\n\x7f\0=\U0001f600', min_size=1))
def test_no_note_or_effort_can_add_a_setting(text):
    job = Codex().job(Turn("task", text, "stand-in", "auth_token", effort=text))
    config = tomllib.loads(job.files[".codex/config.toml"])
    assert (config["developer_instructions"], config["model_reasoning_effort"]) == (text, text)
