"""Titles in plain text: of an iteration, and of a run's work for a commit or a pull request."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from ralph_sandbox.core.state import State
from ralph_sandbox.core.tallies import IterationRecord
from ralph_sandbox.findings.showing import safe_line
from ralph_sandbox.tasks.order import without_order_marks

SUBJECT_WIDTH = 72
_READ = 2000  # characters of a message that are searched for its first sentence
_SIGNALS = re.compile(r"<promise>.*?</promise>|</?(?:blocked|question|ralph)>", re.DOTALL)
_CLOSING = re.compile(
    r"(?i)\b((?:clos|resolv)(?:e[sd]?|ing)|(?:fix|implement)(?:e?s|ed|ing)?):?\s+"
    r"(?=(?:issues? )?\S*(?:#|/issues/|GH-)\d)"
)
_MENTION = re.compile(r"(?<![\w`])@(?=[\w-]+(?![\w/-]))")  # not a package, such as @types/node
# The subjects of the commits that a run makes itself.
_OWN_SUBJECT = re.compile(
    r"Iteration [0-9]+\b|Run the set-up command|Restore |Reopen |Work found on |Take in the edits"
    r"|Snapshot the uncommitted|Recover the files|Merge |Keep edits to protected"
)


def iteration_title(state: State, iteration: IterationRecord) -> str:
    """Its task, or else how the agent's last message begins."""
    if iteration.task:
        return unmarked(state.task_title(iteration.task))
    return unmarked(iteration.end.message) if iteration.end else ""


def work_title(state: State, subjects: Sequence[str]) -> str:
    """Says what the run did. `subjects` are those of its commits, oldest first."""
    terms, tasks = state.terms, state.listing.tasks or ()
    titles = [task.title for task in tasks if task.done and task.id not in state.done_at_start]
    done = [unmarked(without_order_marks(title)) for title in titles]
    by_agent = [subject for subject in dict.fromkeys(subjects) if not _OWN_SUBJECT.match(subject)]
    # The title is the user's own sentence only for these. A prompt file's first line is rarely one.
    stated = terms.issue or terms.source.startswith(("the command line", "standard input"))
    if stated and state.end and state.end.outcome == "completed":
        return safe_line(inert(terms.title) if terms.issue else terms.title, SUBJECT_WIDTH)
    last_words = iteration_title(state, state.current) if state.current and not stated else ""
    return _listed([inert(text) for text in done or by_agent or [last_words.rstrip(".") or terms.title]])


def inert(text: str) -> str:
    """The text, changed so that a forge neither closes an issue for it nor notifies anyone."""
    return _MENTION.sub("", _CLOSING.sub(r"\1: see ", text))


def unmarked(text: str) -> str:
    """The first paragraph of markdown as plain text, without the loop's tags. A heading is a last resort."""
    blocks = _markdown().parse(_SIGNALS.sub("", text[:_READ]))
    inline = [(before.type, block) for before, block in pairwise(blocks) if block.children]
    first = min(inline, key=lambda pair: pair[0] == "heading_open", default=None)
    parts = first[1].children or () if first else ()
    return "".join(" " if part.type.endswith("break") else part.content for part in parts).strip()


def _listed(items: Sequence[str]) -> str:
    """As many of the items as fit in a commit's subject, and the number of the others."""
    for count in range(min(len(items), 5), 0, -1):
        more = f", and {len(items) - count} more" if items[count:] else ""
        shown = "; ".join(items[:count])
        if count == 1 or len(shown + more) <= SUBJECT_WIDTH:
            break
    return safe_line(shown, SUBJECT_WIDTH - len(more)) + more


@cache
def _markdown() -> MarkdownIt:
    return MarkdownIt("commonmark", {"html": False})
