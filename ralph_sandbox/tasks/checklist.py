"""Parses markdown checklists. A "box" is a checkbox line.

The text is read line by line. A CommonMark parser would take a tab-indented box for code, and one just under
`<details>` for HTML, and an overlooked task lets a run complete with work undone.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line, plain, split_lines
from ralph_sandbox.tasks import front_matter, sections
from ralph_sandbox.tasks.model import Task, TaskList
from ralph_sandbox.tasks.sections import Section
from ralph_sandbox.tasks.signals import normalise
from ralph_sandbox.tasks.vocabulary import status_of

MAX_DETAIL = 4000
ITEM_LEVEL = 3  # a heading of this level or deeper names one piece of work; higher ones group several
MAX_LEGEND = 10  # lines
MAX_DEPTH = 10  # a line counts towards at most this many enclosing boxes, which bounds the work

_MARKER = r"(?:[-*+\u2022\u2013\u2014]|\d{1,9}[.)])"
# A checkbox has at most one character in its brackets, and is not a link or a footnote. Without a list
# marker, only [ ], [x] and [X] count. Some editors export the brackets with backslashes.
_BOX = re.compile(
    rf"[\s>]*+(?:(?:(?:{_MARKER}|#)\s*+)++[*_]*+|(?=\[[ xX]\]\s))"
    r"\\?\[\s*+(?P<mark>[^\]\s\d\\]\ufe0f?|)\s*+\\?\](?![(\[])"
    r"(?:(?P<star>\\?\*)(?=\s|\d[\d.]*\s[^*]*$)|[*_]+(?=\s))?(?P<title>.*)"
)
_FENCE = re.compile(rf"[\s>]*+(?:{_MARKER}\s++)?(?P<fence>`{{3,}}+(?!.*`)|~{{3,}}+(?!.*~))(?P<info>.*)")
_HEADING = re.compile(r"\s*(?P<level>#{1,6})\s+(?P<text>.*)")
_UNDERLINE = re.compile(r"(?P<first>={2,})|-{3,}")
_CODE_OR_COMMENT = re.compile(r"`[^`]*`|<!--")
_ITEM = re.compile(rf"\s*{_MARKER}\s+\S")
_LEGEND = re.compile(
    r"\W*(?:\w+ ){0,2}(?:legend|key|notation|markers|symbols|status(?:es)?)\W*", re.IGNORECASE
)
_TASK_ID = re.compile(r"[\s*]*T\d")


@dataclass
class _Box:
    title: str
    done: bool
    optional: bool
    indent: int
    line: int
    section: Section
    parent: int
    below: list[str] = field(default_factory=list)
    parts_done: int = 0
    parts_open: int = 0


def parse_checklist(path: str, text: str) -> TaskList | None:
    """The tasks of a markdown file. None if no box is required: such a plan ends by the promise."""
    boxes, outline = _read(_without_legends(list(_visible(path, text))))
    # Where `Task N` sections have boxes, as in a ralphex plan, no other box is a task.
    sectioned = any(box.section.task and not box.optional for box in boxes)
    aside = [box for box in boxes if sectioned and not (box.section.task or box.optional or box.done)]
    uncounted = [*sections.without_boxes(outline), *_titles(b for b in aside if not b.section.is_check)]
    seen: Counter[str] = Counter()
    tasks = []
    for box in boxes:
        # The id comes from the title, so that it stays the same when tasks are added above.
        seen[box.title] += 1
        key = box.title if seen[box.title] == 1 else f"{box.title}\t{seen[box.title]}"
        required = not box.optional and (box.section.task is not None or not sectioned)
        last = bool(uncounted) and box.section.is_check and not sectioned
        task = Task(
            key,
            box.title,
            box.done,
            required,
            _detail(box),
            parts_done=box.parts_done,
            line=box.line,
            parent=box.parent,
            section=tuple(section.title for section in box.section.lineage()),
            section_is_item=box.section.level >= ITEM_LEVEL or box.section.task is box.section,
            is_step=box.section.task is not None or _is_numbered_item(box.section),
            comes_last=last,
        )
        tasks.append(task)
    if not any(task.required for task in tasks):
        return None
    remark = f"In {path}, only boxes in `Task N` sections are tasks. These sections have other open boxes"
    remarks = (f"{remark}: {one_line('; '.join(_titles(aside)), 120)}",) if aside else ()
    return TaskList(tuple(tasks), outline[1].title if outline[1:] else "", remarks, tuple(uncounted))


def tick(text: str, lines: list[int], mark: str = "x") -> str:
    """Put the mark in the boxes on these lines, and change nothing else."""
    parts = re.split(r"(\r\n|\r|\n)", text)
    for index in (2 * (line - 1) for line in lines):
        parts[index] = re.sub(r"\[[^\]\\]*(?=\\?\])", f"[{mark}", parts[index], count=1)
    return "".join(parts)


def _is_numbered_item(section: Section) -> bool:
    return section.level >= ITEM_LEVEL and bool(re.match(r"\d+[.)] ", section.title))


def _titles(boxes: Iterable[_Box]) -> list[str]:
    return list(dict.fromkeys(box.section.title or "the top of the file" for box in boxes))


def _detail(box: _Box) -> str:
    ready = "; the boxes under it are done, so check it as a whole and tick it"
    lead = f"(line {box.line}{ready if box.parts_done and not box.parts_open else ''})"
    return "\n".join([lead, *box.below])[:MAX_DETAIL]


def _read(lines: list[tuple[int, str]]) -> tuple[list[_Box], list[Section]]:
    boxes: list[_Box] = []
    parents: list[_Box] = []
    outline, previous = [Section()], ""
    for number, line in lines:
        if heading := _heading(line, previous):
            outline.append(sections.begin(one_line(heading[1]), heading[0], outline[-1]))
        previous, section = line, outline[-1]
        if not line.strip():
            continue
        indent = len(line) - len(line.lstrip())
        parents = [parent for parent in parents if parent.indent < indent]
        for parent in parents[-MAX_DEPTH:]:
            parent.below.append(line)
        if match := _box(line):
            # Kiro stars a box that may be left out. A star before the box is emphasis.
            starred = bool(match["star"]) and not line.partition("[")[0].endswith("*")
            optional = starred or section.is_optional or (bool(parents) and parents[-1].optional)
            title = one_line(normalise(match["title"])) or "(untitled)"
            done = match["mark"] in ("x", "X")
            box = _Box(title, done, optional, indent, number, section, parents[-1].line if parents else 0)
            for parent in parents[-MAX_DEPTH:]:
                parent.parts_done += box.done
                parent.parts_open += not (box.done or optional)
            boxes.append(box)
            parents.append(box)
            section.has_own_boxes = True
        section.has_items |= not match and not parents and bool(_ITEM.match(line))
        for each in section.lineage():
            each.has_boxes |= bool(match)
            each.has_text |= any(map(str.isalnum, line)) and not (heading and each is section)
    return boxes, outline


def _box(line: str) -> re.Match[str] | None:
    """Match a checkbox line, but not a label such as spec-kit's `[P]` or a legend such as `[x] = done`."""
    match = _BOX.match(line)
    if match is None or _TASK_ID.match(match["title"]):
        return match
    is_label = match["mark"] == "P" or match["title"].lstrip().startswith("= ")
    return None if is_label else match


