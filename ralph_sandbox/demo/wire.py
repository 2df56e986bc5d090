"""Formats a step as a reply of the Messages API, whole or as a stream of events."""

import json
import re
import secrets
from collections.abc import Iterator

from ralph_sandbox.demo.request import Json, Request
from ralph_sandbox.demo.script import Bash, Cut, Delegate, Fail, Say, Tokens, Tool, limit_headers

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error_body(step: Fail) -> Json:
    kind = _ERROR_TYPES.get(step.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": step.message}}


def error_headers(step: Fail) -> dict[str, str]:
    headers = {} if step.resets_in is None else limit_headers(step.resets_in, overage=False)
    if step.retry_after is not None:
        headers["retry-after"] = f"{step.retry_after:g}"
    if not step.retry:
        headers["x-should-retry"] = "false"
    return {**headers, **step.headers}


def message(step: Say | Tool | Bash | Delegate | Cut, request: Request, call_id: str) -> Json:
    if isinstance(step, Say | Cut):
        content: list[Json] = [{"type": "text", "text": step.text}]
    else:
        call = _as_tool(step, request)
        content = [{"type": "text", "text": call.say}] if call.say else []
        content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": dict(call.input)})
    return {
        "id": f"msg_{secrets.token_hex(12)}",
        "type": "message",
        "role": "assistant",
        "model": request.body.get("model", "scripted"),
        "content": content,
        "stop_reason": "end_turn" if isinstance(step, Say | Cut) else "tool_use",
        "stop_sequence": None,
        "usage": _usage(step.usage),
    }


def events(whole: Json, *, by_word: bool) -> Iterator[Json]:
    usage = whole["usage"]
    start: Json = {**whole, "content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty = {**block, "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"], by_word)]
        else:
            empty = {**block, "input": {}}
            pieces = _pieces(json.dumps(block["input"]), by_word)
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": usage["output_tokens"]},
    }
    yield {"type": "message_stop"}


def _pieces(text: str, by_word: bool) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text) if by_word else [text]


def _as_tool(step: Tool | Bash | Delegate, request: Request) -> Tool:
    if isinstance(step, Bash):
        name = "bash" if "bash" in request.tools else "Bash"
        return Tool(name, {"command": step.command, "description": "Run a command"}, step.say)
    if isinstance(step, Delegate):
        arguments = {"prompt": step.prompt, "description": "Help", "subagent_type": "general-purpose"}
        return Tool("Agent", arguments | ({"model": step.model} if step.model else {}))
    return step


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write + tokens.cache_write_1h,
        "cache_creation": {
            "ephemeral_5m_input_tokens": tokens.cache_write,
            "ephemeral_1h_input_tokens": tokens.cache_write_1h,
        },
        "service_tier": "standard",
    }
