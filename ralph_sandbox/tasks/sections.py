"""What the headings of a markdown plan say about the boxes and the prose under them."""

import re
from dataclasses import dataclass

_EXTRAS = r"(?:enhancements?|features?|improvements?|tasks|work|ideas|items|extras|considerations|additions)"
_NOT_REQUIRED = (
    rf"(?:(?:optional|future|deferred)(?: {_EXTRAS})?|nice[ -]to[ -]haves?|stretch goals?|out of scope)"
)
# A heading that begins with such a phrase, or has it in brackets. "Optional arguments" does not match.
_OPTIONAL = re.compile(
    rf"(?:(?:phase|priority|p) ?\d+\W+)?(?:nice[ -]to[ -]haves?\b|future {_EXTRAS}\b"
    rf"|{_NOT_REQUIRED}(?:\W*$| ?[(:,/]| [-\u2013\u2014&]))"
    rf"|.*[(\[]{_NOT_REQUIRED}[)\]]",
    re.I,
)
_TASK = re.compile(r"(?:task|iteration) #?\d", re.I)
_WORK = re.compile(
    r"(?:(?:task|step|phase|stage|story|milestone|feature) #?|T|US-?)\d"
    r"|(?:still to|left to|remaining|outstanding|not started|next (?:steps|up)|up next|to[ -]?do|backlog)\b"
    r"|(?:(?:open|pending) )?tasks\W*$|(?:high|medium|low) priority\W*$",
    re.I,
)
_FINISHED = re.compile(
    r"[\u2705\u2713\u2714]|~~|^\W*(?:done|completed)\b|[-\u2013\u2014:(\[]\W*(?:done|completed?)\W*$", re.I
)
# What stands before a heading's number, as "Fase" does in "Fase 2: Pagos".
_SERIES = re.compile(r"[^\W\d]+(?=[ -]?\d)")
# Headings of routine checks, whose boxes say how any work is checked and not what the work is.
_ROUTINE = re.compile(
    r"before (?:every|each|any|you|commit|merg)|pre-?(?:commit|merge)|definition of done|quality gates?"
    r"|.*\bchecklist\b|verification\W*$|validation\W*$",
    re.I,
)
_CRITERIA = re.compile(r".*\b(?:success|acceptance|completion|exit) criteria\b|post-completion", re.I)


@dataclass(eq=False)
class Section:
    title: str = ""
    level: int = 0
    parent: "Section | None" = None
    is_optional: bool = False
    is_finished: bool = False
    is_routine: bool = False
    is_check: bool = False  # routine, or the criteria of the whole plan
    is_work: bool = False  # its own heading says that it holds work
    series: str = ""
    task: "Section | None" = None  # the `Task N` section that it is, or belongs to
    has_own_boxes: bool = False
    has_boxes: bool = False  # this and `has_text` include its subsections
    has_text: bool = False
    has_items: bool = False  # list items without a box, directly under its heading

    def lineage(self) -> list["Section"]:
        return [self, *(self.parent.lineage() if self.parent else ())]


def begin(title: str, level: int, previous: Section) -> Section:
    """The section that this heading opens."""
    parent = next(section for section in previous.lineage() if section.level < level)
    name = re.sub(r"^[\W\d_]+|[*_`]", "", title)
    routine = level > 1 and bool(_ROUTINE.match(name))
    check = routine or (level > 1 and bool(_CRITERIA.match(name)))
    section = Section(
        title,
        level,
        parent,
        is_optional=parent.is_optional or bool(_OPTIONAL.match(name)),
        is_finished=parent.is_finished or (level > 1 and bool(_FINISHED.search(title))),
        is_routine=parent.is_routine or routine,
        is_check=parent.is_check or check,
        is_work=bool(_WORK.match(name)),
        series=series[0] if (series := _SERIES.match(name)) else "",
        task=parent.task,
    )
    if _TASK.match(name):
        section.task = section
    elif previous.task and previous.task.level == level > 2 and not check:
        section.task = previous.task  # as in ralphex, where only a higher heading ends a task
    return section


def without_boxes(sections: list[Section]) -> list[str]:
    """The titles of the sections that describe unfinished work but have no checkbox for it."""
    pending = [s for s in sections if not (s.is_optional or s.is_finished or s.is_check)]
    boxed_series = {(s.series, s.level) for s in sections if s.series and s.has_boxes}
    work = [s for s in pending if s.is_work or (s.series, s.level) in boxed_series]
    found = [s for s in work if s.has_text and not s.has_boxes and not (s.task and s.task.has_boxes)]
    if not found and all(s.is_routine for s in sections if s.has_own_boxes and not s.is_optional):
        # All the boxes are routine checks, so the work is whatever else the plan lists.
        found = [s for s in pending if s.has_items or (s.level > 1 and s.has_text and not s.has_boxes)]
    above = {s.parent for s in found}
    return [s.title or "the top of the file" for s in found if s not in above]
