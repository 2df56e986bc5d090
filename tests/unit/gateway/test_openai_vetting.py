"""Which calls reach the Responses API. Each test asks what the upstream saw."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ralph_sandbox.gateway.model.provider import RefusedCallError, Route
from ralph_sandbox.gateway.model.providers.openai.vetting import vet
from ralph_sandbox.gateway.protocol import Configure
from tests.support.gateway_harness import KEY, PLACEHOLDER, reply
from tests.support.responses_wire import RESPONSE, call, use_openai

EVERY_TOOL = ["web_search", "web_fetch", "code_execution", "mcp", "url_content"]
FUNCTION = {"type": "function", "name": "f"}


def content(**part):
    return {"input": [{"role": "user", "content": [part]}]}


def everywhere(tool):
    """A request's fields, for each place where a tool can stand."""
    return [
        {"tools": [FUNCTION, tool]},
        {"tools": [{"type": "namespace", "tools": [tool]}]},
        {"tool_choice": tool},
        {"tool_choice": {"type": "allowed_tools", "tools": [tool]}},
        {"input": [{"type": "additional_tools", "tools": [{"type": "namespace", "tools": [tool]}]}]},
        {"input": [{"type": "tool_search_output", "tools": [tool]}]},
        {"input": [{"type": "configuration_update", "tools": {"add": [tool]}}]},
    ]


NEEDS = {
    "web_search": [
        *everywhere({"type": "web_search"}),
        {"tools": [{"type": "web_search_preview_2025_03_11"}]},
        {"model": "m:online"},
    ],
    "mcp": [*everywhere({"type": "mcp", "server_url": "https://a.test"}), {"tools": [{"type": "mcp"}]}],
    "code_execution": [
        *everywhere({"type": "code_interpreter"}),
        {"tools": [{"type": "shell", "environment": {"type": "container_auto"}}]},
        content(type="input_file", file_id="file-1"),
    ],
    "url_content": [
        content(type="input_image", image_url="https://a.test/secret"),
        content(type="input_image", image_url={"url": "https://a.test/secret"}),
        content(type="input_file", file_url="https://a.test/secret"),
        content(type="input_file", file_data="https://a.test/secret"),
        {"input": [{"type": "function_call_output", "output": [{"image_url": "https://a.test/secret"}]}]},
    ],
}
NEVER = [
    *(fields for kind in ("file_search", "image_generation", "new") for fields in everywhere({"type": kind})),
    {"tools": [{"name": "untyped"}]},
    {"tools": "web_search"},
    {"previous_response_id": "resp_1"},
    {"conversation": "conv_1"},
    {"prompt": {"id": "pmpt_1"}},
    {"background": True},
    {"plugins": [{"id": "web"}]},
    {"store": True},
    {"store": None},  # which means true
    {"input": [{"type": "item_reference", "id": "msg_1"}]},
    {"input": [{"id": "msg_1"}]},
    {"input": [{"id": "msg_1", "role": "user"}]},
    *({"service_tier": tier} for tier in ("priority", "fast", "ultrafast", ["flex"])),
    content(type="input_text", prompt_cache_breakpoint={"ttl": "12h"}),
    {"model": "@preset/mine"},
    {"model": None},
]


@pytest.mark.parametrize("need", NEEDS)
def test_a_way_out_is_refused_unless_the_policy_names_it(gateway, need):
    use_openai(gateway, reply(RESPONSE), server_tools=[other for other in EVERY_TOOL if other != need])
    for fields in NEEDS[need]:
        answer = call(gateway, **fields)
        assert (answer.status, f"use {need}." in answer.text) == (400, True), fields
    assert gateway.requests == []


@pytest.mark.parametrize("need", NEEDS)
def test_a_policy_can_allow_it(gateway, need):
    use_openai(gateway, reply(RESPONSE), server_tools=[need])
    assert {call(gateway, **fields).status for fields in NEEDS[need]} == {200}
    assert len(gateway.requests) == len(NEEDS[need])


def test_stored_state_unknown_tools_and_dearer_tiers_are_refused_under_any_policy(gateway):
    use_openai(gateway, reply(RESPONSE), server_tools=EVERY_TOOL)
    for fields in NEVER:
        assert call(gateway, **fields).status == 400, fields
    assert call(gateway, b'{"model": "m", "store": true, "store": false}').status == 400
    assert gateway.requests == []


