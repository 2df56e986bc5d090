"""Reads a reply of Bedrock's Invoke API, whose stream wraps each event of the Messages API in a frame."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace

from ....protocol import ModelFailure
from ...failures import MAX_MESSAGE, kind_of_status
from ...json_objects import parse_object
from ..anthropic.reader import MessageReader
from .event_stream import Frame, take_frame

_STATUS_OF_EXCEPTION = {"throttlingException": 429, "validationException": 400}


class BedrockReader(MessageReader):
    _damaged = False  # nothing after a bad frame is passed on, so the reply counts as broken off

    def feed(self, data: bytes) -> bytes:
        frames = []
        if not self._damaged:
            self.partial += data
            try:
                while frame := take_frame(self.partial):
                    frames.append(self._read_frame(frame).encode())
            except ValueError:
                self._damaged = True
        return b"".join(frames)

    def finish(self) -> bytes:
        return b""

    def read_whole(self, body: bytes) -> bytes | None:
        # A company's gateway may send the frames under another content type.
        return super().read_whole(body) or self.feed(body) or None

    def _read_frame(self, frame: Frame) -> Frame:
        """Returns the frame redacted. Its checksum covers the payload, so it has to be built again."""
        self.recognised = True
        if frame.header(b":message-type") != "event":
            return self._read_exception(frame)
        fields = parse_object(frame.payload)
        with suppress(ValueError, TypeError):
            event = self._redact(b64decode(fields.get("bytes", ""), validate=True))
            self._event(parse_object(event))
            return replace(frame, payload=json.dumps({"bytes": b64encode(event).decode()}).encode())
        raise ValueError("a frame holds no event")

    def _read_exception(self, frame: Frame) -> Frame:
        payload = self._redactor.redact(frame.payload, error=True)
        name = frame.header(b":exception-type") or frame.header(b":error-code")
        status = _STATUS_OF_EXCEPTION.get(name, 500)
        message = str(parse_object(payload).get("message") or name)[:MAX_MESSAGE]
        self.failure = ModelFailure(kind_of_status(status), message, status)
        return replace(frame, payload=payload)
