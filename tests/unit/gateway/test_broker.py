import json
import threading

import pytest

from ralph_sandbox.gateway import reports, server, wire
from ralph_sandbox.gateway.model import broker, call
from ralph_sandbox.gateway.protocol import MODEL_SOCKET, ModelFailure, Usage
from tests.support.gateway_harness import (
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
def test_the_placeholder_is_swapped_and_no_other_credential_passes(gateway, kind, credential):
    gateway.serve_http(8000, OK)
    gateway.start("http://model.test:8000/prefix", kind)
    headers = {"authorization": f"Bearer {PLACEHOLDER}", "x-api-key": "theirs", "cookie": "theirs"}
    assert gateway.call(headers={**headers, "anthropic-beta": "a,b", "accept-encoding": "gzip"}).status == 200
    (seen,) = gateway.requests
    assert seen.line == "POST /prefix/v1/messages?beta=true HTTP/1.1"
    expected = {credential, ("anthropic-beta", "a,b"), ("accept-encoding", "identity")}
    assert expected <= set(seen.headers.items())
    assert "theirs" not in str(seen.headers)
    assert PLACEHOLDER not in str(seen.headers)


def test_only_the_current_placeholder_is_accepted(gateway):
    gateway.start()
    for headers in ({}, {"x-api-key": "sk-ant-theirs"}, {"x-api-key": KEY}, {"x-api-key": "\xe9"}):
        assert gateway.call(headers=headers).status == 401
    gateway.begin_turn("the-next-one")
    assert gateway.call().status == 401
    gateway.begin_turn(None)
    assert gateway.call().status == gateway.call(headers={}).status == 401
    assert gateway.network.dials == []


def test_only_the_listed_routes_are_served(gateway):
    gateway.start()
    paths = [
        "/v1/files",
        "/v1/messages/batches",
        "/v1/messages/../files",
        "/v1/messages?x=1",
        "//v1/messages",
    ]
    for line in ["GET /v1/messages", "POST http://other.test/v1/messages", *(f"POST {p}" for p in paths)]:
        assert gateway.call(line=line).status == 404, line
    assert gateway.network.dials == []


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
def test_the_provider_reaches_out_only_if_the_policy_allows(gateway, need, fields):
    gateway.serve_http(8000, OK)
    gateway.start(
        server_tools=list({"web_search", "web_fetch", "code_execution", "mcp", "url_content"} - {need})
    )
    for route in ("POST /v1/messages", "POST /v1/messages/count_tokens"):
        answer = gateway.call(line=route, **fields)
        assert answer.status == 403
        assert f'add "{need}" to `server_tools`' in json.loads(answer.body)["error"]["message"]
    assert gateway.requests == []
    gateway.start(server_tools=[need])
    assert gateway.call(**fields).status == 200


def test_an_unknown_kind_of_tool_is_refused(gateway):
    gateway.start(server_tools=["web_search"])
    for tool in ({"type": "browser_20990101"}, {"type": "advisor_20260301", "model": "another"}):
        added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tool}}
        assert gateway.call(tools=[tool]).status == gateway.call(**says(added)).status == 403


def test_another_gateways_plugins_and_presets_are_refused(gateway):
    gateway.start(server_tools=["web_search"])
    plugins = ([{"id": "web"}, {"id": "file-parser"}], {"id": "web"})
    for fields in (*({"plugins": each} for each in plugins), {"preset": "p"}, {"model": "m@preset/p"}):
        assert gateway.call(**fields).status == 403


def test_a_tools_own_arguments_and_schema_may_mention_anything(gateway):
    gateway.serve_http(8000, OK)
    gateway.start()
    tools = [{"name": "t", "input_schema": {"properties": {"source": {"type": "string"}, "file_id": {}}}}]
    image = {"type": "image", "source": {"type": "base64", "data": ""}}
    added = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": tools[0]}}
    calls = [{"type": kind, "input": URL_IMAGE} for kind in ("tool_use", "mcp_tool_use")]
    assert gateway.call(tools=[*tools, {"type": "wait_20261101"}], **says(*calls, added, image)).status == 200


def test_a_body_that_could_be_read_two_ways_is_refused(gateway):
    gateway.start()
    repeated = b'{"model": "m", "tools": [{"type": "web_search_20250305"}], "tools": []}'
    for body in (repeated, '{"model": "m"}'.encode("utf-16"), b"[" * 100_000, b"[]", b"{}", b""):
        assert gateway.call(body).status == 400
    assert gateway.network.dials == []


def test_models_are_allowed_and_denied_by_pattern(gateway):
    gateway.serve_http(8000, OK)
    gateway.start(models=["claude-*"], denied_models=["claude-fable-5"])
    assert gateway.call(model="claude-haiku-5-5").status == 200
    for model in ("m", "claude-fable-5", "Claude-Fable-5-20260101", "claude-fable-5:nitro"):
        assert gateway.call(model=model).status == 403
    for field in ("fallbacks", "models"):
        for others in ([{"model": "claude-fable-5"}], ["claude-haiku-5-5", "m"], "default"):
            assert gateway.call(model="claude-haiku-5-5", **{field: others}).status == 403
        assert gateway.call(model="claude-haiku-5-5", **{field: ["claude-opus-5-6"]}).status == 200


