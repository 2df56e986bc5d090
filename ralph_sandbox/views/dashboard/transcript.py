"""The screens that list an iteration's steps and checks, and that show one of them in full."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Static, TextArea

from ralph_sandbox.core.events import CommandResult, Stage
from ralph_sandbox.core.text import both_ends
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.store.transcripts import read_transcript
from ralph_sandbox.views.check_results import STAGES, commands_of
from ralph_sandbox.views.dashboard import panels
from ralph_sandbox.views.following import Follower
from ralph_sandbox.views.steps import NO_TRANSCRIPT, Step, output_of, steps
from ralph_sandbox.views.wording import checkpoint_name
from ralph_sandbox.views.words import Words

SHOWN_CHARACTERS = 400_000  # of one text; `logs --full` has no such limit
TITLE_WIDTH = 200


@dataclass(frozen=True)
class _Row:
    title: str
    read: Callable[[], str]
    status: Words | None = None


class TextScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back", priority=True)]

    def __init__(self, title: str, text: str) -> None:
        super().__init__()
        self._title, self._text = title, text

    def compose(self) -> ComposeResult:
        yield Static(Text(self._title, "bold", no_wrap=True, overflow="ellipsis"), classes="title")
        yield TextArea(
            self._text, read_only=True, show_cursor=False, highlight_cursor_line=False, compact=True
        )
        yield Footer()


class TranscriptScreen(Screen[None]):
    """Number 0 stands for the set-up and the checks before any work."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("left", "step(-1)", "Earlier", priority=True),
        Binding("right", "step(1)", "Later", priority=True),
    ]

    def __init__(self, follower: Follower, number: int) -> None:
        super().__init__()
        self._follower, self._number = follower, number
        self._rows: list[_Row] = []
        self._title = Static(classes="title")
        self._table: DataTable[Text] = DataTable(cursor_type="row", show_header=False)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._table, Footer())

    def on_mount(self) -> None:
        self._table.add_columns("Status", "Step")
        self._show()

    def action_step(self, step: int) -> None:
        if 0 <= self._number + step <= len(self._follower.state.iterations):
            self._number += step
            self._show()

    @work(exclusive=True, group="open")
    async def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        row = self._rows[event.cursor_row]
        self.app.push_screen(TextScreen(row.title, await asyncio.to_thread(row.read)))

    @work(exclusive=True)
    async def _show(self) -> None:
        self._rows = await asyncio.to_thread(list, self._read_rows())
        undone = self._number and self._follower.state.iterations[self._number - 1].undone
        name = checkpoint_name(self._number) + (" (undone)" if undone else "")
        self._title.update(Text(f"Transcript of {name}: enter opens a step", "bold"))
        self._table.clear()
        self._table.add_rows((panels.styled(row.status or Words("")), Text(row.title)) for row in self._rows)

    def _read_rows(self) -> Iterator[_Row]:
        state, folder = self._follower.state, self._follower.run.transcripts
        iteration = state.iterations[self._number - 1] if self._number else None
        if iteration and not iteration.transcripts:
            yield _Row(NO_TRANSCRIPT, lambda: NO_TRANSCRIPT)
        for name in iteration.transcripts if iteration else ():
            yield from map(_step_row, steps(read_transcript(folder, name)))
        early = [check for stage, check in state.checks.items() if stage in ("setup", "baseline")]
        for check in list(iteration.checks.values()) if iteration else early:
            for result in commands_of(check):
                yield self._check_row(
                    check.stage, result, Words("passed", "good") if result.ok else Words("failed", "bad")
                )
        for review in iteration.reviews if iteration else ():
            for step in steps(read_transcript(folder, review.start.transcript)):
                row = _step_row(step)
                yield replace(row, title=f"[reviewer] {row.title}")
        if (running := state.checking) and self._number == state.standing:
            result = CommandResult(running.command, False, transcript=running.transcript)
            yield self._check_row(running.stage, result, Words("running", "heading"))

    def _check_row(self, stage: Stage, result: CommandResult, status: Words) -> _Row:
        def read() -> str:
            if not result.transcript:
                return NO_TRANSCRIPT
            entries = read_transcript(self._follower.run.transcripts, result.transcript)
            return output_of(entries, SHOWN_CHARACTERS) or "It printed nothing."

        return _Row(safe_line(f"{STAGES[stage]}: {result.command}", TITLE_WIDTH), read, status)


def _step_row(step: Step) -> _Row:
    title = (
        f"> {step.title}"
        if step.kind == "tool"
        else f"{step.title}: {step.text.lstrip()[: 10 * TITLE_WIDTH]}"
    )
    text = step.text if step.result is None else f"{step.text}\n\n--- Result ---\n{step.result}"
    lead = "  [subagent] " if step.subagent else ""
    return _Row(lead + safe_line(title, TITLE_WIDTH), partial(both_ends, text, SHOWN_CHARACTERS), step.status)
