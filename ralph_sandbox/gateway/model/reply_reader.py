"""The state of one reply as it is read, and estimates for the counts that never arrived. No I/O."""

from abc import ABC, abstractmethod
from dataclasses import replace

from ..protocol import ModelFailure
from .pricing import TokenCounts
from .redaction import Redactor

# For a reply that broke off before its counts. Code has three to four bytes a token, so this errs high.
BYTES_PER_TOKEN = 3
# For an abandoned reply, whose thinking may be hidden. The large models write more slowly, so this errs high.
TOKENS_PER_SECOND = 100


class ReplyReader(ABC):
    """A provider's subclass parses the reply and keeps these attributes current. No input makes it raise.

    The subclass also redacts what it returns, since only it knows how the reply is framed.
    """

    def __init__(self, request_size: int, redactor: Redactor) -> None:
        self.model = ""  # as the reply names it
        self.partial = bytearray()  # the start of an event whose end has not arrived
        self.recognised = False  # the stream has held an event of this API
        self.has_content = False  # it has gone past its opening event and pings
        self.has_counts = False  # the first token counts have arrived
        self.complete = False  # the final counts have arrived
        self.stopped = False  # the stream's last event has arrived
        self.failure: ModelFailure | None = None  # from an error event in the stream
        self._redactor = redactor
        self._request_size = request_size
        self._output_size = 0  # of the model's output so far, in bytes
        self._unseen_tokens = 0

    @abstractmethod
    def feed(self, data: bytes) -> bytes:
        """Reads more of a stream, and returns the events that are whole. Half of one could hide a secret."""

    @abstractmethod
    def finish(self) -> bytes:
        """Reads and returns what is left in `partial` when the stream has ended."""

    @abstractmethod
    def read_whole(self, body: bytes) -> bytes | None:
        """Reads and returns a reply that is not streamed. Returns None if it is not a model's answer."""

    @abstractmethod
    def totals(self) -> TokenCounts:
        """Returns the counts that the reply has given so far."""

    def abandon(self, seconds: float, max_tokens: int | None) -> None:
        """Estimates the output from the time spent, so that a client cannot avoid a charge by hanging up."""
        tokens = int(seconds * TOKENS_PER_SECOND)
        self._unseen_tokens = min(tokens, max_tokens or tokens)

    def parts(self) -> list[TokenCounts]:
        """Returns what the call is charged for, with estimates in place of missing counts.

        The estimate for a reply that broke off misses any hidden thinking, unless `abandon` was called.
        """
        total = self.totals()
        if unreadable := not (self.has_counts and (total.prompt or total.output)):
            total = TokenCounts(self._request_size // BYTES_PER_TOKEN)
        estimate = (
            0
            if self.complete and not unreadable
            else max(self._output_size // BYTES_PER_TOKEN, self._unseen_tokens)
        )
        return [replace(total, output=max(total.output, estimate))]

    def lacks_counts(self) -> bool:
        """Whether `parts` has an estimate in place of a count that a whole reply should have given."""
        return not (self.totals().prompt or self.totals().output)

    def context(self) -> int:
        """Returns the size of the prompt, in tokens."""
        return self.totals().prompt


class LineReader(ReplyReader):
    """The reader for an API whose streams are server-sent events."""

    def feed(self, data: bytes) -> bytes:
        whole, newline, rest = data.rpartition(b"\n")
        lines = b""
        if newline:
            lines = self._read_lines(bytes(self.partial) + whole + newline)
            self.partial.clear()
        self.partial += rest
        return lines

    def finish(self) -> bytes:
        return self._read_lines(bytes(self.partial))

    @abstractmethod
    def _read_lines(self, lines: bytes) -> bytes:
        """Reads whole lines of a stream, and returns them redacted."""
