"""The one table of what JSON task lists call their fields, states and priorities.

To read another dialect, add its words here. Case, spaces, dashes and underscores make no difference.
"""

import re
from enum import Enum, auto
from functools import lru_cache


class Role(Enum):
    ID = auto()
    TITLE = auto()
    DESCRIPTION = auto()
    CRITERIA = auto()
    DETAILS = auto()  # shown to the agent, which may add to them
    DONE = auto()  # true or false
    STATUS = auto()  # a word from STATES
    SKIPPED = auto()  # true or false
    UNDER_WAY = auto()  # true or false; the task is open either way
    PRIORITY = auto()
    NEEDS = auto()  # the tasks that come before this one
    BLOCKS = auto()  # the tasks that come after it
    TASKS = auto()  # a list of tasks; inside a task, its subtasks
    GROUPS = auto()  # a list of things that hold tasks


class TaskState(Enum):
    OPEN = auto()
    DONE = auto()
    SKIPPED = auto()  # not required


# Where an item has two fields of one role, the earlier one here comes first.
FIELDS = {
    Role.ID: "id task_id story_id feature_id",
    Role.TITLE: "title name",
    Role.DESCRIPTION: "description desc task story summary text feature",
    Role.CRITERIA: "acceptance_criteria acceptance criteria steps test_strategy verification",
    Role.DETAILS: "details",
    Role.DONE: "passes passed passing pass done is_done completed complete is_completed is_complete finished",
    Role.STATUS: "status state",
    Role.SKIPPED: "skipped skip optional deferred cancelled canceled",
    Role.UNDER_WAY: "in_progress blocked",
    Role.PRIORITY: "priority",
    Role.NEEDS: "depends_on dependencies depends deps blocked_by requires prerequisites needs after",
    Role.BLOCKS: "blocks",
    Role.TASKS: "user_stories stories tasks subtasks children features items issues tickets todos",
    Role.GROUPS: "phases epics milestones sprints",
}
STATES = {
    TaskState.OPEN: """pending todo open new not_started planned backlog ready queued draft in_progress
        started doing active wip partial review in_review needs_review testing blocked failing failed
        incomplete""",
    TaskState.DONE: """done completed complete finished closed resolved passing passed pass implemented
        verified""",
    TaskState.SKIPPED: "cancelled canceled deferred skipped wont_do wont_fix obsolete",
}
# The lowest comes first, as with numbers.
PRIORITIES = {
    0: "critical blocker urgent highest",
    1: "high must must_have",
    2: "medium normal should should_have",
    3: "low could could_have",
    4: "lowest nice_to_have",
}

# An unknown key with one of these words may hold a dependency or a state that would otherwise be ignored.
_DEPENDENCY_WORD = re.compile(
    r"depend\w*|deps?|block(?:s|ed|ers?|ing)|pre-?req\w*|predecessors?|precede[sd]|requires|needs|a?wait(?:s|ing)?|unlocks"
)
_STATE_WORD = re.compile(
    r"status|state|done|complet(?:ed?|ion)|finished|pass(?:es|ed|ing)?|closed|resolved|implemented|verified"
    r"|skip(?:ped)?|cancell?ed|deferred"
)
_PROSE_WORDS = ("note", "notes", "reason")


def normal_form(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


_ROLES = {
    normal_form(name): (role, rank)
    for role, names in FIELDS.items()
    for rank, name in enumerate(names.split())
}
_STATES = {normal_form(word): status for status, words in STATES.items() for word in words.split()}
_PRIORITIES = {normal_form(word): rank for rank, words in PRIORITIES.items() for word in words.split()}


@lru_cache(maxsize=1024)
def _entry(key: str) -> tuple[Role | None, int]:
    # A leading underscore marks a comment, as in "_status": "one of todo, done".
    return (None, 0) if key.startswith("_") else _ROLES.get(normal_form(key), (None, 0))


def role_of(key: str) -> Role | None:
    return _entry(key)[0]


def keys_for(item: dict[str, object], *roles: Role) -> list[str]:
    """The item's own keys that have these roles, in the table's order."""
    return list(_ranked(tuple(item), roles))


@lru_cache(maxsize=1024)  # most items of a list have the same keys
def _ranked(keys: tuple[str, ...], roles: tuple[Role, ...]) -> tuple[str, ...]:
    ordered = sorted(keys, key=lambda key: _entry(key)[1])
    return tuple(key for role in roles for key in ordered if role_of(key) is role)


def status_of(word: object) -> TaskState | None:
    return _STATES.get(normal_form(word)) if isinstance(word, str) else None


def priority_of(value: object) -> float | None:
    """Reads 2, "2", "P2", "P0-Critical" and "high"."""
    text = str(value).strip()
    if number := re.fullmatch(r"[pP]?(-?[0-9]{1,15}(?:\.[0-9]+)?)(?:\W+[^\W\d]\D*)?", text):
        return float(number[1])
    return _PRIORITIES.get(normal_form(text)) if isinstance(value, str) else None


def resembles(key: str, value: object) -> Role | None:
    """NEEDS or STATUS, for a key outside the table whose name and value both suggest one."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)]
    if not words or key.startswith("_") or words[-1] in _PROSE_WORDS or value in (None, "", [], {}):
        return None
    if not isinstance(value, bool) and any(map(_DEPENDENCY_WORD.fullmatch, words)):
        return Role.NEEDS
    # Not "completedAt": "2026-03-04", and not "status_code": 200.
    is_state = isinstance(value, bool) or status_of(value) or words[-1] in ("status", "state")
    return Role.STATUS if is_state and any(map(_STATE_WORD.fullmatch, words)) else None
