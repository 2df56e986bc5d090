import json
import threading

import pytest

from ralph_sandbox.gateway import reports, server, wire
from ralph_sandbox.gateway.model import broker, call
from ralph_sandbox.gateway.protocol import MODEL_SOCKET, ModelFailure, Usage
from tests.support.gateway_rig import (
    DEADLINE,
    KEY,
    PLACEHOLDER,
    STREAM_END,
    STREAM_HEAD,
    STREAM_START,
    chunk,
    event,
    message,
    reply,
    until,
)

OK = reply(message())
URL_IMAGE = {"type": "image", "source": {"type": "url", "url": "https://other.test/secret"}}


def says(*blocks):
    return {"messages": [{"role": "user", "content": list(blocks)}]}


@pytest.mark.parametrize(
    ("kind", "credential"),
    [("api_key", ("x-api-key", KEY)), ("oauth", ("authorization", f"Bearer {KEY}"))],
)
def test_the_placeholder_is_swapped_and_no_other_credential_passes(rig, kind, credential):
    rig.serve_http(8000, OK)
    rig.start("http://model.test:8000/prefix", kind)
    headers = {"authorization": f"Bearer {PLACEHOLDER}", "x-api-key": "theirs", "cookie": "theirs"}
    assert rig.call(headers={**headers, "anthropic-beta": "a,b", "accept-encoding": "gzip"}).status == 200
    (seen,) = rig.requests
    assert seen.line == "POST /prefix/v1/messages?beta=true HTTP/1.1"
    expected = {credential, ("anthropic-beta", "a,b"), ("accept-encoding", "identity")}
    assert expected <= set(seen.headers.items())
    assert "theirs" not in str(seen.headers)
    assert PLACEHOLDER not in str(seen.headers)


def test_only_the_current_placeholder_is_accepted(rig):
    rig.start()
    for headers in ({}, {"x-api-key": "sk-ant-theirs"}, {"x-api-key": KEY}, {"x-api-key": "\xe9"}):
        assert rig.call(headers=headers).status == 401
    rig.begin_turn("the-next-one")
    assert rig.call().status == 401
    rig.begin_turn(None)
    assert rig.call().status == rig.call(headers={}).status == 401
    assert rig.network.dials == []


def test_only_the_listed_routes_are_served(rig):
    rig.start()
    paths = [
        "/v1/files",
        "/v1/messages/batches",
        "/v1/messages/../files",
        "/v1/messages?x=1",
        "//v1/messages",
    ]
    for line in ["GET /v1/messages", "POST http://other.test/v1/messages", *(f"POST {p}" for p in paths)]:
        assert rig.call(line=line).status == 404, line
    assert rig.network.dials == []


