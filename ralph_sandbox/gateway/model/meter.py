"""Reads the token counts out of one reply, streamed or plain. No I/O, and no input makes it raise."""

import json
from dataclasses import replace
from typing import Any

from .pricing import Tokens

# For estimates, where a reply broke off before its counts. Code runs at three to four, so this errs high.
BYTES_PER_TOKEN = 3
# For an abandoned reply, whose thinking may be hidden. The large models write more slowly, so this errs high.
TOKENS_PER_SECOND = 100
_MAX_COUNT = 10**10

Json = dict[str, Any]


def parse_object(data: bytes) -> Json:
    try:
        return as_object(json.loads(data))
    except (ValueError, RecursionError):
        return {}


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


class Meter:
    def __init__(self, request_size: int) -> None:
        self.model = ""  # as the reply names it
        self.size = 0  # bytes of the stream so far
        self.is_api = False  # the stream has held an event of the Messages API
        self.has_content = False  # it has gone past its opening event and pings
        self.complete = False  # the final counts have come
        self.stopped = False  # and so has the stream's last event
        self.error: Json | None = None  # what an `error` event in the stream said
        self._request_size = request_size
        self._usage: Json = {}
        self._streamed = 0
        self._unseen = 0

    @property
    def started(self) -> bool:
        return bool(self._usage)

    def feed_lines(self, lines: bytes) -> None:
        """Takes whole lines of an event stream."""
        self.size += len(lines)
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._event(parse_object(line[5:]))

    def feed_message(self, body: bytes) -> None:
        """Takes a plain reply."""
        self._message(parse_object(body))
        self.complete = self.started
        self._streamed = len(body)

    def abandon(self, seconds: float, max_tokens: int | None) -> None:
        """The client left before the final counts. Hanging up must not be a way to think for free."""
        self._unseen = min(int(seconds * TOKENS_PER_SECOND), max_tokens or _MAX_COUNT)

    def parts(self) -> list[Tokens]:
        """All that the call is charged for. Its totals leave out any step but the answering model's own."""
        total = _tokens(self._usage) if self.started else Tokens(self._request_size // BYTES_PER_TOKEN)
        if not self.complete:
            total = replace(total, output=max(total.output, self._streamed // BYTES_PER_TOKEN, self._unseen))
        apart = self._steps()
        if any(step.get("type") == "fallback_message" for step in apart):
            # Another model took over, and only the steps tell which did what.
            total = Tokens(web_searches=total.web_searches)
        else:
            apart = [step for step in apart if step.get("type") != "message"]
        terms = {key: self._usage.get(key) for key in ("speed", "inference_geo")}
        return [total, *(_tokens(terms | step) for step in apart)]

    @property
    def context(self) -> int:
        """The size of the last prompt. With a server-side tool, the totals add up several."""
        own = [step for step in self._steps() if step.get("type") in ("message", "fallback_message")]
        return _tokens(own[-1] if own else self._usage).prompt

    def _steps(self) -> list[Json]:
        steps = self._usage.get("iterations")
        return [as_object(step) for step in steps] if isinstance(steps, list) else []

    def _event(self, event: Json) -> None:
        self.is_api |= str(event.get("type")).startswith(("message_", "content_block_", "ping", "error"))
        self.has_content |= event.get("type") not in (None, "message_start", "ping", "error")
        match event.get("type"):
            case "message_start":
                self._message(as_object(event.get("message")))
            case "content_block_delta":
                delta = as_object(event.get("delta"))
                texts = (delta.get(key) for key in ("text", "thinking", "partial_json"))
                self._streamed += sum(len(text) for text in texts if isinstance(text, str))
            case "message_delta":
                self.complete |= "output_tokens" in as_object(event.get("usage"))
                self._message(event)
            case "message_stop":
                self.stopped = True
            case "error":
                self.error = event

    def _message(self, message: Json) -> None:
        if isinstance(message.get("model"), str):
            self.model = message["model"]
        # Counts are running totals, and a later event may leave one out or give it as null or zero.
        for key, value in as_object(message.get("usage")).items():
            if value or key not in self._usage:
                self._usage[key] = value


def _tokens(usage: Json) -> Tokens:
    writes = as_object(usage.get("cache_creation"))
    for_an_hour = _count(writes, "ephemeral_1h_input_tokens")
    unsplit = _count(usage, "cache_creation_input_tokens") - for_an_hour
    return Tokens(
        input=_count(usage, "input_tokens"),
        output=_count(usage, "output_tokens"),
        cache_read=_count(usage, "cache_read_input_tokens"),
        cache_write=max(unsplit, _count(writes, "ephemeral_5m_input_tokens")),
        cache_write_1h=for_an_hour,
        web_searches=_count(as_object(usage.get("server_tool_use")), "web_search_requests"),
        fast=usage.get("speed") == "fast",
        us_only=usage.get("inference_geo") == "us",
        model=model[:256] if isinstance(model := usage.get("model"), str) else "",
    )


def _count(fields: Json, key: str) -> int:
    value = fields.get(key)
    return int(min(value, _MAX_COUNT)) if isinstance(value, int | float) and value > 0 else 0
