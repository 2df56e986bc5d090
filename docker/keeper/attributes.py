"""Keeps git's conversions of protected files as the user set them, whatever .gitattributes the agent writes.

An attribute such as `eol=crlf` changes a file's bytes on checkout, and no commit shows a change to that file.
`info/attributes` beats every .gitattributes, so the user's values are pinned there.
"""

import re
import tempfile
from typing import Any

import files
import git
from git import GIT_DIR
from rules import Rules

PINS = GIT_DIR / "info" / "attributes"
_CONVERSIONS = ("text", "eol", "crlf", "ident", "filter", "working-tree-encoding")
_WRITTEN = {"unspecified": "!{}", "unset": "-{}", "set": "{}"}


def pin(rules: Rules, commit: str, touched: list[str], **env: Any) -> list[str]:
    """Pins the attributes of the protected files whose conversions have changed, and returns those files.

    `touched` are the paths that differ from `commit` on the disk.
    """
    users = rules.attributes_commit
    if users is None:
        return []
    changed = (*touched, *(change.path for change in git.diff(users, commit)))
    was_pinned = PINS.exists()
    if not (was_pinned or any(path.rpartition("/")[2] == ".gitattributes" for path in changed)):
        return []
    PINS.unlink(missing_ok=True)
    tracked = git.fields(git.run("ls-files", "-z", **env))
    paths = [path for path in tracked if rules.is_protected(path) and not rules.is_private(path)]
    with tempfile.TemporaryDirectory() as folder:
        git.run("read-tree", users, GIT_INDEX_FILE=f"{folder}/index")
        wanted = _conversions(paths, "--cached", GIT_INDEX_FILE=f"{folder}/index")
    # Git reads a .gitattributes from the index when it writes files, and from the disk when it reads them.
    found = _conversions(paths, **env), _conversions(paths, "--cached", **env)
    pinned = [path for path in paths if any(each[path] != wanted[path] for each in found)]
    if pinned:
        git.replace(PINS, "".join(f"{_pattern(path)} {wanted[path]}\n" for path in pinned))
    return pinned


def write_again(paths: list[str], **env: Any) -> None:
    """Checks these files out afresh. Git would leave alone those that it takes for unchanged."""
    present = set(git.fields(git.run("ls-files", "-z", **env))) if paths else set()
    if paths := [path for path in paths if path in present]:
        for path in paths:
            files.make_room(git.TREE / path)
        git.run("checkout-index", "-f", "-u", "-z", "--stdin", stdin=git.joined(paths), **env)


def _conversions(paths: list[str], *options: str, **env: str) -> dict[str, str]:
    """Each path's attributes, written as in a .gitattributes."""
    output = git.run("check-attr", *options, "-z", "--stdin", *_CONVERSIONS, stdin=git.joined(paths), **env)
    rows, found = git.fields(output), dict.fromkeys(paths, "")
    for path, name, value in zip(rows[::3], rows[1::3], rows[2::3], strict=True):
        found[path] += " " + (_WRITTEN[value].format(name) if value in _WRITTEN else f"{name}={value}")
    return found


def _pattern(path: str) -> str:
    """The pattern for this path alone, quoted as in C."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", git.literal(path)) + '"'