@pytest.mark.parametrize(
    ("need", "fields"),
    [
        ("web_search", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("web_search", says({"type": "tool_addition", "tool": {"type": "web_search_20250305"}})),
        ("web_search", {"model": "m:online"}),
        ("web_search", {"models": ["other:Online:nitro"]}),
        ("web_search", {"plugins": [{"id": "web"}]}),
        ("web_search", {"web_search_options": {}}),
        ("web_fetch", {"tools": [{"type": "web_fetch_20250910"}]}),
        ("code_execution", {"tools": [{"type": "code_execution_20250825"}]}),
        ("code_execution", {"container": "container_1"}),
        ("code_execution", says({"type": "document", "source": {"type": "file", "file_id": "file_1"}})),
        ("code_execution", says({"type": "container_upload", "file_id": "file_1"})),
        ("mcp", {"mcp_servers": [{"url": "https://other.test"}]}),
        ("url_content", says(URL_IMAGE)),
        ("url_content", says({"type": "tool_result", "content": [URL_IMAGE]})),
    ],
)
def test_the_provider_reaches_out_only_if_the_policy_allows(rig, need, fields):
    rig.serve_http(8000, OK)
    rig.start(server_tools=list({"web_search", "web_fetch", "code_execution", "mcp", "url_content"} - {need}))
    for route in ("POST /v1/messages", "POST /v1/messages/count_tokens"):
        answer = rig.call(line=route, **fields)
        assert answer.status == 403
        assert f'add "{need}" to `server_tools`' in json.loads(answer.body)["error"]["message"]
    assert rig.requests == []
    rig.start(server_tools=[need])
    assert rig.call(**fields).status == 200


def test_an_unknown_kind_of_tool_is_refused(rig):
    rig.start(server_tools=["web_search"])
    for tool in ({"type": "browser_20990101"}, {"type": "advisor_20260301", "model": "another"}):
        added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
        assert rig.call(tools=[tool]).status == rig.call(**says(added)).status == 403


def test_another_gateways_plugins_and_presets_are_refused(rig):
    rig.start(server_tools=["web_search"])
    plugins = ([{"id": "web"}, {"id": "file-parser"}], {"id": "web"})
    for fields in (*({"plugins": each} for each in plugins), {"preset": "p"}, {"model": "m@preset/p"}):
        assert rig.call(**fields).status == 403


def test_a_tools_own_arguments_and_schema_may_mention_anything(rig):
    rig.serve_http(8000, OK)
    rig.start()
    tools = [{"name": "t", "input_schema": {"properties": {"source": {"type": "string"}, "file_id": {}}}}]
    image = {"type": "image", "source": {"type": "base64", "data": ""}}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tools[0]}}
    calls = [{"type": kind, "input": URL_IMAGE} for kind in ("tool_use", "mcp_tool_use")]
    assert rig.call(tools=[*tools, {"type": "wait_20261101"}], **says(*calls, added, image)).status == 200


def test_a_body_that_could_be_read_two_ways_is_refused(rig):
    rig.start()
    repeated = b'{"model": "m", "tools": [{"type": "web_search_20250305"}], "tools": []}'
    for body in (repeated, '{"model": "m"}'.encode("utf-16"), b"[" * 100_000, b"[]", b"{}", b""):
        assert rig.call(body).status == 400
    assert rig.network.dials == []


def test_models_are_allowed_and_denied_by_pattern(rig):
    rig.serve_http(8000, OK)
    rig.start(models=["claude-*"], denied_models=["claude-fable-5"])
    assert rig.call(model="claude-haiku-5-5").status == 200
    for model in ("m", "claude-fable-5", "Claude-Fable-5-20260101", "claude-fable-5:nitro"):
        assert rig.call(model=model).status == 403
    for field in ("fallbacks", "models"):
        for others in ([{"model": "claude-fable-5"}], ["claude-haiku-5-5", "m"], "default"):
            assert rig.call(model="claude-haiku-5-5", **{field: others}).status == 403
        assert rig.call(model="claude-haiku-5-5", **{field: ["claude-opus-5-6"]}).status == 200


def test_a_line_reaches_the_client_before_the_next_is_written(rig):
    seen = threading.Event()

    def stream(upstream):
        upstream.send(STREAM_HEAD + chunk(STREAM_START))
        if seen.wait(DEADLINE):
            upstream.send(chunk(STREAM_END) + chunk(b""))

    rig.serve_http(8000, stream)
    rig.start()
    client = rig.send_call()
    assert (client.head().status, client.chunk()) == (200, STREAM_START)
    seen.set()
    assert b"".join(iter(client.chunk, b"")) == STREAM_END


def test_calls_share_one_connection_to_the_upstream(rig):
    rig.serve_http(8000, OK)
    rig.start()
    assert [rig.call().status for _ in range(3)] == [200] * 3
    assert len(rig.network.dials) == 1


def _in_two(data):
    middle = data.index(KEY.encode()) + 20
    return STREAM_HEAD + chunk(data[:middle]) + chunk(data[middle:]) + chunk(b"")


@pytest.mark.parametrize(
    "answer",
    [
        reply({"error": {"message": f"bad key {KEY}"}}, 401, {"request-id": KEY, "x-echo": KEY}),
        reply(json.dumps({"error": {"message": KEY}}).replace("/", "\\/").encode(), 400),
        reply({**message(), "content": KEY}),
        _in_two(STREAM_START + event("error", error={"message": KEY})),
        f"not HTTP {KEY}\r\n\r\n",
    ],
    ids=["error", "escaped", "plain", "split in a stream", "not HTTP"],
)
@pytest.mark.usefixtures("no_holding")
def test_a_reply_never_echoes_the_key(rig, answer):
    rig.serve_http(8000, answer)
    rig.start()
    got = rig.call()
    rig.end_turn()
    assert got.body
    assert "canary" not in f"{got.headers} {got.text} {rig.reports}"


