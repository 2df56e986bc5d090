"""Reads the user's files into memory, within limits, and notes each one that it leaves out.

Links are followed, since dotfile managers make them. But a skill or a plugin is often somebody else's work,
so a link never brings in more than a Markdown file from outside it, and never anything private.
"""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.units import format_size
from ralph_sandbox.user_claude.own_files.folder import ClaudeFolder, resolved
from ralph_sandbox.workspace.rules import Globs

# The copies are sent to each iteration's sandbox again, and kept in its memory.
MAX_BYTES = 20 << 20
MAX_FILES = 5000
MAX_DEPTH = 40  # of folders, and of imports, which Claude Code itself follows only 5 deep

_NEVER_COPIED = (".git", ".DS_Store", "__pycache__", ".in_use")
_TEXT = (".md", ".markdown", ".mdx", ".txt", ".rst")
# Code and comments are matched first, so that they are skipped: an @ in them is not an import.
_IMPORT = re.compile(
    r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|`[^`\n]*`|<!--.*?(?:-->|\Z)"
    r"|(?<![^\s\ufeff*_\[])@(?P<path>(?:\\ |[^\s\\#*\]])+)",
    re.DOTALL | re.MULTILINE,
)
_PRIVATE = "may hold a login, a key or history"


class Copier:
    """Collects files under their paths relative to the Claude folder, such as skills/deploy/SKILL.md."""

    def __init__(self, folder: ClaudeFolder, skip: tuple[str, ...]) -> None:
        self.files: dict[str, bytes] = {}
        self.executables: list[str] = []
        self.left_out: dict[str, str] = {}  # name: why
        self.skipped: list[str] = []
        self._folder = folder
        self._skip = Globs(skip)
        self._bytes: Counter[str] = Counter()  # by skill or plugin, as is `_seen`
        self._seen: Counter[str] = Counter()
        self._names: dict[Path, str] = {}  # of each file copied, by its resolved path

    def skips(self, name: str) -> bool:
        if name in self._skip:
            self.skipped.append(name)
        return name in self._skip

    def copy(self, path: Path, name: str, own_dir: Path) -> None:
        """Copies a file or a folder. From outside a skill or the resolved `own_dir`, only Markdown."""
        self._copy(path, name, (own_dir,), ())

    def copy_imports(self) -> None:
        """Copies what the Markdown files so far import with @, and points each import at its copy."""
        for name in [name for name in self.files if name.endswith(".md")]:
            self._follow_imports(self._folder.path / name, name, 1)

    def _copy(self, path: Path, name: str, own_dirs: tuple[Path, ...], parents: tuple[Path, ...]) -> None:
        if path.name in _NEVER_COPIED or self.skips(name):
            return
        self._count(name, self._seen, 1, MAX_FILES, f"{MAX_FILES:,} files")
        with self._reading(name):
            # Below the top, the folder that holds `path` is resolved already.
            real = resolved(path) if not parents or path.is_symlink() else path
            mode = real.stat().st_mode
            inside = any(real.is_relative_to(top) and not self._folder.contains_home(top) for top in own_dirs)
            if self._folder.is_private(real):
                self.left_out[name] = _PRIVATE
            elif stat.S_ISDIR(mode):
                self._copy_folder(real, name, own_dirs, parents, linked_in=real != path and not inside)
            elif not stat.S_ISREG(mode):
                self.left_out[name] = "is not a regular file"
            elif inside or real.suffix.lower() == ".md":
                self._take(real, name)
            else:
                self.left_out[name] = "is linked from elsewhere, and is not Markdown"

    def _copy_folder(
        self, real: Path, name: str, own_dirs: tuple[Path, ...], parents: tuple[Path, ...], linked_in: bool
    ) -> None:
        kind, *rest = name.split("/")
        is_skill = kind == "skills" and len(rest) == 1 and (real / "SKILL.md").is_file()
        if len(parents) > MAX_DEPTH:
            self.left_out[name] = f"is more than {MAX_DEPTH} folders deep"
        elif real in parents or self._folder.contains_home(real):
            self.left_out[name] = "links back to a folder above it"
        elif linked_in and not is_skill and rest and kind in ("skills", "plugins"):
            self.left_out[name] = "links to a folder elsewhere"
        else:
            if is_skill:  # the whole folder may be a link, or each of its files
                instructions = resolved(real / "SKILL.md")
                own_dirs += (real, instructions.parent) if instructions.name == "SKILL.md" else (real,)
            for entry in sorted(real.iterdir()):
                self._copy(entry, f"{name}/{entry.name}", own_dirs, (*parents, real))

    def _take(self, real: Path, name: str) -> None:
        status = real.stat()
        self._count(name, self._bytes, status.st_size, MAX_BYTES, format_size(MAX_BYTES))
        with real.open("rb") as file:
            self.files[name] = file.read(status.st_size)
        self._names.setdefault(real, name)
        if status.st_mode & stat.S_IXUSR:
            self.executables.append(name)

    def _count(self, name: str, counter: Counter[str], amount: int, limit: int, shown: str) -> None:
        counter["/".join(name.split("/")[:2])] += amount
        if counter.total() > limit:
            ((largest, _),) = counter.most_common(1)
            raise UsageError(
                f"Your Claude files come to more than the limit of {shown}. The largest part is {largest}.",
                f'Leave it out with skip = ["{largest}"] under [claude] in {locations.user_file()}.',
            )

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.left_out[name] = f"cannot be read: {error.strerror}"

    def _follow_imports(self, path: Path, name: str, depth: int) -> None:
        def pointed_at_copy(match: re.Match[str]) -> str:
            copied = match["path"] and self._import(match["path"].replace("\\ ", " "), path, depth)
            return "@~/.claude/" + copied.replace(" ", "\\ ") if copied else match[0]

        text = _IMPORT.sub(pointed_at_copy, self.files[name].decode(errors="surrogateescape"))
        self.files[name] = text.encode(errors="surrogateescape")

    def _import(self, written: str, importer: Path, depth: int) -> str | None:
        """Copies one import and returns the copy's name. Returns None for a word such as @someone."""
        if "\0" in written or depth > MAX_DEPTH:
            return None
        target = os.path.expanduser(written) if written.startswith("~/") else written  # noqa: PTH111
        places = [Path(os.path.normpath(start.parent / target)) for start in (resolved(importer), importer)]
        path = next(filter(os.path.isfile, places), None)
        if path is None:
            if written.lower().endswith(_TEXT):
                self.left_out[f"@{written}"] = "does not exist"
            return None
        real, own = resolved(path), self._folder.path
        name = path.relative_to(own).as_posix() if path.is_relative_to(own) else ""
        if real in self._names:
            return self._names[real]
        if self._folder.is_private(real):
            self.left_out[f"@{written}"] = _PRIVATE
        elif real.suffix.lower() not in _TEXT:
            self.left_out[f"@{written}"] = "is neither Markdown nor plain text"
        elif not self.skips(name or f"imports/{path.name}"):
            # A file of the folder keeps its place, where other instructions may mention it.
            if name.startswith("plugins/") or not name.lower().endswith(_TEXT):
                name = f"imports/{len(self.files)}/{real.name}"
            with self._reading(f"@{written}"):
                self._count(name, self._seen, 1, MAX_FILES, f"{MAX_FILES:,} files")
                self._take(real, name)
                self._follow_imports(path, name, depth + 1)
                return name
        return None
