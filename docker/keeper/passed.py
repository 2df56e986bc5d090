"""Finds the secret values that the user passed to the sandbox, which may reach no commit."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

import files
import git
from git import PRIVATE, TREE

HELD = PRIVATE / "held.json"  # the files that hold a secret: digest, variable, whether from the set-up
SETTING_UP = PRIVATE / "setting-up"  # exists from before a set-up until the checkpoint after it


class PassedSecrets:
    def __init__(self, spellings: dict[str, str]) -> None:
        """`spellings` gives, for each way to write a value, its variable."""
        self._names = {os.fsencode(text): name for text, name in spellings.items()}

    def found_in(self, pieces: Iterable[bytes]) -> str | None:
        overlap, text = max(map(len, self._names), default=0), b""
        for piece in pieces if self._names else ():
            text = text[-overlap:] + piece
            if name := next((name for value, name in self._names.items() if value in text), None):
                return name
        return None

    def found_in_commits(self, tips: Iterable[str]) -> str | None:
        """The variable whose value the new commits hold, in a message, a file's name or its content."""
        if not self._names:
            return None
        ids = git.run("rev-list", "--objects", "--no-object-names", *tips, "^HEAD", "--")
        return self.found_in([git.run("cat-file", "--batch", stdin=ids)])

    def mask(self, text: str) -> str:
        for value, name in self._names.items():
            text = text.replace(os.fsdecode(value), f"[${name}]")
        return text

    def find_files(self, paths: list[str]) -> dict[str, tuple[str, bool]]:
        """For each of these files that holds a secret: its variable, and whether the set-up wrote it.

        They are remembered, since a resumed run may be given another value while the file keeps the old one.
        """
        before, held = _held(), {}
        for path in paths:
            if path in before and before[path][0] == files.sha256(_contents(path)):
                held[path] = before[path]
            elif name := self.found_in(_contents(path)):
                held[path] = [files.sha256(_contents(path)), name, SETTING_UP.exists()]
        if held != before:
            git.replace(HELD, json.dumps(held))
        return {path: (name, by_setup) for path, (_, name, by_setup) in held.items()}


def written_by_setup() -> list[str]:
    return [path for path, (_, _, by_setup) in _held().items() if by_setup]


def _held() -> dict[str, Any]:
    return dict(json.loads(files.read(HELD, 1 << 30) or "{}"))


def _contents(path: str) -> Iterator[bytes]:
    yield os.fsencode(f"{path}\0")
    if files.is_regular(TREE / path):
        yield from files.pieces(TREE / path)
    elif files.lstat(TREE / path) and (TREE / path).is_symlink():
        yield os.fsencode((TREE / path).readlink())
