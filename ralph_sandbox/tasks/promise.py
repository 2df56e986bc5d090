"""Chooses the completion promise, and notices a prompt that gives no way to finish."""

import re

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.tasks.signals import GIVING_UP, normalise, tagged

DEFAULT_PROMISE = "COMPLETE"
NO_FINISH = (
    "The task does not say when it is done, so the agent will decide: "
    "add a 'Done when ...' line, --verify or --tasks."
)

_SHELL_LOOP_PHRASE = "ALL TASKS COMPLETE"  # prompts written for a plain shell loop ask for this, with no tag
_FINISH = re.compile(
    r"<promise>|<ralph>|EXIT_SIGNAL|\buntil\b|\b(?:acceptance|success|completion) criteria\b"
    r"|\bdefinition of done\b|\b(?:done|finished|complete|stop) (?:when|once|if|means)\b"
    r"|\b(?:when|once)\b.{0,80}\b(?:done|finished|complete|pass(?:es)?)\b|\b(?:tests?|checks?)\b.{0,40}\bpass",
    re.IGNORECASE,
)
_ONE_ITEM = re.compile(
    r"\b(?:one|single|first|next|most important|highest[ -]priority)\b"
    r"|\b(?:each|per|this) (?:iteration|pass|loop)\b",
    re.IGNORECASE,
)
_EVERYTHING = re.compile(
    r"\b(?:every(?:thing)?|entire|whole|no more|nothing|none)\b|\ball\b(?! (?:tests|checks))", re.IGNORECASE
)


def choose_promise(
    setting: str | None, front_matter: str | None, prompt: str, name: str, decides: bool
) -> tuple[str, str, str | None]:
    """The promise, where it came from, and any warning about it. `name` is the prompt's file or origin."""
    for given, source in ((setting, "your settings"), (front_matter, "the front matter")):
        if given is None:
            continue
        if promise := next(iter(tagged("promise", given)), normalise(given)):
            return promise, source, None
        raise UsageError("The completion promise is empty.", "Give a phrase, such as DONE.")
    promise = promise_in(prompt, decides)
    is_tagged = promise in tagged("promise", prompt)
    source = name if is_tagged or promise != DEFAULT_PROMISE else "the default"
    return promise, source, _one_item_warning(promise, prompt, name) if is_tagged and decides else None


def promise_in(prompt: str, decides: bool) -> str:
    """The promise that a prompt asks for, or the default. Several are an error if it `decides` the run."""
    tags = dict.fromkeys(tagged("promise", prompt))
    own = [tag for tag in tags if tag.strip(".\u2026") and not GIVING_UP.fullmatch(tag)]
    if len(own) > 1 and not decides:
        return DEFAULT_PROMISE
    if len(own) > 1:
        raise UsageError(
            f"The task has several promises: {one_line(', '.join(own))}.",
            "Say which one means that all is done, with --completion-promise.",
        )
    return own[0] if own else _SHELL_LOOP_PHRASE if _SHELL_LOOP_PHRASE in prompt else DEFAULT_PROMISE


def _one_item_warning(promise: str, prompt: str, name: str) -> str | None:
    """Warn if the prompt seems to use the promise for one finished item, as many other loops' prompts do."""
    # The sentences that ask for the tag.
    leads = (re.split(r"[.!?]\s", part.rstrip()[-300:])[-1] for part in prompt.split("<promise>")[:-1])
    if not _ONE_ITEM.search(prompt) or any(map(_EVERYTHING.search, leads)):
        return None
    return (
        f"The whole run ends at the first <promise>{promise}</promise>, a phrase taken from {name}. "
        "If it means only that one item is done, give the end its own phrase with --completion-promise."
    )


def says_when_done(prompt: str, promise: str) -> bool:
    return promise in prompt or bool(_FINISH.search(prompt))