def test_a_key_that_is_a_common_word_survives_in_an_answer(rig):
    rig.serve_http(8000, reply({**message(), "content": "a dummy value"}))
    rig.start(credential="dummy")
    assert "a dummy value" in rig.call().text


def test_the_headers_that_claude_code_acts_on_reach_it_and_the_accounts_do_not(rig):
    needed = ("retry-after", "x-should-retry", "anthropic-thinking-prefix-mismatch")
    private = ("set-cookie", "anthropic-organization-id")
    rig.serve_http(8000, reply(status=400, headers=dict.fromkeys((*needed, *private), "1")))
    rig.start()
    assert {name for name, value in rig.call().headers.items() if value == "1"} == set(needed)


@pytest.mark.usefixtures("no_holding")
def test_a_redirect_is_not_followed_or_shown(rig):
    rig.serve_http(8000, reply(status=307, headers={"location": "http://other.test/"}))
    rig.start()
    assert rig.call().headers["location"] is None
    assert len(rig.network.dials) == 1


def test_an_oversized_request_is_refused(rig, monkeypatch):
    monkeypatch.setattr(broker, "MAX_REQUEST", 1 << 20)
    rig.start()
    answer = rig.call(padding="x" * (2 << 20))
    assert answer.status == 413
    assert "larger than 1 MiB" in answer.text


@pytest.mark.parametrize(
    "answer", [reply(b"x" * 2000), STREAM_HEAD + chunk(b"x" * 2000)], ids=["plain", "line"]
)
def test_an_endless_reply_is_cut(rig, monkeypatch, answer):
    monkeypatch.setattr(call, "MAX_REPLY", 1000)
    rig.serve_http(8000, answer)
    rig.start()
    assert b"xxx" not in rig.call().body
    assert [failure.kind for failure in rig.reported(ModelFailure)] == ["unreachable"]


@pytest.mark.usefixtures("no_holding")
def test_a_silent_upstream_times_out(rig, monkeypatch):
    def fall_silent(upstream):
        monkeypatch.setattr(wire, "SILENCE", 0.01)
        upstream.send(STREAM_HEAD + chunk(STREAM_START))

    assert wire.SILENCE >= 30 * 60
    rig.serve_http(8000, fall_silent)
    rig.start()
    rig.send_call()
    until(lambda: rig.reported(ModelFailure))
    assert "timed out" in rig.reported(ModelFailure)[0].message


def test_connections_past_the_cap_are_told_so_and_then_only_closed(rig, monkeypatch):
    monkeypatch.setitem(server.MAX_CONNECTIONS, MODEL_SOCKET, 1)
    monkeypatch.setattr(server, "MAX_TURNED_AWAY", 1)
    monkeypatch.setattr(wire, "LINGER", DEADLINE)
    rig.start()
    _, second, third = (rig.connect(MODEL_SOCKET) for _ in range(3))
    assert (second.read().status, third.rest()) == (503, b"")


def test_a_flood_of_refusals_hides_no_other_failure(rig, monkeypatch):
    monkeypatch.setattr(reports, "MAX_FAILURES", 2)
    rig.start(max_tokens=1, spent_tokens=1)
    for _ in range(4):
        rig.call(headers={})
    rig.call()
    assert [failure.kind for failure in rig.reported(ModelFailure)] == ["refused", "refused", "max_tokens"]


def test_counting_tokens_is_free_and_its_failure_is_no_failure(rig):
    answers = iter([reply({"input_tokens": 5}), reply(status=500)])
    rig.serve_http(8000, lambda upstream: upstream.send(next(answers)))
    rig.start(max_cost_usd=1, spent_usd=1)
    assert [rig.call(line="POST /v1/messages/count_tokens").status for _ in range(2)] == [200, 500]
    assert rig.reported(Usage | ModelFailure) == []
