"""The form of a reviewer's verdict, and how one is read. Anything else is no verdict, and never approval."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.nested import string
from ralph_sandbox.core.text import counted, one_line

MAX_FINDINGS = 20
FINDING_WIDTH = SUMMARY_WIDTH = 1000
NO_VERDICT = "it ended without a verdict in the form that was asked for"

SCHEMA = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["approve", "reject"]},
        "summary": {"type": "string", "description": "What you checked, and how, in a few sentences."},
        "findings": {
            "type": "array",
            "description": "Only what must be put right. With any finding, the verdict is a rejection.",
            "items": {
                "type": "object",
                "properties": {
                    "task": {"type": "integer", "description": "The number of the task that it concerns."},
                    "place": {"type": "string", "description": "The file and line."},
                    "problem": {"type": "string", "description": "What is wrong, and how you know."},
                },
                "required": ["problem"],
            },
        },
    },
    "required": ["verdict", "summary", "findings"],
}
BY_TOOL = "Give your verdict with the StructuredOutput tool."
IN_MESSAGE = (
    "End your final message with your verdict: <verdict>, then JSON of this schema, then </verdict>.\n"
    + json.dumps(SCHEMA)
)

_AT_THE_END = re.compile(r"\s*(?:```\w*)?(.*?)(?:```)?\s*</verdict>[\s`*]*", re.DOTALL)


def answer_in(message: str) -> object:
    """The verdict at the end of a message, from an agent that takes no schema."""
    _, tag, rest = message.rpartition("<verdict>")
    with suppress(ValueError, RecursionError):
        if tag and "</verdict>" in rest and (found := _AT_THE_END.fullmatch(rest.strip())):
            return json.loads(found[1])
    return None


def read_verdict(answer: object, tasks: Sequence[str], masked: Callable[[str], str]) -> ev.ReviewEnded:
    """`tasks` are the ids behind the numbers, from 1 on, that the reviewer was given."""
    word, summary = string(answer, "verdict"), one_line(masked(string(answer, "summary")), SUMMARY_WIDTH)
    listed = answer.get("findings") if isinstance(answer, dict) else None
    if word not in ("approve", "reject") or not isinstance(listed, list):
        return ev.ReviewEnded("finished", None, NO_VERDICT)
    findings = []
    for each in listed:
        number = each.get("task") if isinstance(each, dict) else None
        text = ": ".join(filter(None, (string(each, "place"), string(each, "problem")))) or json.dumps(each)
        task = tasks[number - 1] if type(number) is int and 0 < number <= len(tasks) else None
        findings.append(ev.ReviewFinding(one_line(masked(text), FINDING_WIDTH), task))
    if word == "reject" and not findings:
        findings.append(ev.ReviewFinding(summary or "It gave no reason."))
    return ev.ReviewEnded("finished", not findings, summary, _within_limit(findings))


def _within_limit(findings: Sequence[ev.ReviewFinding]) -> tuple[ev.ReviewFinding, ...]:
    """The first findings, and a count of the rest for each task, since a task with none is accepted."""
    left_out = Counter(finding.task for finding in findings[MAX_FINDINGS:])
    counts = (
        ev.ReviewFinding(f"{counted(count, 'more finding')}, past the limit of {MAX_FINDINGS}.", task)
        for task, count in left_out.items()
    )
    return *findings[:MAX_FINDINGS], *counts
