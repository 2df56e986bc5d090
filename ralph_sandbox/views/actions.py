"""What the dashboard and the page let a user do to a run, as it stands."""

from typing import Literal, Protocol

from ralph_sandbox.core.next_steps import needed_raises
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import Summary

Action = Literal["pause", "continue", "resume", "cancel", "raise"]


class Resume(Protocol):
    """Starts a controller in the background for a run that has none, with these settings changed."""

    def __call__(self, run_id: str, settings: dict[str, str]) -> object: ...


def offered(state: State, summary: Summary) -> set[Action]:
    going = summary.status in ("running", "waiting", "paused")
    held = state.paused or state.request == "pause"
    possible: dict[Action, bool] = {
        "pause": going and not held and state.request is None,
        "continue": going and held,
        # `spec` and `plan` ask questions and write into the working tree, so not in the background.
        "resume": not going and summary.resume_step is not None and state.terms.mode == "build",
        "cancel": going,
        "raise": going,
    }
    return {action for action, allowed in possible.items() if allowed}


def resume_settings(state: State) -> dict[str, str]:
    """The limits that a resume must raise to get any further."""
    return needed_raises(state) or {}
