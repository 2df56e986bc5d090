"""Reads the token counts out of one reply of the Messages API, streamed or whole. No I/O."""

import re

from ...json_objects import Json, as_object, count, parse_object
from ...pricing import TokenCounts
from ...redaction import Redactor
from ...reply_reader import LineReader
from .failures import from_stream

_ERROR_EVENT = re.compile(rb'"type": ?"error"')
_STREAM_START = re.compile(rb'^data:.*"message_start"', re.M)


class MessageReader(LineReader):
    def __init__(self, request_size: int, redactor: Redactor) -> None:
        super().__init__(request_size, redactor)
        self._usage: Json = {}

    def read_whole(self, body: bytes) -> bytes | None:
        if not (fields := parse_object(body)):
            # Some servers send a stream under another content type.
            return self._read_lines(body) if _STREAM_START.search(body) else None
        if fields.get("type") != "message" and "usage" not in fields and "content" not in fields:
            return None
        body = self._redact(body)
        self._message(parse_object(body))
        self.complete, self._output_size = self.has_counts, len(body)
        return body

    def totals(self) -> TokenCounts:
        return _tokens(self._usage)

    def parts(self) -> list[TokenCounts]:
        """Adds the steps that the API lists apart: its totals cover only the answering model's own.

        A step is a compaction, say, or one attempt of a fallback. Each is charged at its own model's price,
        even an attempt that the provider does not bill.
        """
        (total,), steps = super().parts(), self._steps()
        if any(step.get("type") == "fallback_message" for step in steps):
            # Another model took over, and only the steps tell which model used which tokens.
            total = TokenCounts(web_searches=total.web_searches)
        else:
            steps = [step for step in steps if step.get("type") != "message"]
        terms = {key: self._usage.get(key) for key in ("speed", "inference_geo")}
        return [total, *(_tokens(terms | step) for step in steps)]

    def context(self) -> int:
        """Returns the size of the last prompt. With a server-side tool, the totals are the sum of several."""
        own = [step for step in self._steps() if step.get("type") in ("message", "fallback_message")]
        return _tokens(own[-1] if own else self._usage).prompt

    def _steps(self) -> list[Json]:
        steps = self._usage.get("iterations")
        return [as_object(step) for step in steps] if isinstance(steps, list) else []

    def _redact(self, data: bytes) -> bytes:
        return self._redactor.redact(data, error=bool(_ERROR_EVENT.search(data)))

    def _read_lines(self, lines: bytes) -> bytes:
        lines = self._redact(lines)
        for line in lines.splitlines():
            if line.startswith(b"data:"):
                self._event(parse_object(line[5:]))
        return lines

    def _event(self, event: Json) -> None:
        self.recognised |= str(event.get("type")).startswith(("message_", "content_block_", "ping", "error"))
        self.has_content |= event.get("type") not in (None, "message_start", "ping", "error")
        match event.get("type"):
            case "message_start":
                self._message(as_object(event.get("message")))
            case "content_block_delta":
                delta = as_object(event.get("delta"))
                texts = (delta.get(key) for key in ("text", "thinking", "partial_json"))
                self._output_size += sum(len(text) for text in texts if isinstance(text, str))
            case "message_delta":
                self.complete |= "output_tokens" in as_object(event.get("usage"))
                self._message(event)
            case "message_stop":
                self.stopped = True
            case "error":
                self.failure = from_stream(event)

    def _message(self, message: Json) -> None:
        if isinstance(message.get("model"), str):
            self.model = message["model"]
        # Counts are running totals, and a later event may leave one out or give it as null or zero.
        for key, value in as_object(message.get("usage")).items():
            if value or key not in self._usage:
                self._usage[key] = value
        self.has_counts = bool(self._usage)


def _tokens(usage: Json) -> TokenCounts:
    writes = as_object(usage.get("cache_creation"))
    for_an_hour = count(writes, "ephemeral_1h_input_tokens")
    unsplit = count(usage, "cache_creation_input_tokens") - for_an_hour
    return TokenCounts(
        input=count(usage, "input_tokens"),
        output=count(usage, "output_tokens"),
        cache_read=count(usage, "cache_read_input_tokens"),
        cache_write=max(unsplit, count(writes, "ephemeral_5m_input_tokens")),
        cache_write_1h=for_an_hour,
        web_searches=count(as_object(usage.get("server_tool_use")), "web_search_requests"),
        fast=usage.get("speed") == "fast",
        us_only=usage.get("inference_geo") == "us",
        model=model[:256] if isinstance(model := usage.get("model"), str) else "",
    )