def test_client_tools_inline_files_and_schemas_with_suspect_names_pass_unchanged(gateway):
    use_openai(gateway, reply(RESPONSE))
    schema = {"properties": {"file_id": {}, "image_url": {}, "tools": {"type": "array"}}}
    for fields in (
        *everywhere({**FUNCTION, "parameters": schema}),
        content(type="input_image", image_url="data:image/png;base64,AAAA", file_id=None),
        content(type="input_file", file_data="AAAA"),
        {"text": {"format": {"schema": schema}}, "service_tier": "flex"},
        {"previous_response_id": None, "background": False},
    ):
        assert call(gateway, **fields).status == 200, fields
        assert fields.items() <= json.loads(gateway.requests[-1].body).items()


def test_the_policys_models_apply(gateway):
    use_openai(gateway, reply(RESPONSE), models=["gpt-5*"], denied_models=["gpt-5.5-pro"])
    for model in ("gpt-6-sol", "gpt-5.5-pro", "gpt-5.5-pro-2026-04-23", "gpt-5.5"):
        call(gateway, model=model)
    assert [json.loads(request.body)["model"] for request in gateway.requests] == ["gpt-5.5"]


def test_only_one_route_is_served_and_only_to_the_placeholder(gateway):
    use_openai(gateway, reply(RESPONSE))
    paths = (
        "files",
        "messages",
        "chat/completions",
        "responses/compact",
        "responses?a",
        "responses/../files",
    )
    for line in ("GET /v1/responses", *(f"POST /v1/{path}" for path in paths)):
        assert call(gateway, line=line).status == 404
    for headers in ({}, {"authorization": "Bearer sk-another"}, {"authorization": f"Bearer {KEY}"}):
        assert call(gateway, headers=headers).status == 401
    assert gateway.requests == []


def test_headers_are_rebuilt_in_both_directions(gateway):
    use_openai(gateway, reply(RESPONSE, headers={"x-request-id": "r", "openai-organization": "org"}))
    dropped = {
        "openai-project": "another",
        "cookie": "a",
        "content-encoding": "zstd",
        "x-codex-exclude": "usage",
    }
    answer = call(gateway, headers={"authorization": f"Bearer {PLACEHOLDER}", "thread-id": "t", **dropped})
    (seen,) = gateway.requests
    assert seen.line == "POST /v1/responses HTTP/1.1"
    assert (seen.headers.get_all("authorization"), seen.headers["thread-id"]) == ([f"Bearer {KEY}"], "t")
    assert [name for name in dropped if name in seen.headers] == []
    assert (answer.headers["x-request-id"], answer.headers["openai-organization"]) == ("r", None)


def test_the_proxy_refuses_the_services_host_even_if_a_rule_allows_it(gateway):
    gateway.start(allow=["good.test"])
    gateway.use("openai", "https://good.test/v1")
    assert (gateway.tunnel("good.test:443")[1].status, gateway.network.dials) == (403, [])


KEYS = st.sampled_from(["type", "role", "tools", "content", "output", "add", "image_url", "file_id", "ttl"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["function", "namespace", "mcp", "data:"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
FIELDS = st.sampled_from(["input", "tools", "tool_choice", "service_tier", "max_output_tokens", "model"])
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def vetted(fields):
    body = json.dumps({"model": "m", "store": False, **fields}).encode()
    with suppress(RefusedCallError, ValueError):
        return vet(Route(b"/", True), body, Configure("", "api_key", ""))
    return None


@seeded
@given(st.dictionaries(FIELDS, VALUES, max_size=3))
def test_a_body_of_any_shape_is_passed_or_refused_and_never_crashes_the_vetting(fields):
    passed = vetted(fields)
    assert passed is None or passed.max_tokens is None or passed.max_tokens > 0


@seeded
@given(st.lists(KEYS | st.none(), max_size=6), st.dictionaries(KEYS, VALUES, max_size=2))
def test_a_hosted_tool_is_found_at_any_depth(path, beside):
    value = {"tools": [{"type": "web_search"}]}
    for key in path:
        value = {**beside, key: value} if key else [value]
    assert vetted({"input": [{"type": "message", "content": value}]}) is None
