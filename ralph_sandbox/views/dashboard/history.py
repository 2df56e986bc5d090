"""The screens that list the runs and a run's iterations, and that show one iteration's diff."""

import asyncio
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Static

from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.findings.changes import span
from ralph_sandbox.findings.patches import read_patch
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.dashboard import panels
from ralph_sandbox.views.dashboard.transcript import TranscriptScreen
from ralph_sandbox.views.following import Follower
from ralph_sandbox.views.marks import iteration_mark, run_mark
from ralph_sandbox.views.spend import cost_cell
from ralph_sandbox.views.words import Words

DIFF_LINES = 1000
MAX_RUNS = 100
_BACK = Binding("escape", "dismiss", "Back")


def _table(*columns: str) -> DataTable[Text]:
    table: DataTable[Text] = DataTable(cursor_type="row")
    table.add_columns(*columns)
    return table


class RunListScreen(Screen[RunDir]):
    """Lists the runs of all repos, newest first. Journals are read in a thread, so keys keep working."""

    BINDINGS: ClassVar[list[BindingType]] = [_BACK]

    def __init__(self, store: Store) -> None:
        super().__init__()
        self._store = store
        self._runs: list[RunDir] = []
        self._table = _table("Run", "State", "Iter.", "Cost", "Repo", "Task")

    def compose(self) -> ComposeResult:
        yield Static(Text("Runs: enter opens one", "bold"), classes="title")
        yield self._table
        yield Footer()

    @work
    async def on_mount(self) -> None:
        for run in (await asyncio.to_thread(self._store.runs))[::-1][:MAX_RUNS]:
            row = await asyncio.to_thread(_run_row, run)
            self._runs.append(run)
            self._table.add_row(Text(run.id), *row)

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        self.dismiss(self._runs[event.cursor_row])


def _run_row(run: RunDir) -> list[Text]:
    try:
        state, live = run.state_and_liveness()
    except (RalphError, OSError):
        return [Text("Unreadable", "red"), Text(), Text(), Text(), Text()]
    figures = (str(summarise(state, live, state.updated_at).iterations), cost_cell(state, state.spend))
    return [
        panels.styled(run_mark(state, live)),
        *(Text(figure, justify="right") for figure in figures),
        Text(safe_line(Path(state.repo).name, 12), "dim"),
        Text(safe_line(state.terms.title, 80)),
    ]


class IterationsScreen(Screen[None]):
    """Lists a run's iterations, newest first, as of when the screen was opened."""

    BINDINGS: ClassVar[list[BindingType]] = [_BACK]

    def __init__(self, follower: Follower) -> None:
        super().__init__()
        self._follower = follower
        self._iterations = follower.state.iterations[::-1]

    def compose(self) -> ComposeResult:
        state, live = self._follower.state, self._follower.live
        table = _table(
            "No.", "Result", "Cost", "Context", "Files", *["Tests"] * bool(state.terms.junit), "About"
        )
        table.add_rows(panels.iteration_row(state, iteration, live) for iteration in self._iterations)
        yield Static(Text("Iterations: enter opens one", "bold"), classes="title")
        yield table
        yield Footer()

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        self.app.push_screen(DiffScreen(self._follower, self._iterations[event.cursor_row].number))


class DiffScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        _BACK,
        Binding("left", "step(-1)", "Earlier", priority=True),
        Binding("right", "step(1)", "Later", priority=True),
        ("t", "transcript", "Transcript"),
    ]

    def __init__(self, follower: Follower, number: int) -> None:
        super().__init__()
        self._follower, self._number = follower, number
        self._title, self._text = Static(classes="title"), Static(id="diff")
        self._scroller = VerticalScroll(self._text)

    def compose(self) -> ComposeResult:
        yield from (self._title, self._scroller, Footer())

    def on_mount(self) -> None:
        self._show()

    def action_step(self, step: int) -> None:
        if 1 <= self._number + step <= len(self._follower.state.iterations):
            self._number += step
            self._show()

    def action_transcript(self) -> None:
        self.app.push_screen(TranscriptScreen(self._follower, self._number))

    @work(exclusive=True)
    async def _show(self) -> None:
        state = self._follower.state
        iteration = state.iterations[self._number - 1]
        title = Text(f"Iteration {self._number} of {len(state.iterations)}  ", "bold")
        mark = panels.styled(iteration_mark(iteration, self._follower.live))
        lines = [
            *panels.iteration_details(state, iteration),
            *await asyncio.to_thread(_diff, state, self._number),
        ]
        self._title.update(title + mark)
        self._text.update(Text("\n").join(lines))
        self._scroller.scroll_home(animate=False)


def _diff(state: State, number: int) -> list[Text]:
    try:
        patch = read_patch(span(state, number), DIFF_LINES)
    except RalphError as error:
        return [panels.styled(Words(str(error), "warning"))]
    return list(panels.diff(patch, f"ralph-sandbox diff {state.run_id} --iteration {number}"))