def test_a_line_reaches_the_client_before_the_next_is_written(gateway):
    seen = threading.Event()

    def stream(upstream):
        upstream.send(STREAM_HEAD + chunk(STREAM_START))
        if seen.wait(DEADLINE):
            upstream.send(chunk(STREAM_END) + chunk(b""))

    gateway.serve_http(8000, stream)
    gateway.start()
    client = gateway.send_call()
    assert (client.head().status, client.chunk()) == (200, STREAM_START)
    seen.set()
    assert b"".join(iter(client.chunk, b"")) == STREAM_END


def test_calls_share_one_connection_to_the_upstream(gateway):
    gateway.serve_http(8000, OK)
    gateway.start()
    assert [gateway.call().status for _ in range(3)] == [200] * 3
    assert len(gateway.network.dials) == 1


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
def test_a_reply_never_echoes_the_key(gateway, answer):
    gateway.serve_http(8000, answer)
    gateway.start()
    got = gateway.call()
    gateway.end_turn()
    assert got.body
    assert "canary" not in f"{got.headers} {got.text} {gateway.reports}"


def test_a_key_that_is_a_common_word_survives_in_an_answer(gateway):
    gateway.serve_http(8000, reply({**message(), "content": "a dummy value"}))
    gateway.start(credential="dummy")
    assert "a dummy value" in gateway.call().text


def test_the_headers_that_claude_code_acts_on_reach_it_and_the_accounts_do_not(gateway):
    needed = ("retry-after", "x-should-retry", "anthropic-thinking-prefix-mismatch")
    private = ("set-cookie", "anthropic-organization-id")
    gateway.serve_http(8000, reply(status=400, headers=dict.fromkeys((*needed, *private), "1")))
    gateway.start()
    assert {name for name, value in gateway.call().headers.items() if value == "1"} == set(needed)


@pytest.mark.usefixtures("no_holding")
def test_a_redirect_is_not_followed_or_shown(gateway):
    gateway.serve_http(8000, reply(status=307, headers={"location": "http://other.test/"}))
    gateway.start()
    assert gateway.call().headers["location"] is None
    assert len(gateway.network.dials) == 1


def test_an_oversized_request_is_refused(gateway, monkeypatch):
    monkeypatch.setattr(broker, "MAX_REQUEST", 1 << 20)
    gateway.start()
    answer = gateway.call(padding="x" * (2 << 20))
    assert answer.status == 413
    assert "larger than 1 MiB" in answer.text


@pytest.mark.parametrize(
    "answer", [reply(b"x" * 2000), STREAM_HEAD + chunk(b"x" * 2000)], ids=["plain", "line"]
)
def test_an_endless_reply_is_cut(gateway, monkeypatch, answer):
    monkeypatch.setattr(call, "MAX_REPLY", 1000)
    gateway.serve_http(8000, answer)
    gateway.start()
    assert b"xxx" not in gateway.call().body
    assert [failure.kind for failure in gateway.reported(ModelFailure)] == ["unreachable"]


@pytest.mark.usefixtures("no_holding")
def test_a_silent_upstream_times_out(gateway, monkeypatch):
    def fall_silent(upstream):
        monkeypatch.setattr(wire, "SILENCE", 0.01)
        upstream.send(STREAM_HEAD + chunk(STREAM_START))

    assert wire.SILENCE >= 30 * 60
    gateway.serve_http(8000, fall_silent)
    gateway.start()
    gateway.send_call()
    until(lambda: gateway.reported(ModelFailure))
    assert "timed out" in gateway.reported(ModelFailure)[0].message


def test_connections_past_the_cap_are_told_so_and_then_only_closed(gateway, monkeypatch):
    monkeypatch.setitem(server.MAX_CONNECTIONS, MODEL_SOCKET, 1)
    monkeypatch.setattr(server, "MAX_TURNED_AWAY", 1)
    monkeypatch.setattr(wire, "LINGER", DEADLINE)
    gateway.start()
    _, second, third = (gateway.connect(MODEL_SOCKET) for _ in range(3))
    assert (second.read().status, third.rest()) == (503, b"")


def test_a_flood_of_refusals_hides_no_other_failure(gateway, monkeypatch):
    monkeypatch.setattr(reports, "MAX_FAILURES", 2)
    gateway.start(max_tokens=1, spent_tokens=1)
    for _ in range(4):
        gateway.call(headers={})
    gateway.call()
    assert [failure.kind for failure in gateway.reported(ModelFailure)] == [
        "refused",
        "refused",
        "max_tokens",
    ]


def test_counting_tokens_is_free_and_its_failure_is_no_failure(gateway):
    answers = iter([reply({"input_tokens": 5}), reply(status=500)])
    gateway.serve_http(8000, lambda upstream: upstream.send(next(answers)))
    gateway.start(max_cost_usd=1, spent_usd=1)
    assert [gateway.call(line="POST /v1/messages/count_tokens").status for _ in range(2)] == [200, 500]
    assert gateway.reported(Usage | ModelFailure) == []
