"""Reads the user's repository. What an agent wrote is read from git objects, never from files."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal, cast

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.workspace.git import Git

FILE_LIMIT = 8 << 20
DIFF_LIMIT = 2 << 20
SUBJECTS_LIMIT = 1 << 20
REGULAR_MODES = ("100644", "100755")
LINK_MODE = "120000"
SUBMODULE_MODE = "160000"
ABSENT_MODE = "000000"

Status = Literal["A", "M", "D", "T"]
_UNFINISHED = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
# The user's diff drivers are programs, and the agent's files would be their input.
_PLAIN_DIFF = ("diff-tree", "-r", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color")


@dataclass(frozen=True)
class Change:
    """One changed file, with its counts of added and deleted lines. Both are 0 for a binary file."""

    path: str
    status: Status
    added: int
    deleted: int


@dataclass(frozen=True)
class Diff:
    text: str
    truncated: bool


@dataclass(frozen=True)
class TreeChange:
    """One path that differs between two commits, with its mode and object id in each."""

    path: str
    old_mode: str
    mode: str
    old_id: str
    id: str


@dataclass(frozen=True)
class Repo:
    root: Path

    @classmethod
    def open(cls, path: Path) -> "Repo":
        """The repository whose working tree holds `path`."""
        if not path.is_dir():
            raise UsageError(f"{path} is not a folder.", "Name the project's folder with --repo.")
        found = Git(path).attempt("rev-parse", "--show-toplevel")
        if found.returncode == 0:
            return cls(Path(found.stdout.decode(errors="surrogateescape").removesuffix("\n")))
        place = path.resolve()
        if b"dubious ownership" in found.stderr:
            raise UsageError(
                f"git does not trust {place}, which belongs to another user.",
                f"If you do, run: git config --global --add safe.directory {shlex.quote(str(place))}",
            )
        raise UsageError(
            f"{place} is not in the working tree of a git repository.",
            "Run `git init` there, or name the project's folder with --repo.",
        )

    @property
    def git(self) -> Git:
        return Git(self.root, {"GIT_LITERAL_PATHSPECS": "1"})

    @cached_property
    def common_dir(self) -> Path:
        """The git directory that all worktrees share."""
        return self.root / self.git.line("rev-parse", "--git-common-dir")

    @cached_property
    def config(self) -> dict[str, str]:
        rows = (row.partition("\n") for row in self.git.fields("config", "-z", "--list"))
        return {name: value for name, _, value in rows}

    def require_present(self, run_id: str) -> None:
        if not (self.root / ".git").exists():
            raise UsageError(
                f"The repository is no longer at {self.root}.",
                f"If it has moved: ralph-sandbox resume {run_id} --repo NEW-PLACE",
            )

    def head(self) -> str | None:
        """The commit at HEAD, or None before the first commit."""
        return self.git.optional("rev-parse", "-q", "--verify", "HEAD^{commit}")

    def tip(self, branch: str) -> str | None:
        return self.git.optional("rev-parse", "-q", "--verify", f"refs/heads/{branch}^{{commit}}")

    def identity(self) -> str | None:
        """The user as `Name <email>`, if they have told git who they are."""
        line = self.git.optional("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
        return line and line.rpartition("> ")[0] + ">"

    def is_mid_merge(self) -> bool:
        """Whether a merge, a rebase or the like is unfinished."""
        git_dir = Path(self.git.line("rev-parse", "--absolute-git-dir"))
        return any((git_dir / mark).exists() for mark in _UNFINISHED) or bool(self.git.run("ls-files", "-u"))

    def has(self, commit: str) -> bool:
        return self.git.optional("cat-file", "-e", f"{commit}^{{commit}}") is not None

    def first_complete(self, *commits: str | None) -> str:
        """The first of these that the repository has with all its history, or else the empty tree."""
        for commit in filter(None, commits):
            if self.git.optional("rev-list", "--quiet", "--objects", commit, "--not", "--all") is not None:
                return commit
        return self.git.line("hash-object", "-t", "tree", "--stdin")

    def contains(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is `commit` or in its history."""
        return self.git.optional("merge-base", "--is-ancestor", ancestor, commit) is not None

    def ignores(self, path: str) -> bool:
        """Whether git ignores `path`. It never ignores a tracked file."""
        return Git(self.root).optional("check-ignore", "-q", "--", path) is not None

    def merge_base(self, a: str | None, b: str) -> str | None:
        """The latest commit that both have, if any."""
        return a and self.git.optional("merge-base", a, b)

    def read(self, commit: str, path: str, limit: int = FILE_LIMIT) -> bytes | None:
        """A file's content in `commit`. None if it is absent, not a regular file or over `limit` bytes."""
        for row in self.git.fields("ls-tree", "-z", "-l", commit, "--", path):
            details, name = row.split("\t", 1)
            mode, _, blob, size = details.split()
            if name == path and mode in REGULAR_MODES and int(size) <= limit:
                return self.git.run("cat-file", "blob", blob)
        return None

    def blobs(self, ids: Sequence[str], limit: int, budget: int) -> dict[str, bytes]:
        """Reads blobs in order. Skips any that is missing, over `limit` bytes or past the total `budget`."""
        sizes = {}
        for row in self.git.line("cat-file", "--batch-check", stdin=_as_lines(ids)).splitlines():
            name, *details = row.split()
            if details[0] == "blob" and name not in sizes and int(details[1]) <= min(limit, budget):
                sizes[name] = int(details[1])
                budget -= sizes[name]
        found = {}
        with self.git.stream("cat-file", "--batch", stdin=_as_lines(sizes)) as output:
            for name, size in sizes.items():
                output.readline()
                found[name] = output.read(size + 1)[:size]
        return found

    def new_objects(self, a: str, b: str, limit: int = 5000) -> list[tuple[str, str]]:
        """The id and a path of each blob in the commits that `b` adds to `a`, deleted ones included."""
        with self.git.stream("rev-list", "--objects", f"{a}..{b}") as output:
            rows = (os.fsdecode(row[:-1]).partition(" ") for row in output)
            # Folders are listed too, so read on well past the limit.
            paths = dict(islice(((name, path) for name, _, path in rows if path), limit * 20))
        kinds = self.git.line("cat-file", "--batch-check=%(objecttype)", stdin=_as_lines(paths)).splitlines()
        return [item for item, kind in zip(paths.items(), kinds, strict=True) if kind == "blob"][:limit]

    def files(self, commit: str) -> list[str]:
        return self.git.fields("ls-tree", "-r", "-z", "--name-only", commit)

    def submodules(self, commit: str) -> dict[str, str]:
        """The commit of each submodule, by its path."""
        rows = (row.split("\t", 1) for row in self.git.fields("ls-tree", "-r", "-d", "-z", commit))
        return {path: details.split()[2] for details, path in rows if details.startswith(SUBMODULE_MODE)}

    def entries(self, a: str, b: str) -> list[TreeChange]:
        fields = self.git.fields(*_PLAIN_DIFF, "-z", "--raw", a, b)
        rows = zip(fields[::2], fields[1::2], strict=True)
        return [TreeChange(path, *details[1:].split()[:4]) for details, path in rows]

    def changes(self, a: str, b: str) -> list[Change]:
        fields = self.git.fields(*_PLAIN_DIFF, "-z", "--raw", "--numstat", a, b)
        # Two raw fields for each path come first, then one of line counts for each.
        raw = len(fields) // 3 * 2
        changes = []
        for details, counts in zip(fields[:raw:2], fields[raw:], strict=True):
            added, deleted, path = counts.split("\t", 2)
            changes.append(Change(path, cast(Status, details[-1]), _line_count(added), _line_count(deleted)))
        return changes

    def diff(self, a: str, b: str, paths: Sequence[str] = (), limit: int = DIFF_LIMIT) -> Diff:
        """A unified diff of at most `limit` bytes. The text is the agent's: sanitise it before display."""
        with self.git.stream("-c", "core.quotePath=false", *_PLAIN_DIFF, "-p", a, b, "--", *paths) as output:
            data = output.read(limit + 1)
        return Diff(data[:limit].decode(errors="replace"), len(data) > limit)

    def subjects(self, a: str, b: str) -> list[str]:
        """The subjects of the commits that `b` adds to `a`, oldest first."""
        listing = ("rev-list", "--reverse", "--topo-order", "--format=%s", f"{a}..{b}")
        with self.git.stream(*listing) as output:
            lines = output.read(SUBJECTS_LIMIT).decode(errors="replace").split("\n")
        return lines[1::2]


def _as_lines(names: Iterable[str]) -> bytes:
    return "".join(f"{name}\n" for name in names).encode()


def _line_count(count: str) -> int:
    return 0 if count == "-" else int(count)
