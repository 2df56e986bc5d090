"""Turns the results of the set-up and the checks into text."""

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.suite import suite_lists
from ralph_sandbox.core.text import join_names, one_line
from ralph_sandbox.core.units import format_duration
from ralph_sandbox.views.words import Words, quoted

OUTPUT_LINES = 8
STAGES: dict[ev.Stage, str] = {
    "setup": "Set-up",
    "baseline": "Check before any work",
    "iteration": "Check",
    "clean": "Check on a clean checkout",
    "holdout": "Holdout check",
    "review": "Set-up for the reviewer",
    "queue": "Check of the merge",
}


def check_result(event: ev.Checked) -> list[Words]:
    name = STAGES[event.stage]
    # With several commands, the verdict alone would not say which passed, or how long each took.
    each = [Words(command_text(result), "quiet") for result in event.commands if event.commands[1:]]
    each += suite_words(event.tests) if event.tests else []
    if event.ok:
        return [*each, passed(name, event)]
    early = event.stage in ("setup", "baseline")
    verdict = f"{name} failed ({event.cause})." + (" The agent will be told." if early else "")
    output = [] if all(result.ok for result in commands_of(event)) else excerpt(event)
    return [*output, *each, Words(verdict, "warning" if early else "bad"), *likely_causes(event)]


def suite_counts(tests: ev.SuiteResult) -> str:
    counts = {"failed": tests.failed, "skipped": tests.skipped, "added": tests.added, "lost": tests.lost}
    return ", ".join([f"{tests.passed:,} passed", *(f"{n:,} {name}" for name, n in counts.items() if n)])


def suite_words(tests: ev.SuiteResult) -> list[Words]:
    """The counts of a stage's tests, and the first names of those that refuse a claim."""
    lists = [f"{title}: {join_names(names, 3)}" for title, names in suite_lists(tests).items()]
    counts = f"Tests: {suite_counts(tests) if tests.stored else tests.problem}."
    return [Words(counts, "quiet"), *(Words(text, "warning") for text in lists)]


def commands_of(check: ev.Checked) -> tuple[ev.CommandResult, ...]:
    """Each command of a stage. The first release recorded only the last, with the time of all."""
    return check.commands or (ev.CommandResult(check.command, check.ok, check.cause, check.seconds),)


def command_text(result: ev.CommandResult) -> str:
    verdict = "passed" if result.ok else f"failed ({result.cause})"
    return f"{one_line(result.command)}: {verdict} in {format_duration(result.seconds)}"


def passed(name: str, event: ev.Checked) -> Words:
    cached = ", with cached downloads" if event.cached else ""
    return Words(f"{name} passed in {format_duration(event.seconds)}{cached}.", "good")


def excerpt(failure: ev.Checked) -> list[Words]:
    """The first error in a failed command's output, and its end."""
    end = "\n".join(failure.output.rstrip().splitlines()[-OUTPUT_LINES:])
    start = "" if failure.first_error in end else failure.first_error
    parts = {"The first error:": start, "The end of the output:": end}
    return [Words(f"{lead}\n{quoted(text)}", "quiet") for lead, text in parts.items() if text]


def likely_causes(failure: ev.Checked) -> list[Words]:
    return [Words(f"Likely cause: {text}", "warning") for text in failure.advice]
