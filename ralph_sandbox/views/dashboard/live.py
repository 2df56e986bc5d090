"""The dashboard's main screen: one run, as it happens."""

import asyncio
import time
from collections import deque
from itertools import islice
from typing import ClassVar

from rich.padding import Padding
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical
from textual.events import Resize
from textual.screen import Screen
from textual.widgets import Footer, RichLog, Static

from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.events import Request
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.views.account import Account, account_of
from ralph_sandbox.views.actions import Resume, offered, resume_settings
from ralph_sandbox.views.dashboard import panels
from ralph_sandbox.views.dashboard.dialogs import ChoiceDialog, NoteDialog
from ralph_sandbox.views.dashboard.history import DiffScreen, IterationsScreen
from ralph_sandbox.views.dashboard.transcript import TextScreen, TranscriptScreen
from ralph_sandbox.views.following import Follower
from ralph_sandbox.views.lanes import describe_any
from ralph_sandbox.views.overview import status_block
from ralph_sandbox.views.words import Words

POLL_SECONDS = 0.25
EVENTS_AT_ONCE = 1000  # a long journal is read in slices, so that keys are handled in between
WORDS_KEPT = 300
HOSTS_SHOWN = 4
_TOP, _SIDE = ("headline", "status", "verdict", "gauges"), ("lanes", "tasks", "checks", "network")
_RESUME_OPTIONS = {"y": ("Yes, in the background", True)}
_CANCEL_OPTIONS: dict[str, tuple[str, Request]] = {
    "a": ("After this iteration", "cancel"),
    "n": ("Now", "cancel_now"),
}


class ActivityLog(RichLog):
    """The log of events. It follows the end unless scrolled away, and rewraps when its width changes."""

    BORDER_TITLE = "Activity"

    def __init__(self) -> None:
        super().__init__(id="activity", wrap=True, min_width=1, max_lines=10 * WORDS_KEPT)
        self._kept: deque[Words] = deque(maxlen=WORDS_KEPT)
        self._width = 0

    def add(self, new: deque[Words]) -> None:
        self._kept += new
        if new and self._width:  # scrolling to the end cancels a scroll key that is under way
            self._write(new, follow=self.is_vertical_scroll_end)

    def on_resize(self, event: Resize) -> None:
        self.call_after_refresh(self._wrap)

    def _wrap(self) -> None:
        if self._width != self.scrollable_content_region.width:
            self._width = self.scrollable_content_region.width
            self.clear()
            self._write(self._kept, follow=True)

    def _write(self, new: deque[Words], follow: bool) -> None:
        for words in new:
            # The agent's words are always indented, so they cannot pass for a heading.
            text = Padding(panels.styled(words), (0, 0, 0, 0 if words.tone == "heading" else 2))
            self.write(text, width=self._width, scroll_end=False)
        if follow:
            self.scroll_end(animate=False, immediate=True, x_axis=False)


class RunScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        ("p", "pause", "Pause"),
        ("r", "resume", "Resume"),
        ("c", "cancel", "Cancel"),
        ("s", "steer", "Steer"),
        ("a", "status", "Status"),
        ("d", "diff", "Diff"),
        ("t", "transcript", "Transcript"),
        ("i", "iterations", "Iter."),
        ("l", "app.runs", "Runs"),
    ]

    def __init__(self, follower: Follower, resume: Resume) -> None:
        super().__init__()
        self._follower, self._resume = follower, resume
        self._offered: set[str] = set()
        self._account: Account | None = None
        self._drawn: tuple[object, ...] = ()
        # Kept here, not queried by id: a worker may run once more while its screen is being removed.
        self._panels = {name: Static(id=name) for name in (*_TOP, *_SIDE)}
        self._activity = ActivityLog()

    def compose(self) -> ComposeResult:
        yield from (self._panels[name] for name in _TOP)
        with Horizontal():
            yield self._activity
            yield Vertical(*(self._panels[name] for name in _SIDE), id="side")
        yield Footer(compact=True)

    @work
    async def on_mount(self) -> None:
        self._panels["headline"].update(Text("Reading the journal...", "dim"))
        for name in _SIDE:
            self._panels[name].border_title = name.capitalize()
        while True:
            try:
                self._activity.add(await self._read())
            except RalphError as error:
                self._panels["status"].update(panels.styled(Words(str(error), "bad")))
                self._drawn = ()
            else:
                await self._draw()
            await asyncio.sleep(POLL_SECONDS)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in self._offered or action not in ("pause", "resume", "cancel", "diff", "iterations")

    def action_pause(self) -> None:
        self._request("pause")

    @work
    async def action_resume(self) -> None:
        settings = resume_settings(self._follower.state)
        raised = "".join(f"\nIt raises {name} to {value}." for name, value in settings.items())
        if self._follower.run.is_live():
            self._request("continue")
        elif await self.app.push_screen_wait(ChoiceDialog(f"Resume this run?{raised}", _RESUME_OPTIONS)):
            self.notify("Resuming...")
            try:
                await asyncio.to_thread(self._resume, self._follower.run.id, settings)
            except Exception as error:  # Textual would print it with its local variables, the key among them
                self._show_error(str(error) or type(error).__name__)

    @work
    async def action_cancel(self) -> None:
        dialog = ChoiceDialog("Cancel this run? Its work is kept.", _CANCEL_OPTIONS)
        if request := await self.app.push_screen_wait(dialog):
            self._request(request)

    @work
    async def action_steer(self) -> None:
        if (note := await self.app.push_screen_wait(NoteDialog())) and self._request("steer", note):
            when = "" if self._follower.live else ", once the run is resumed"
            self.notify(f"The next iteration gets the note{when}.")

    def action_diff(self) -> None:
        iterations = self._follower.state.iterations
        latest = next((iteration for iteration in reversed(iterations) if iteration.commit), iterations[-1])
        self.app.push_screen(DiffScreen(self._follower, latest.number))

    def action_status(self) -> None:
        if self._account:
            title, *rows = (
                safe_text(words.text) for words in status_block(self._follower.state, self._account)
            )
            self.app.push_screen(TextScreen("The run's status", "\n".join([title, "", *rows])))

    def action_transcript(self) -> None:
        self.app.push_screen(TranscriptScreen(self._follower, len(self._follower.state.iterations)))

    def action_iterations(self) -> None:
        self.app.push_screen(IterationsScreen(self._follower))

    def _request(self, request: Request, note: str = "") -> bool:
        if request != "steer" and not self._follower.run.is_live():
            return False  # it has just ended, and the request would be waiting for its next controller
        try:
            self._follower.run.request(request, note)
        except RalphError as error:
            self._show_error(str(error))
            return False
        return True

    def _show_error(self, text: str) -> None:
        self.notify(safe_text(text), severity="error", markup=False, timeout=15)

    async def _read(self) -> deque[Words]:
        follower = self._follower
        new: deque[Words] = deque(maxlen=WORDS_KEPT)
        while True:
            before = follower.events
            for event in islice(follower.advance(), EVENTS_AT_ONCE):
                new += describe_any(event, follower.state)
            if follower.events - before < EVENTS_AT_ONCE:
                return new
            await asyncio.sleep(0.001)

    async def _draw(self) -> None:
        state, live, now = self._follower.state, self._follower.live, time.time()
        height = self._panels["tasks"].content_size.height
        waiting = self._follower.run.waiting()
        moment = (self._follower.events, waiting, live and int(now), self.size, height)
        if moment == self._drawn:
            return
        self._drawn = moment
        # In a thread, since the findings of a new commit come from git.
        account = self._account = await asyncio.to_thread(account_of, state, live, now, waiting)
        self._panels["headline"].update(panels.headline(state, account))
        self._panels["status"].update(panels.status(account))
        self._panels["verdict"].update(panels.verdict(account))
        self._panels["gauges"].update(panels.gauge_row(state, account, self.size.width))
        self._panels["tasks"].update(panels.tasks(state, live, height))
        self._panels["lanes"].display = bool(state.lanes.open)
        self._panels["lanes"].update(panels.lanes(state, live, max(self.size.height // 6, 3)))
        self._panels["checks"].update(panels.checks(state))
        self._panels["network"].update(panels.network(state, HOSTS_SHOWN))
        if counts := state.task_counts:
            self._panels["tasks"].border_title = f"Tasks: {counts[0]} of {counts[1]} done"
        self._update_bindings(account)

    def _update_bindings(self, account: Account) -> None:
        state = self._follower.state
        keys = {"resume" if action == "continue" else action for action in offered(state, account.summary)}
        wanted = {*keys, *(("diff", "iterations") if state.iterations else ())}
        if wanted != self._offered:
            self._offered = wanted
            self.refresh_bindings()
