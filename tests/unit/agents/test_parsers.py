import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_sandbox.agents.claude_output import ClaudeParser
from ralph_sandbox.agents.custom import TextParser
from ralph_sandbox.agents.opencode import OpenCodeParser
from ralph_sandbox.agents.protocol import COMPACTED, MAX_MESSAGE, AgentResult
from ralph_sandbox.core.events import Activity

INIT = {"type": "system", "subtype": "init", "permissionMode": "bypassPermissions"}


def result(text="ok", **fields):
    return {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "num_turns": 1,
        "result": text,
        **fields,
    }


def assistant(block, **fields):
    return {"type": "assistant", "message": {"content": [block]}, **fields}


def part(kind, **fields):
    return {"type": kind, "part": fields}


def feed(parser, *lines):
    return [entry.activity for entry in entries(parser, *lines) if entry.activity]


def entries(parser, *lines):
    return [entry for line in lines for entry in parser.feed(json.dumps(line))]


@pytest.mark.parametrize(
    "lines",
    [
        [],
        [result(is_error=True)],
        [result(num_turns=0)],
        [result(), result(is_error=True, subtype="error_during_execution")],
        [{**INIT, "permissionMode": "default"}, result()],
    ],
    ids=["no result", "an error called success", "no model call", "the last result counts", "no bypass"],
)
def test_claude_has_failed_although_it_exits_with_0(lines):
    feed(parser := ClaudeParser(), *lines)
    assert not parser.finish(0).ok


def test_only_claudes_result_is_its_final_message():
    parser = ClaudeParser()
    tag = {"type": "text", "text": "<promise>COMPLETE</promise>"}
    edit = {"type": "tool_use", "name": "Edit", "input": {"file_path": "/workspace/a.py"}}
    lines = assistant(tag, parent_tool_use_id="t"), assistant(edit), {"type": "new"}, result("Not yet.")
    assert feed(parser, INIT, *lines) == [
        Activity("said", tag["text"], subagent=True),
        Activity("tool", "Edit a.py"),
    ]
    assert parser.finish(0) == AgentResult(True, "Not yet.")


def test_claude_has_concluded_until_it_carries_on():
    parser = ClaudeParser()
    lines = [INIT, result(), {"type": "rate_limit_event"}, INIT, result(), assistant({})]
    seen = [(feed(parser, line), parser.concluded)[1] for line in lines]
    assert seen == [False, True, True, False, True, False]


def test_claude_is_in_a_command_until_each_bash_call_has_its_result():
    def call(name, call_id):
        return assistant({"type": "tool_use", "name": name, "id": call_id})

    def answer(call_id):
        return {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": call_id}]}}

    parser = ClaudeParser()
    lines = [call("Read", "r"), call("Bash", "a"), call("Bash", "b"), answer("a"), answer("r"), answer("b")]
    seen = [(feed(parser, line), parser.in_command)[1] for line in lines]
    assert seen == [False, True, True, True, True, False]


def test_opencode_may_be_in_a_command_while_a_step_is_open():
    parser = OpenCodeParser()
    lines = [part("step_start"), part("tool_use"), part("step_finish")]
    assert [(feed(parser, line), parser.in_command)[1] for line in lines] == [True, True, False]


def test_opencodes_final_message_is_that_of_its_last_step():
    parser = OpenCodeParser()
    feed(parser, part("step_start"), part("text", text="First"), part("step_finish", reason="tool-calls"))
    assert not parser.finish(0).ok
    feed(parser, part("step_start"), part("text", text="Last"), part("step_finish", reason="stop"))
    assert parser.finish(0) == AgentResult(True, "Last")
    assert feed(parser, {"type": "error", "error": {"data": {"message": "No"}}}) == [Activity("notice", "No")]
    assert parser.finish(0) == AgentResult(False, "No")


def test_opencodes_compaction_is_noticed():
    line = part("text", text="Continue", synthetic=True, metadata={"compaction_continue": True})
    assert feed(OpenCodeParser(), line) == [Activity("compacted", COMPACTED)]


def test_the_end_of_a_commands_output_is_its_message():
    parser = TextParser()
    for line in ["x" * 1000] * 100 + ["the end"]:
        parser.feed(line)
    assert parser.finish(0).text.endswith("x\nthe end")
    assert len(parser.finish(0).text) <= MAX_MESSAGE
    assert parser.finish(3) == AgentResult(False, "The agent's command exited with 3. the end")


TYPES = st.sampled_from(["assistant", "user", "system", "result", "text", "tool_use", "step_finish", "error"])
KEYS = st.sampled_from(["type", "message", "content", "text", "input", "part", "state", "errors", "error"])
VALUES = st.recursive(
    st.none() | st.integers() | TYPES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(TYPES, st.dictionaries(KEYS, VALUES, max_size=4))
def test_no_line_of_any_shape_crashes_a_parser_or_passes_for_success(kind, fields):
    for parser in (ClaudeParser(), OpenCodeParser()):
        line = json.dumps({**fields, "type": kind})
        for text in (line, line[:-1], "[" * 5000, "9" * 5000):
            parser.feed(text)
        assert not parser.finish(0).ok


def test_a_picture_is_named_and_thinking_is_kept_but_neither_is_activity():
    picture = {"type": "image", "source": {"media_type": "image/png", "data": "QUJD" * 100}}
    answer = {
        "type": "tool_result",
        "tool_use_id": "r",
        "content": [picture, {"type": "text", "text": "1x1"}],
    }
    lines = (
        assistant({"type": "thinking", "thinking": "Hmm."}),
        {"type": "user", "message": {"content": [answer]}},
    )
    found = entries(ClaudeParser(), *lines)
    assert [(entry.kind, entry.text, entry.activity) for entry in found] == [
        ("thought", "Hmm.", None),
        ("result", "[image: image/png]\n1x1", None),
    ]
