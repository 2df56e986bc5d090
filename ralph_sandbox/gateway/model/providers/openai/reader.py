"""Reads the token counts out of one reply of the Responses API, streamed or whole. No I/O.

The counts come only in a reply's last event. One that is missing or unusable is estimated from the size of
the request or of the output, so no answer is free.
"""

import re

from ...json_objects import Json, as_object, count, parse_object
from ...pricing import TokenCounts
from ...redaction import Redactor
from ...reply_reader import BYTES_PER_TOKEN, LineReader
from .failures import from_stream
from .vetting import STANDARD_TIERS

_ERROR_EVENT = re.compile(rb'"type": ?"(error|response\.failed)"|"status": ?"failed"')
_STREAM_EVENT = re.compile(rb'^data:.*"response\.', re.M)
_OPENING = ("response.created", "response.queued", "response.in_progress")


class ResponseReader(LineReader):
    def __init__(self, request_size: int, redactor: Redactor) -> None:
        super().__init__(request_size, redactor)
        self._usage: Json = {}
        self._fast = False
        self._searches = 0
        self._items_size = 0  # of the finished output items, in bytes

    def read_whole(self, body: bytes) -> bytes | None:
        if not (fields := parse_object(body)):
            # Some servers send a stream under another content type.
            return self._read_lines(body) if _STREAM_EVENT.search(body) else None
        if fields.get("object") != "response" and "usage" not in fields and "output" not in fields:
            return None
        body = self._redact(body)
        self._response(parse_object(body))
        self.complete = self.has_counts = True
        self._output_size = len(body)
        return body

    def totals(self) -> TokenCounts:
        prompt = _tokens(self._usage, "input_tokens") or _estimate(self._request_size)
        # Unlike Anthropic's counts, these are parts of `input_tokens`.
        details = as_object(self._usage.get("input_tokens_details"))
        read, written = _tokens(details, "cached_tokens"), _tokens(details, "cache_write_tokens")
        if read + written > prompt:
            read = written = 0
        return TokenCounts(
            input=prompt - read - written,
            output=_tokens(self._usage, "output_tokens") or _estimate(self._output_size),
            cache_read=read,
            cache_write=written,
            web_searches=self._searches,
            fast=self._fast,
        )

    def lacks_counts(self) -> bool:
        return not (_tokens(self._usage, "input_tokens") and _tokens(self._usage, "output_tokens"))

    def _redact(self, data: bytes) -> bytes:
        return self._redactor.redact(data, error=bool(_ERROR_EVENT.search(data)))

    def _read_lines(self, lines: bytes) -> bytes:
        redacted = [self._redact(line) for line in lines.splitlines(keepends=True)]
        for line in redacted:
            if line.startswith(b"data:"):
                self._event(parse_object(line[5:]), len(line))
        return b"".join(redacted)

    def _event(self, event: Json, size: int) -> None:
        kind = event.get("type")
        if not isinstance(kind, str) or not (kind == "error" or kind.startswith("response.")):
            return
        self.recognised = True
        response = as_object(event.get("response"))
        self._response(response)
        if kind == "error":
            # Its fields are documented as the event's own, but are often nested.
            fields = {key: event.get(key) for key in ("code", "message")}
            self.failure = from_stream(as_object(event.get("error")) or fields)
        elif kind == "response.failed":
            self.failure = self.failure or from_stream(as_object(response.get("error")))
            self.stopped = True
        elif kind not in _OPENING:
            self._content(kind, event, size)

    def _content(self, kind: str, event: Json, size: int) -> None:
        # The model has begun to write, so the call is charged, whether or not its counts ever come.
        self.has_content = self.has_counts = True
        if kind in ("response.completed", "response.incomplete"):
            self.complete = self.stopped = True
            self._output_size = self._output_size or size
        elif kind == "response.output_item.done":
            # A whole item also holds what was not streamed, such as encrypted reasoning.
            self._items_size += size
            self._output_size = max(self._output_size, self._items_size)
            self._searches += _is_search(event.get("item"))
        elif isinstance(delta := event.get("delta"), str):
            self._output_size += len(delta)

    def _response(self, response: Json) -> None:
        if isinstance(response.get("model"), str):
            self.model = response["model"]
        if "service_tier" in response:  # an account can make a dearer tier its default
            self._fast = response["service_tier"] not in STANDARD_TIERS
        if isinstance(output := response.get("output"), list):
            self._searches = max(self._searches, sum(map(_is_search, output)))
        usage = as_object(response.get("usage"))
        if _tokens(usage, "input_tokens") or _tokens(usage, "output_tokens"):
            self._usage, self.has_counts = usage, True


def _tokens(fields: Json, key: str) -> int:
    return count(fields, key) if fields.get(key) is not True else 0


def _estimate(size: int) -> int:
    return max(1, size // BYTES_PER_TOKEN)


def _is_search(item: object) -> bool:
    return as_object(item).get("type") == "web_search_call"
