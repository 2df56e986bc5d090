"""One run's directory: its files, its controller's lock, and the inbox of requests to that controller.

Beside the files that `RunDir` names, it holds:

- `lanes/`: a directory like this one for each lane, with its own journal. Its transcripts are with the run's.
- `scratch/`: the controller's working files.
- `reserve`: space that the controller frees on a full disk, to record why the run ended.
- `controller.err`: the errors of a detached controller.
"""

import fcntl
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.fold import fold
from ralph_sandbox.core.notes import Note, open_notes
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary, summarise
from ralph_sandbox.store import codec
from ralph_sandbox.store.files import write_json
from ralph_sandbox.store.journal import Reader

POLL_SECONDS = 0.1
# `is_live` holds the lock for an instant, so a controller tries for longer than that.
_LOCK_TRIES = 10


@dataclass(frozen=True)
class RunDir:
    path: Path

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def users_id(self) -> str:
        """The id that commands take. A lane's is its parent's."""
        return self._home.name

    @property
    def label(self) -> str:
        """What sets the names of its transcripts apart from those of others in the same folder."""
        return ""

    @property
    def _home(self) -> Path:
        """The directory with its transcripts, artifacts and test results."""
        return self.path

    def child(self, kind: Literal["lane", "check"], number: int) -> "ChildDir":
        return ChildDir(self.path / "lanes" / f"{self.id}-{kind}-{number}")

    def children(self) -> list["ChildDir"]:
        return [ChildDir(path) for path in sorted((self.path / "lanes").glob("*"))]

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    @property
    def spec_file(self) -> Path:
        """The frozen task, settings and policy, with a hash of each file that they came from."""
        return self.path / "order.json"

    @property
    def log(self) -> Path:
        return self.path / "log.jsonl"

    @property
    def report(self) -> Path:
        """It is written whenever the run ends, and removed by a resume."""
        return self.path / "report.html"

    @property
    def transcripts(self) -> Path:
        return self._home / "transcripts"

    @property
    def artifacts(self) -> Path:
        return self._home / "artifacts"

    @property
    def holdout(self) -> Path:
        """The holdout's files, as they were when they were given."""
        return self.path / "holdout.tar"

    def tests_file(self, name: str) -> Path:
        """The result of each test in one stage of checks."""
        return self._home / "tests" / f"{name}.json.gz"

    def matches(self, name: str) -> bool:
        """Whether `name` is the run's branch, its id, or the start or end of its id."""
        wanted = name.removeprefix("ralph/")
        return bool(wanted) and (self.id.startswith(wanted) or self.id.endswith(wanted))

    def has_named_branch(self, name: str) -> bool:
        """Whether the user gave the run's branch this name."""
        start = self.started()
        return bool(name and start and start.terms.branch.replace("{id}", self.id) == name)

    def state(self) -> State:
        try:
            return fold(Reader(self.journal).read())
        except ValueError as error:
            cause = f"The journal {self.journal} cannot be read: {error}."
            raise RalphError(cause, "Remove its directory. The run's branch is intact.") from error

    def state_and_liveness(self) -> tuple[State, bool]:
        """The state, and whether the run has a controller."""
        live = self.is_live()  # first: a run that ends meanwhile must not look interrupted
        return self.state(), live

    def summary(self) -> Summary:
        """What the journal says. For the user, `views.account` completes it."""
        waiting = self.waiting()
        return summarise(*self.state_and_liveness(), time.time(), waiting)

    def started(self) -> ev.Started | None:
        """The `Started` event, or None if it cannot be read. Quick, as the rest of the journal is skipped."""
        try:
            first = next(Reader(self.journal).read(), None)
        except RalphError:
            return None
        return first if isinstance(first, ev.Started) else None

    def moved_to(self) -> str | None:
        """The repository's new path, if it has moved. A file of its own saves reading the whole journal."""
        try:
            return str(json.loads((self.path / "moved.json").read_bytes()))
        except (OSError, ValueError):
            return None

    def record_move(self, repo: Path) -> None:
        write_json(self.path / "moved.json", str(repo))

    def follow(self) -> Iterator[ev.Event]:
        """Yields every event from the first, and waits for new ones until the run has no controller."""
        reader = Reader(self.journal)
        while self.is_live():
            yield from reader.read()
            time.sleep(POLL_SECONDS)
        yield from reader.read()

    def wait(self, timeout: float = math.inf) -> bool:
        """Waits until the run has no controller. False if it still has one after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while self.is_live():
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)
        return True

    def lock(self) -> BinaryIO:
        """Makes the caller the run's one controller, until the file is closed or its process dies."""
        file = (self.path / "lock").open("ab")
        for _ in range(_LOCK_TRIES):
            if _try_lock(file, fcntl.LOCK_EX):
                return file
            time.sleep(POLL_SECONDS / 2)
        file.close()
        raise UsageError(
            f"Run {self.id} already has a controller.",
            f"Follow it with `ralph-sandbox logs -f {self.id}`, or stop it with `ralph-sandbox cancel`.",
        )

    def is_live(self) -> bool:
        try:
            with (self.path / "lock").open("rb") as file:
                return not _try_lock(file, fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def request(self, request: ev.Request, note: str = "") -> None:
        """Leaves a request for the controller, which alone writes the journal."""
        if request == "steer":
            _require_text(note)
        write_json(self._next_in_inbox("json"), {"request": request, "note": note})

    def send(self, change: ev.NoteKept | ev.NoteDropped | ev.LimitsRaised) -> None:
        """As `request`. A controller of the first release, which would not know these, does not see them."""
        write_json(self._next_in_inbox("event"), codec.to_json(change))

    def steer(self, note: str, keep: bool = False) -> None:
        """Leaves a note for the next iteration, or with `keep` for every later one."""
        if keep:
            _require_text(note)
            self.send(ev.NoteKept(note))
        else:
            self.request("steer", note)

    def notes(self) -> list[Note]:
        waiting = self.waiting()  # first: a note leaves the inbox only once it is in the journal
        return open_notes(self.state(), waiting)

    def waiting(self) -> list[ev.Event]:
        """What is in the inbox, and not yet in the journal."""
        return [event for _, event in self._inbox()]

    def has_request(self, wanted: ev.Request) -> bool:
        """Whether a request of this kind is waiting in the inbox."""
        return any(isinstance(event, ev.Requested) and event.request == wanted for event in self.waiting())

    def has_notes(self) -> bool:
        """Whether a note from `steer` has not reached an iteration yet."""
        return any(note.unheard for note in self.notes())

    def drop_stale_requests(self) -> None:
        """Deletes the requests that were meant for the previous controller. Those about notes stay."""
        for path, event in self._inbox():
            if isinstance(event, ev.LimitsRaised) or (
                isinstance(event, ev.Requested) and event.request != "steer"
            ):
                path.unlink()

    def take_requests(self) -> Iterator[ev.Event]:
        """Yields the waiting requests. Each is deleted only when the caller asks for the next."""
        for path, event in self._inbox():
            yield event
            path.unlink()

    def _next_in_inbox(self, suffix: str) -> Path:
        return self.path / "inbox" / f"{time.time_ns()}-{os.getpid()}.{suffix}"

    def _inbox(self) -> Iterator[tuple[Path, ev.Event]]:
        for path in sorted((self.path / "inbox").glob("*")):
            with suppress(FileNotFoundError):  # the controller has just taken it
                if path.suffix == ".json":
                    yield path, ev.Requested(**json.loads(path.read_bytes()))
                elif path.suffix == ".event" and (event := codec.decode(path.read_bytes())):
                    yield path, event


class ChildDir(RunDir):
    """The directory of a lane, or of a check of the merge queue, inside its parent's."""

    @property
    def label(self) -> str:
        return "".join(self.id.split("-")[-2:]) + "-"

    @property
    def is_lane(self) -> bool:
        return self.label.startswith("lane")

    @property
    def _home(self) -> Path:
        return self.path.parent.parent


def _require_text(note: str) -> None:
    if not note.strip():
        raise UsageError("The note is empty.", "Say what the next iteration should know.")


def _try_lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