def _without_legends(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """Drop legends: boxes under a line such as `Key:` that have different marks and name states."""
    written = [(number, line) for number, line in lines if line.strip()]
    hidden: set[int] = set()
    for index, (_, label) in enumerate(written):
        if len(label) > 80 or _BOX.match(label) or not _LEGEND.fullmatch(label):
            continue
        below = written[index + 1 : index + 1 + MAX_LEGEND]
        run = list(takewhile(bool, (_BOX.match(line) for _, line in below)))
        entries: dict[str, str] = {}
        for match in filter(None, run):
            if match["mark"] in entries:
                break
            entries[match["mark"]] = re.split(r"[(/,:]| - ", match["title"].strip(" -:="))[0]
        if sum(status_of(title) is not None for title in entries.values()) > 1:
            hidden.update(number for number, _ in below[: len(entries)])
    return [(number, line) for number, line in lines if number not in hidden]


def _heading(line: str, previous: str) -> tuple[int, str] | None:
    if match := _HEADING.match(line):
        return len(match["level"]), match["text"]
    underline = _UNDERLINE.fullmatch(line.strip())
    if underline and previous[:1].strip() and not re.match(rf"#|{_MARKER}\s", previous):
        return 1 if underline["first"] else 2, previous
    return None


def _visible(path: str, text: str) -> Iterator[tuple[int, str]]:
    """Numbered lines, without front matter, fenced code and comments."""
    lines = split_lines(text)
    skipped = front_matter.span(lines)
    fence, in_comment, opened = "", False, 0
    for number, raw in enumerate(lines, 1):
        if number - 1 in skipped:
            continue
        line = plain(raw).expandtabs(4).replace("\u200b", "").replace("\ufeff", "")
        match = None if in_comment else _FENCE.match(line)
        if fence:
            if match and match["fence"].startswith(fence) and not match["info"].strip():
                fence = ""
        elif match:
            fence, opened = match["fence"], number
        else:
            opened = opened if in_comment and "-->" not in line else number
            line, in_comment = _uncommented(line, in_comment)
            yield number, line
    if (fence or in_comment) and any(_BOX.match(line) for line in lines[opened:]):
        kind, end = ("code fence", fence) if fence else ("comment", "-->")
        raise UsageError(
            f"{path}:{opened}: this {kind} is never closed, so it hides the tasks below it.",
            f"Close it with {end[:20]}",
        )


def _uncommented(line: str, in_comment: bool) -> tuple[str, bool]:
    kept: list[str] = []
    at = 0
    while True:
        if in_comment:
            end = line.find("-->", at)
            if end < 0:
                return "".join(kept), True
            at = end + len("-->")
        start = next((m for m in _CODE_OR_COMMENT.finditer(line, at) if m[0] == "<!--"), None)
        if start is None:
            return "".join(kept) + line[at:], False
        kept.append(line[at : start.start()])
        at, in_comment = start.end(), True
