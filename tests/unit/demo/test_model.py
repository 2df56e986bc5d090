import json
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead

import pytest

from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Cut, Fail, Say, Tokens, overloaded


def post(model, content, /, key=None, **body):
    with closing(HTTPConnection(model.url.removeprefix("http://"))) as connection:
        data = json.dumps({"messages": [{"role": "user", "content": content}], **body})
        connection.request("POST", "/v1/messages", data, {"x-api-key": key or model.key})
        response = connection.getresponse()
        return response.status, response.read().decode()


def ask(model, content):
    return json.loads(post(model, content)[1])["content"][-1]


def result_of(call):
    return [{"type": "tool_result", "tool_use_id": call["id"], "content": "out"}]


def test_conversations_take_the_scripts_in_turn_and_the_last_repeats():
    with ScriptedModel([Say("one")], [Say("two")]) as model:
        assert [ask(model, prompt)["text"] for prompt in "abc"] == ["one", "two", "two"]
        assert model.prompts == ["a", "b", "c"]


def test_interleaved_clients_each_follow_their_own_script():
    with ScriptedModel({name: [[Bash("true"), Say(name)]] for name in ("red", "blue")}) as model:
        red, blue = ask(model, "the red job"), ask(model, "the blue job")
        assert [ask(model, result_of(call))["text"] for call in (blue, red)] == ["blue", "red"]


def test_a_wrong_key_is_rejected_and_a_failure_uses_up_no_conversation():
    with ScriptedModel([Fail(529, times=2), Say("one")], [Say("two")]) as model:
        assert post(model, "a", key="wrong")[0] == 401
        assert [post(model, "a")[0] for _ in range(2)] == [529, 529]
        assert ask(model, "a")["text"] == "one"


def test_a_stream_carries_the_usage_and_a_cut_one_breaks():
    with ScriptedModel([Say("one", usage=Tokens(input=7, output=9))], [Cut()]) as model:
        lines = post(model, "a", stream=True)[1].splitlines()
        events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
        assert events[0]["message"]["usage"]["input_tokens"] == 7
        assert events[-2]["usage"] == {"output_tokens": 9}
        with pytest.raises(IncompleteRead):
            post(model, "b", stream=True)


def kinds(model, content):
    lines = post(model, content, stream=True)[1].splitlines()
    return [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]


def test_a_stream_can_be_slow_hold_only_pings_or_end_in_an_overload():
    script = [Bash("one two", pace=0.001)], [Say("one", pings=0.05)], [overloaded(0, in_stream=True)]
    with ScriptedModel(*script) as model:
        assert kinds(model, "a").count("content_block_delta") > 2
        assert kinds(model, "b")[1:3] == ["content_block_start", "ping"]
        assert kinds(model, "c") == ["message_start", "error"]


def test_an_overload_lasts_its_time_however_often_it_is_tried():
    with ScriptedModel([overloaded(0.2), Say("one")]) as model:
        while post(model, "a")[0] == 529:
            pass
        assert model.requests[-1].clock - model.requests[0].clock >= 0.2


def test_a_refused_model_takes_no_step():
    with ScriptedModel([Say("one")], [Say("two")], refuse={"*small*": Fail(403)}) as model:
        assert post(model, "a", model="a-small-one")[0] == 403
        assert ask(model, "a")["text"] == "one"
