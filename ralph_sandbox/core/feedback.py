"""Writes the notes that follow the prompt in the next iteration. With no notes, the prompt is sent alone.

They come after the prompt so that every iteration begins with the same text, and the prompt cache holds.
"""

from collections.abc import Iterator

from ralph_sandbox.core.events import Checked, SuiteResult
from ralph_sandbox.core.evidence import findings_text
from ralph_sandbox.core.notes import open_notes
from ralph_sandbox.core.state import State
from ralph_sandbox.core.suite import suite_lists
from ralph_sandbox.core.tallies import IterationRecord
from ralph_sandbox.core.text import join_first

HEADING = "\n\n---\n\n# Notes from the loop\n\n"
# Fixed text. The agent's code runs beside the hidden checks, so it could make them print their own files.
HOLDOUT_FAILED = (
    "Your checks pass, but the user's hidden checks failed. You cannot see them, or what they printed. Read "
    "the task again, and look for what it asks that the visible checks do not cover."
)
_IN_LANE = (
    "Other agents are working on other tasks in {path} at the same time, and your work is merged with "
    "theirs. So change only what your task needs, only append to progress notes, and in the list only mark "
    "your task done, without rewording or removing it."
)


def feedback(state: State) -> str:
    parts = [
        *(f"The user adds: {note.text}" for note in open_notes(state)),
        *_about_tasks(state),
        *_about_refusals(state),
        *(_about_iteration(state, state.last) if state.last and not state.last.undone else ()),
        *_about_checks(state),
    ]
    stalls, max_stalls = state.streaks.stalls, state.terms.limits.max_stalls
    if max_stalls and stalls and stalls >= max_stalls - 1:
        parts.append(
            "Recent iterations changed nothing new, and one more like them ends the run. Try another way, "
            "or say that you are blocked, and why."
        )
    return HEADING + "\n\n".join(parts) + "\n" if parts else ""


def for_agent(path: str, folder: str) -> str:
    """Spell a path from the repo's root so that an agent who works in `folder` cannot mistake it."""
    return f"/workspace/{path}" if folder else path


def _list_path(state: State) -> str:
    return for_agent(state.terms.tasks_path or "", state.terms.folder)


def _about_tasks(state: State) -> Iterator[str]:
    listing, path = state.listing, _list_path(state)
    if listing.error:
        yield f"The task list is broken and cannot be read. Repair it first: {listing.error}"
    elif (task := state.task(listing.next)) and (counts := state.task_counts):
        lead = f"{counts[0]} of {counts[1]} tasks in {path} are done."
        if state.terms.in_lane:
            lead = _IN_LANE.format(path=path)
        elif state.terms.only_tasks:
            lead = f"This run is for some of the tasks in {path} only. Leave the others, and remove none."
        yield f"{lead} Your task in this iteration: {task.title}\n{listing.detail}".strip()
    if listing.uncounted and not listing.error:
        yield (
            f"{path} also has work that the loop does not count, under: {listing.uncounted}\n"
            "So ticking its boxes does not end the run. With no task named above, do the most important of "
            "that work. When all of it is done, tick the remaining boxes and give the completion promise."
        )
    if state.streaks.parked:
        titles = "; ".join(state.task_title(key) for key in state.streaks.parked)
        yield f"These tasks are parked. Leave them open: {titles}"


def _about_refusals(state: State) -> Iterator[str]:
    """Why tasks were reopened, and what the reviewer holds against the last claim."""
    reasons, claim = state.evidence.reasons, state.evidence.claim
    titles: dict[str, list[str]] = {}
    for task in state.listing.tasks or ():
        if task.id in reasons and not task.done and task.id not in state.streaks.parked:
            titles.setdefault(reasons[task.id], []).append(task.title)
    for reason, names in titles.items():
        yield f"This was marked done, and has been reopened: {join_first(names, 10, '; ')}\n{reason}"
    if claim and (texts := [finding.text for finding in claim.review.findings if not finding.task]):
        yield f"Your last claim of completion was refused. {findings_text(texts)}"


def _about_iteration(state: State, last: IterationRecord) -> Iterator[str]:
    end, counts = last.end, state.task_counts
    if last.restored and state.terms.scope:
        yield (
            f"Only {', '.join(state.terms.scope)} may change, protected paths aside, so your changes to "
            f"these were undone: {', '.join(last.restored)}"
        )
    elif last.restored:
        yield f"These paths are protected, so your changes to them were undone: {', '.join(last.restored)}"
    if last.repairs:
        yield "Tasks may not be removed, rewritten or set aside, so the list was restored: " + " ".join(
            last.repairs
        )
    yield from last.notes
    if state.stranded:
        yield (
            "The run cannot complete while some of the work is not in the checkpoint. Make it fit, remove "
            "it, or have git ignore it. To keep the files of a repository inside this one, delete only its "
            ".git folder."
        )
    if last.denied:
        hosts = ", ".join(sorted(last.denied))
        yield f"The network policy refused {hosts}. Do without, or say that you are blocked and need it."
    if end is None:
        return
    if end.ending in ("failed", "timed_out", "context_full"):
        yield f"The last iteration was ended early, and its files were kept. Cause: {end.message}"
    if end.claim and counts and counts[0] < counts[1]:
        yield (
            f"Your claim of completion was refused: {counts[1] - counts[0]} task(s) are still open. "
            f"When a task is finished, update the list in {_list_path(state)}."
        )
    elif end.claim and any(not check.ok for check in last.checks.values()):
        yield "Your claim of completion was refused, because the checks failed."
    elif end.mentioned and not end.claim:
        yield (
            "Your last message mentioned the completion promise, which is not a claim. When all the work is "
            f"done, end your final message with <promise>{state.terms.promise}</promise> on its own line."
        )


def _about_checks(state: State) -> Iterator[str]:
    setup, check, clean = state.checks.get("setup"), state.check, state.clean_verdict
    if setup and not setup.ok and not state.setup_reported:
        yield failure_text("The set-up command failed", setup)
    if check and not check.ok:
        before = check.stage == "baseline"
        yield failure_text(
            "This check failed before any work was done" if before else "This check failed", check
        )
    elif clean and not clean.ok and clean.stage == "holdout":
        yield HOLDOUT_FAILED
    elif clean and not clean.ok:
        yield failure_text(
            "The checks pass in the workspace but failed on a clean checkout, so they rely on something that "
            "is ignored, not committed, or not installed by the set-up command",
            clean,
        )


def failure_text(lead: str, check: Checked) -> str:
    start = "" if check.first_error in check.output else f"{check.first_error}\n"
    tests = "".join(f"{part}\n\n" for part in (_about_tests(check.tests) if check.tests else ()))
    return f"{lead} ({check.cause}):\n\n{tests}$ {check.command}\n{start}{check.output}".rstrip()


def _about_tests(tests: SuiteResult) -> Iterator[str]:
    for title, names in suite_lists(tests).items():
        yield f"{title}:" + "".join(f"\n- {name}" for name in names)
    if tests.problem:
        yield f"The checks must write their JUnit reports, but {tests.problem}."
    if tests.missing or tests.newly_skipped:
        yield (
            "Every test from the start of the run must still run, under its own name. If the task calls for "
            "renaming, removing or skipping one, say that you are blocked and why: the user can allow it."
        )
