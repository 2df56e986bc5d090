"""Writes the transcript of one job, with its secrets masked first."""

from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from ralph_sandbox.core.env_secrets import Spellings, mask
from ralph_sandbox.core.text import plain
from ralph_sandbox.core.transcript import Kind, TranscriptEntry
from ralph_sandbox.findings.secrets import LONGEST_KEY, ends_inside_key, redact
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.transcripts import TranscriptWriter

BATCH_CHARACTERS = 64_000  # lines of output are stored together, up to about this many in one entry


def transcript_name(recorder: Recorder, job: str) -> str:
    """The name for the run's next transcript. Names sort in the order of their jobs."""
    return f"{recorder.state.transcripts + 1:04}-{recorder.run.label}{job}"


class Transcriber(AbstractContextManager["Transcriber"]):
    """A transcript that cannot be written is a warning, and never stops the run."""

    def __init__(self, recorder: Recorder, name: str, secrets: Spellings) -> None:
        self._recorder, self._secrets = recorder, secrets
        self._lines: list[str] = []
        self._kind: Kind = "output"  # of `_lines`
        self._size = 0
        self._writer: TranscriptWriter | None = None
        try:
            self._writer = TranscriptWriter(recorder.run.transcripts, name)
        except OSError as error:
            self._give_up(error)

    def __exit__(self, *_: object) -> None:
        self._store_lines()
        self._close()

    def masked(self, text: str) -> str:
        """The text without secrets. Control sequences go first, since a colour can hide one's shape."""
        lines = text.removesuffix("\r").replace("\r\n", "\n").replace("\r", "\n")
        return redact(mask(plain(lines), self._secrets))

    def add(self, entry: TranscriptEntry) -> int | None:
        """Stores an entry, and returns its number. Lines of output wait for `flush`, and have none."""
        if entry.kind in ("output", "stderr"):
            self.add_line(entry.kind, entry.text)
            return None
        self._store_lines()
        return self._store(entry)

    def add_line(self, kind: Kind, text: str) -> None:
        if kind != self._kind:
            self._store_lines()
        self._kind = kind
        self._lines.append(text)
        self._size += len(text) + 1
        if self._size >= BATCH_CHARACTERS:
            self.flush()

    def flush(self) -> None:
        """Stores the waiting lines, unless they end inside a private key, which is masked only as a whole."""
        if self._size >= BATCH_CHARACTERS + LONGEST_KEY or not ends_inside_key("\n".join(self._lines)):
            self._store_lines()

    def _store_lines(self) -> None:
        if self._lines:
            text, self._lines, self._size = "\n".join(self._lines), [], 0
            self._store(TranscriptEntry(self._kind, text))

    def _store(self, entry: TranscriptEntry) -> int | None:
        is_ours = entry.kind in ("system", "prompt") and not entry.subagent  # kept exact, but for secrets
        text = redact(mask(entry.text, self._secrets)) if is_ours else self.masked(entry.text)
        entry = replace(entry, text=text, title=self.masked(entry.title))
        try:
            return self._writer.append(entry) if self._writer else None
        except OSError as error:
            self._give_up(error)
            return None

    def _give_up(self, error: OSError) -> None:
        self._close()
        self._recorder.warn(f"A transcript is cut short, as it could not be written: {error.strerror}.")

    def _close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            with suppress(OSError):
                writer.close()
