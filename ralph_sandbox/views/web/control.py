"""Carries out what the forms of `watch --web --control` ask for."""

import time
from collections.abc import Callable, Mapping

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.next_steps import TYPED
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import summarise
from ralph_sandbox.core.units import parse_cost, parse_count, parse_duration
from ralph_sandbox.findings.showing import safe_text
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.actions import Action, Resume, offered, resume_settings
from ralph_sandbox.views.spend import enforced

_PARSERS: dict[str, Callable[[str], float]] = {
    "max_iterations": parse_count,
    "max_cost": parse_cost,
    "max_tokens": parse_count,
    "max_time": parse_duration,
}
# Each request to the controller, the action that must be on offer for it, and the reply.
_REQUESTS: dict[ev.Request, tuple[Action, str]] = {
    "pause": ("pause", "The run pauses after this iteration."),
    "continue": ("continue", "The run goes on."),
    "cancel": ("cancel", "The run ends after this iteration."),
    "cancel_now": ("cancel", "The run is ending. Its work is being saved."),
}
_STALE = "That does not apply to the run as it stands now."


def perform(run: RunDir, form: Mapping[str, str], resume: Resume) -> str:
    """Does what the form's `action` says, and returns a sentence for the user."""
    action, note = form.get("action"), form.get("note", "")
    if action in ("steer", "keep"):
        run.steer(note, keep=action == "keep")
        when = "" if run.is_live() else ", once the run is resumed"
        return f"{'Every later' if action == 'keep' else 'The next'} iteration gets the note{when}."
    if action == "drop":
        return _drop(run, note)
    waiting = run.waiting()
    state, live = run.state_and_liveness()
    possible = offered(state, summarise(state, live, time.time(), waiting))
    for request, (needed, reply) in _REQUESTS.items():
        if action == request and needed in possible:
            run.request(request)
            return reply
    if action == "raise" and "raise" in possible:
        return _raise(run, state, form)
    if action == "resume" and "resume" in possible:
        changed = {name: form[name] for name in _raised(state, form)}
        if same := [name for name in resume_settings(state) if name in form and name not in changed]:
            raise UsageError(f"The run would stop again at once: {same[0]} is used up.", "Raise it first.")
        resume(run.id, resume_settings(state) | changed)
        return "The run goes on."
    raise UsageError(_STALE)


def present_limits(state: State) -> dict[str, str]:
    """Each limit that can be raised, as it is typed."""
    limits = enforced(state.terms)
    return {name: write(value) for name, write in TYPED.items() if (value := getattr(limits, name))}


def _drop(run: RunDir, shown: str) -> str:
    # The page has the note as it is shown, and a browser may have changed its line ends.
    notes = [note for note in run.notes() if safe_text(note.text).split() == shown.split()]
    if not notes:
        raise UsageError(_STALE)
    run.send(ev.NoteDropped(notes[0].text))
    return "The note is dropped."


def _raise(run: RunDir, state: State, form: Mapping[str, str]) -> str:
    raised = _raised(state, form)
    if not raised:
        raise UsageError("No limit was changed.", "Type a higher value first.")
    run.send(ev.LimitsRaised(raised))
    return "The new limits apply from now on."


def _raised(state: State, form: Mapping[str, str]) -> dict[str, float]:
    """The limits that the form changes. Raises unless each is higher, and within the machine's ceiling."""
    raised = {}
    for name, present in present_limits(state).items():
        try:
            value = _PARSERS[name](form.get(name, present))
        except ValueError as error:
            raise UsageError(f"{name}: {error}.") from None
        if value == _PARSERS[name](present):
            continue
        if value < getattr(state.terms.limits, name):
            raise UsageError(
                f"{name} is {present}, and can only be raised here.", "To stop sooner, cancel the run."
            )
        if value > state.terms.ceilings.get(name, value):
            raise UsageError(
                f"The machine-wide policy does not allow that much {name}.",
                "See `ralph-sandbox policy show`.",
            )
        raised[name] = value
    return raised
