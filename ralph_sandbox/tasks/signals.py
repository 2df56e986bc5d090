"""Reads what the agent's final message signals: done, blocked, or a question.

A tag counts only alone on the first line, or at the end of the last. Anywhere else the agent is only talking
about it, as in an echo of the prompt or "I cannot say this yet".

Done: `<promise>PHRASE</promise>`, the bare phrase as the last line, `<ralph>COMPLETE</ralph>`, or
`EXIT_SIGNAL: true` in a closing RALPH_STATUS block. The phrase is case-sensitive.

Blocked: `<blocked>reason</blocked>`, `<ralph>GUTTER</ralph>`, `<promise>BLOCKED: reason</promise>` and the
other words of `GIVING_UP`, or `STATUS: BLOCKED` in that block.
"""

import re
import unicodedata
from dataclasses import dataclass

from ralph_sandbox.core.text import one_line, plain, tail

MAX_REASON = 500
MAX_QUESTION = 4000
NO_REASON = "it gave no reason"
# Prompts of other tools use the promise tag for giving up, too.
GIVING_UP = re.compile(r"(?:BLOCKED|STUCK|FAILED|ABORT|NEEDS_HELP|NEEDS_HUMAN)(?: ?:(?P<reason>.*))?")

_WRAPPING = "*_` \t"
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})[\w-]*\s*")
# Not the dot of an ellipsis or of "e.g.".
_SENTENCE_END = re.compile(r"(?:(?<!\.)(?<!e\.g)(?<!i\.e)\.|[!?\u3002\uff01\uff1f])[\"')\u201d\u2019]?\Z")
_QUOTE_OR_ITEM = re.compile(r">|(?:\*|\d+\.)\s+[*_`]*\Z")
_QUESTION_MARK = re.compile("[?\uff1f\u061f]")
_STATUS_START, _STATUS_ENDS = "---RALPH_STATUS---", ("---END_RALPH_STATUS---", "---END_STATUS---")


@dataclass(frozen=True)
class Signal:
    claim: bool = False
    mentioned: bool = False  # the promise appeared, but not as a claim
    blocked: str | None = None  # the agent's reason


def normalise(phrase: str) -> str:
    return " ".join(unicodedata.normalize("NFC", phrase).split())


def tagged(name: str, text: str) -> list[str]:
    """What each `<name>` tag in the text holds."""
    return [normalise(match[2]) for match in _tags(name).finditer(text)]


def read_signal(message: str, promise: str) -> Signal:
    promise = normalise(promise)
    lines, status = _split_status(_lines(message))
    tags = (f"<promise>{promise}</promise>", "<ralph>COMPLETE</ralph>")
    blocked = _blocked(lines, status, promise)
    said = any(_is_signal(tag, lines) for tag in tags) or any(_is_alone(promise, line) for line in lines[-1:])
    exit_signal = status.get("EXIT_SIGNAL", "").lower()
    # A message that says both things has not claimed completion.
    claim = (said or exit_signal == "true") and exit_signal != "false" and blocked is None
    mentioned = not claim and any(tag in line for tag in tags for line in lines)
    return Signal(claim, mentioned, blocked)


def read_question(message: str) -> str | None:
    """The question that ends a round of the `spec` interview, with its lines kept.

    This is more lenient than `read_signal`: a missed question never reaches the user, and the agent guesses.
    """
    if tagged("promise", message):
        return None
    _, found, rest = message.rpartition("<question>")
    if found:
        body, _, after = rest.partition("</question>")
        question = body.strip() + "\n" + after.strip(_WRAPPING + "~\r\n")
    else:
        question = tail(message, MAX_QUESTION) if _QUESTION_MARK.search(message) else ""
    return plain(question).strip()[:MAX_QUESTION] or None


def _tags(name: str) -> re.Pattern[str]:
    # The body stops at the next opening tag, which keeps the search linear.
    return re.compile(rf"<({name})>((?:(?!<\1>).)*?)</\1>", re.DOTALL)


def _lines(message: str) -> list[str]:
    """The lines that are neither blank nor code fences, with each tag joined onto one line."""
    text = _tags("promise|ralph|blocked").sub(
        lambda match: f"<{match[1]}>{normalise(match[2])}</{match[1]}>", unicodedata.normalize("NFC", message)
    )
    return [line.strip() for line in text.splitlines() if line.strip() and not _FENCE.fullmatch(line)]


def _is_alone(phrase: str, line: str) -> bool:
    before, found, after = line.partition(phrase)
    return bool(found) and not (before + after).strip(_WRAPPING)


def _is_signal(tag: str, lines: list[str]) -> bool:
    if not lines:
        return False
    before, found, after = lines[-1].rpartition(tag)
    ends_last_line = bool(found) and not after.strip(_WRAPPING) and not _QUOTE_OR_ITEM.match(before)
    lead = before.rstrip(_WRAPPING)
    return _is_alone(tag, lines[0]) or (ends_last_line and (not lead or bool(_SENTENCE_END.search(lead))))


def _split_status(lines: list[str]) -> tuple[list[str], dict[str, str]]:
    """Split off the closing block of `KEY: value` lines that frankbria's prompt asks the agent for."""
    if not lines or lines[-1] not in _STATUS_ENDS or _STATUS_START not in lines:
        return lines, {}
    start = len(lines) - 1 - lines[::-1].index(_STATUS_START)
    pairs = (line.partition(":") for line in lines[start + 1 : -1])
    return lines[:start], {key.strip(_WRAPPING): value.strip(_WRAPPING) for key, _, value in pairs}


def _blocked(lines: list[str], status: dict[str, str], promise: str) -> str | None:
    if status.get("STATUS", "").upper() == "BLOCKED":
        return _reason(status.get("RECOMMENDATION") or " ".join(lines))
    edges = "\n".join(lines[:1] + lines[-1:])
    for reason in tagged("blocked", edges):
        if _is_signal(f"<blocked>{reason}</blocked>", lines):
            return _reason(reason)
    others = {"<ralph>GUTTER</ralph>": ""}
    for phrase in tagged("promise", edges):
        if phrase != promise and (match := GIVING_UP.fullmatch(phrase)):
            others[f"<promise>{phrase}</promise>"] = match["reason"]
    for tag, reason in others.items():
        if _is_signal(tag, lines):
            return _reason(reason or " ".join(lines).replace(tag, ""))
    return None


def _reason(text: str) -> str:
    return one_line(text.strip(_WRAPPING), MAX_REASON) or NO_REASON
