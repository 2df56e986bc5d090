"""The files that a run changed, before and after, read from git objects within a fixed budget."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from ralph_sandbox.core.text import decode_leniently
from ralph_sandbox.workspace.repo import ABSENT_MODE, SUBMODULE_MODE, Repo, TreeChange

# These limits keep the review at the end of a run to a second or two. Unread files are listed as findings.
FILE_LIMIT = 2 << 20
BUDGET = 12 << 20
MAX_FILES = 5000

_SPACED_WITH_NULS = re.compile(r"(?:[\t\n\r -~]\0{1,3}){8,}")


def fold_path(path: str) -> str:
    """The name as macOS or Windows would match it: no case, no invisible characters, no trailing dots."""
    if not path.isascii():
        path = "".join(c for c in unicodedata.normalize("NFKC", path) if unicodedata.category(c) != "Cf")
    return "/".join(part.rstrip(". ") for part in path.casefold().replace("\\", "/").split("/"))


def glob_pattern(patterns: str) -> re.Pattern[str]:
    """Compile space-separated globs into a pattern that finds them as whole parts of a folded path."""
    globs = (re.escape(glob).replace(r"\*", "[^/]*") for glob in patterns.split())
    return re.compile(f"(?:^|/)(?:{'|'.join(globs)})(?:/|$)")


def as_text(data: bytes) -> str:
    """Decode any file for searching. NULs between ASCII letters are removed, so UTF-16 text is found."""
    text = decode_leniently(data)
    return _SPACED_WITH_NULS.sub(lambda run: run[0].replace("\0", ""), text) if "\0" in text else text


@dataclass(frozen=True)
class ChangedFile:
    """A changed file with its old and new text. A missing side is empty, as both are if not `read`."""

    entry: TreeChange
    old: str = ""
    new: str = ""
    read: bool = False

    @property
    def path(self) -> str:
        return self.entry.path

    @cached_property
    def folded(self) -> str:
        return fold_path(self.path)

    @property
    def name(self) -> str:
        return self.folded.rpartition("/")[2]

    @property
    def deleted(self) -> bool:
        return self.entry.mode == ABSENT_MODE

    @property
    def verb(self) -> str:
        return "deleted" if self.deleted else "added" if self.entry.old_mode == ABSENT_MODE else "changed"


def changed_files(
    repo: Repo, base: str, commit: str, first: Callable[[ChangedFile], bool]
) -> list[ChangedFile]:
    """Read the files that differ between two commits. Those that `first` picks get the budget first."""
    files = [ChangedFile(entry) for entry in repo.entries(base, commit)]
    wanted = sorted(files, key=lambda file: not first(file))[:MAX_FILES]
    blobs = repo.blobs([blob for file in wanted for blob in _blobs(file.entry)], FILE_LIMIT, BUDGET)
    texts = {blob: as_text(data) for blob, data in blobs.items()}
    return [
        ChangedFile(file.entry, texts.get(file.entry.old_id, ""), texts.get(file.entry.id, ""), read=True)
        if all(blob in texts for blob in _blobs(file.entry))
        else file
        for file in files
    ]


def _blobs(entry: TreeChange) -> Iterator[str]:
    for mode, blob in ((entry.old_mode, entry.old_id), (entry.mode, entry.id)):
        if mode not in (ABSENT_MODE, SUBMODULE_MODE):
            yield blob
