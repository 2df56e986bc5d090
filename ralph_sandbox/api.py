"""The public Python API: start a run, follow its events, get its summary.

This module is the only public one. Each run has a controller process of its own, so it outlives the program
that started it. `start` and `resume` import what they need, which takes ten times as long as this module.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError, RalphError, UsageError
from ralph_sandbox.core.events import NoteDropped
from ralph_sandbox.core.summary import Summary
from ralph_sandbox.store import codec
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.account import read_account

__all__ = [
    "Event", "InfrastructureError", "RalphError", "Run", "Summary", "UsageError",
    "open_run", "resume", "start",
]  # fmt: skip


@dataclass(frozen=True)
class Event:
    """One line of a run's journal. core/events.py describes the types and their data."""

    type: str
    at: float  # seconds since the epoch
    data: dict[str, Any]


class Run:
    """A handle on a stored run, live or not. Get one from `start`, `resume` or `open_run`."""

    def __init__(self, directory: RunDir) -> None:
        self._directory = directory

    @property
    def id(self) -> str:
        return self._directory.id

    def events(self, follow: bool = True) -> Iterator[Event]:
        """Every event from the first on. With `follow`, it goes on until the run has no controller."""
        run = self._directory
        for event in run.follow() if follow else Reader(run.journal).read():
            data = codec.to_json(event)
            del data["v"]
            yield Event(data.pop("type"), data.pop("at"), data)

    def summary(self) -> Summary:
        """The run as it stands now."""
        return read_account(self._directory)[1].summary

    def wait(self) -> Summary:
        """The summary, once the run has no controller."""
        self._directory.wait()
        return self.summary()

    def steer(self, note: str, keep: bool = False) -> None:
        """Leaves a note for the next iteration, or with `keep` for every later one."""
        self._directory.steer(note, keep)

    def drop_note(self, note: str) -> None:
        """Withdraws the note with this text. `summary().notes` lists them."""
        self._directory.send(NoteDropped(note))

    def cancel(self, now: bool = False) -> None:
        """Asks the run to end, after its current iteration or `now`. It does not wait."""
        self._directory.request("cancel_now" if now else "cancel")


def start(
    task: str | os.PathLike[str] | None = None, *, repo: str | os.PathLike[str] = ".", **settings: object
) -> Run:
    """Like `ralph-sandbox run --detach`. `settings` are named as in ralph.toml: `max_cost=5`, `verify=[...]`.

    It raises `UsageError` for bad input, with nothing started. It builds the images if they are missing.
    `task` is text, a file's path or an issue's URL. The credential comes from the environment.
    """
    from ralph_sandbox.config.sources import Keywords
    from ralph_sandbox.launch import background, build_spec, prepare

    spec = build_spec.run_spec(Path(repo), _text(task), Keywords(settings))
    prepared = prepare.prepare(spec, _silent, _silent)
    background.detach(prepared)
    return Run(prepared.run)


def resume(
    run_id: str, *, prompt: str | os.PathLike[str] | None = None, refresh: bool = False, **settings: object
) -> Run:
    """Like `ralph-sandbox resume --detach`, for a run that has no controller and is no `spec` or `plan`.

    The run keeps its `from_`, `in_place`, `branch`, `author` and `engine`, and without `refresh` its `tasks`.
    A new value for one of them only gets a warning in the journal.
    """
    from ralph_sandbox.config.sources import Keywords
    from ralph_sandbox.launch import background, prepare_resume, resuming

    run = Store().find(run_id, Path.cwd())
    request = resuming.ResumeRequest(Keywords(settings), _text(prompt), refresh=refresh, place=Path.cwd())
    background.detach(prepare_resume.prepare_resume(run, request, _silent, _silent))
    return Run(run)


def open_run(run_id: str | None = None, *, repo: str | os.PathLike[str] = ".") -> Run:
    """The run with this id, or else the repo's latest."""
    return Run(Store().find(run_id, Path(repo)))


def _text(task: str | os.PathLike[str] | None) -> str | None:
    return None if task is None else os.fspath(task)


def _silent(text: str) -> None:
    """Takes the place of both `progress` and `ask`: a library prints nothing, and gets no answer."""
