"""The dashboard application. It only reads journals and sends requests, so quitting it stops no run.

Its screens must fit a terminal of 80x24.
"""

from typing import ClassVar

from textual import work
from textual.app import App
from textual.binding import Binding, BindingType

from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store
from ralph_sandbox.views.actions import Resume
from ralph_sandbox.views.dashboard.history import RunListScreen
from ralph_sandbox.views.dashboard.live import RunScreen
from ralph_sandbox.views.following import Follower


class Dashboard(App[None]):
    TITLE = "ralph-sandbox watch"
    CSS_PATH = "dashboard.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [("q", "quit", "Quit"), Binding("ctrl+c", "quit", show=False)]

    def __init__(self, store: Store, run: RunDir, resume: Resume) -> None:
        # The terminal's own palette suits a light or a dark background, 16 colours, and NO_COLOR.
        super().__init__(ansi_color=True)
        self._store, self._resume = store, resume
        self._first = Follower(run)
        self.theme = "ansi-dark"
        self.animation_level = "none"

    def on_mount(self) -> None:
        self.push_screen(RunScreen(self._first, self._resume))

    @work
    async def action_runs(self) -> None:
        if run := await self.push_screen_wait(RunListScreen(self._store)):
            try:
                await self.switch_screen(RunScreen(Follower(run), self._resume))
            except RalphError as error:
                self.notify(safe_text(str(error)), severity="error", markup=False)
