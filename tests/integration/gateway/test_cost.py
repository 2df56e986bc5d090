"""The gateway's total beside Claude Code's own, for the same replies."""

import json

import pytest

from ralph_sandbox.config.prices import price_table
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.gateway.protocol import Configure, ModelTraffic, Usage
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import MODEL_SOCKET_PATH, WORKSPACE
from tests.support.gateway_harness import KEY, PLACEHOLDER, STREAM_HEAD, Host, chunk, event
from tests.support.sandboxes import run_job, sandbox_spec, shell

USAGE = {
    "input_tokens": 3000,
    "cache_read_input_tokens": 60_000,
    "cache_creation_input_tokens": 5000,
    "cache_creation": {"ephemeral_5m_input_tokens": 3000, "ephemeral_1h_input_tokens": 2000},
}
CASES = [
    ("claude-opus-5-6", {}),
    ("claude-opus-5-5", {}),
    ("claude-sonnet-5-6", {}),
    ("claude-sonnet-5-5", {}),
    ("claude-haiku-5-5", {}),
    ("claude-fable-5-2", {}),
    ("claude-haiku-5-5", {"cache_read_input_tokens": 95_000}),
    ("claude-opus-5-6", {"speed": "fast"}),
    ("claude-fable-5-2", {"speed": "fast"}),
    ("claude-sonnet-5-6", {"inference_geo": "us", "server_tool_use": {"web_search_requests": 2}}),
]
ENV = {
    "ANTHROPIC_API_KEY": PLACEHOLDER,
    "ANTHROPIC_UNIX_SOCKET": MODEL_SOCKET_PATH,
    "ANTHROPIC_BASE_URL": "http://localhost",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
}


def stream(model, extra):
    start = {"id": "msg_1", "role": "assistant", "model": model, "content": [], "usage": USAGE | extra}
    events = [
        event("message_start", message=start),
        event("content_block_start", index=0, content_block={"type": "text", "text": ""}),
        event("content_block_delta", index=0, delta={"type": "text_delta", "text": "Done."}),
        event("content_block_stop", index=0),
        event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": 900, **extra}),
        event("message_stop"),
    ]
    return STREAM_HEAD + chunk(b"".join(events)) + chunk(b"")


def test_each_model_costs_what_claude_code_says_within_one_percent(engine, images, run_id, request):
    cases, reports = iter(CASES), []

    def answer(wire):
        while wire.read():
            wire.send(stream(*next(cases)))

    upstream = Host(answer)
    request.addfinalizer(upstream.stop)
    configure = Configure(f"http://127.0.0.1:{upstream.port}", "api_key", KEY, prices=price_table({}))
    gateway = Gateway(engine, run_id, images.gateway, configure, reports.append)
    request.addfinalizer(gateway.stop)
    gateway.start()
    gateway.open(PLACEHOLDER)
    script = "\n".join(f"echo Go | claude -p --output-format json --model {model}" for model, _ in CASES)
    mounts = [Mount(None, WORKSPACE, writable=True)]
    finished = run_job(engine, sandbox_spec(run_id, images.sandbox), shell(script, env=ENV), mounts=mounts)
    gateway.close()
    theirs = [json.loads(line)["total_cost_usd"] for line in finished.stdout]
    assert len(theirs) == len(CASES)
    calls = [report for report in reports if not isinstance(report, ModelTraffic)]
    assert all(isinstance(call, Usage) and call.known_price for call in calls)
    assert [call.cost_usd for call in calls] == pytest.approx(theirs, rel=0.01)
