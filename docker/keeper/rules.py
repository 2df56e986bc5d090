"""The controller's rules, and the git configuration that follows from them."""

import json
import os
import re
from dataclasses import dataclass, field

import caches
import git
from caches import Cache
from git import GIT_DIR, HISTORY, PRIVATE
from passed import PassedSecrets

INCLUDED = PRIVATE / "included"
LFS_SETTINGS = {
    "filter.lfs.process": "git-lfs filter-process",
    "filter.lfs.required": "true",
    "lfs.skipdownloaderrors": "true",
}
KEEPER_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.protectHFS": "true",
    "core.safecrlf": "false",
    "core.looseCompression": "1",
    "checkout.workers": "0",
    "gc.auto": "0",
    # Ones in the agent's object store could say anything.
    "core.commitGraph": "false",
    "core.multiPackIndex": "false",
    "pack.useBitmaps": "false",
    # There is no server, whatever .lfsconfig says: give up on a missing object at once.
    "lfs.url": "http://127.0.0.1:1",
    "lfs.transfer.maxRetries": "1",
    "lfs.storage": str(HISTORY / "lfs"),
}


@dataclass
class Rules:
    branch: str
    hidden: str | None  # regular expressions
    protect: str
    guard_ignored: bool
    only: str | None
    always: list[str]
    withheld: list[str]
    dependencies: list[str]
    markers: list[str]  # only the first release's keeper reads these
    ignore: list[str]
    settings: dict[str, str]
    lfs: bool
    in_place: bool
    limit: int
    attributes_commit: str | None = None  # the user's; its .gitattributes hold for the protected files
    worktrees: set[str] = field(default_factory=set)  # the folders that `git worktree add` made
    _private: set[str] = field(default_factory=set)
    _vendored: set[str] = field(default_factory=set)
    caches: dict[str, Cache] = field(default_factory=dict)  # by folder
    passed: PassedSecrets = field(default_factory=lambda: PassedSecrets({}))
    _hidden_files: set[str] = field(default_factory=set)  # in lower case
    _hidden_parents: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._hidden = re.compile(self.hidden).match if self.hidden else None
        names = "|".join(map(re.escape, self.dependencies)).replace(r"\*", "[^/]*")
        self._dependency = re.compile(f"(?s)(?:.*?/)??(?:{names})(?=/|$)").match

    def set_hidden_files(self, paths: list[str]) -> None:
        """Sets the user's hidden files. Any other file that `hidden` matches is the agent's own."""
        self._hidden_files = {path.lower() for path in paths}
        self._hidden_parents = {parent for path in paths for parent in _parents(path)}

    def load(self, tracked: list[str]) -> None:
        """Learns which files came by --include, and which dependency folders the project commits."""
        included = {
            os.path.relpath(f"{parent}/{name}", INCLUDED)
            for parent, folders, names in os.walk(INCLUDED)
            for name in (*names, *(name for name in folders if os.path.islink(f"{parent}/{name}")))  # noqa: PTH114
        }
        self._private = {*self.withheld, *included}
        listing = "\0".join(tracked)
        if any(f"{name.lstrip('*')}/" in listing for name in self.dependencies):
            self._vendored = {found[0] for path in tracked if (found := self._dependency(path))}

    def is_hidden(self, path: str) -> bool:
        return bool(self._hidden and self._hidden(path))

    def is_hidden_file(self, path: str) -> bool:
        """Whether the user has a hidden file there, or one that a file there would displace."""
        if path in self._hidden_parents:
            return True
        return self.is_hidden(path) and not self._hidden_files.isdisjoint(_parents(f"{path.lower()}/"))

    def is_private(self, path: str) -> bool:
        """Whether no commit may add, change or delete the path: it is hidden, included or withheld."""
        return path in self._private or self.is_hidden_file(path)

    def is_dependency(self, path: str) -> bool:
        """Whether the path is in a dependency folder or a cache, so that no commit may add it."""
        if path in self.always:
            return False
        found = self._dependency(path)
        if found and found[0] not in self._vendored:
            return True
        return any(cache.holds(path) for cache in self.caches.values())

    def is_protected(self, path: str) -> bool:
        if self.only is not None and not re.match(self.only, path):
            return True
        return path not in self.always and re.match(self.protect, path) is not None

    def mark_caches(self, new_paths: list[str], committed: bool = False) -> None:
        """Learns the virtualenvs and caches among these paths."""
        for folder in sorted(caches.folders_of(new_paths) - self.caches.keys()):
            if self.is_dependency(folder):
                continue
            if found := caches.in_commits(folder, new_paths) if committed else caches.on_disk(folder):
                self.caches[folder] = found
                self.install()

    def review_caches(self) -> None:
        """Looks again at the known caches: one may have been removed, or have gained source files."""
        now = {folder: found for folder in self.caches if (found := caches.on_disk(folder))}
        if now != self.caches:
            self.caches = now
            self.install()

    def set_worktrees(self, folders: set[str]) -> None:
        if folders != self.worktrees:
            self.worktrees = folders
            self.install()

    def excludes(self) -> str:
        lines = [
            *self.dependencies,
            *(f"!{git.literal(folder)}" for folder in self._vendored),
            *(line for cache in self.caches.values() for line in cache.excludes()),
            *map(git.literal, self.worktrees),
            *self.ignore,
        ]
        return "".join(f"{line}\n" for line in lines)

    def config(self, sha256: bool, extra: dict[str, str] | None = None) -> str:
        settings = {"core.repositoryformatversion": str(int(sha256)), **self.settings, **(extra or {})}
        settings |= {"extensions.objectformat": "sha256"} if sha256 else {}
        settings |= LFS_SETTINGS if self.lfs else {}
        text = ""
        for name, value in settings.items():
            section, *middle, key = name.split(".")
            header = " ".join([section, *map(json.dumps, middle)])
            text += f"[{header}]\n{key} = {json.dumps(value or 'true')}\n"
        return text

    def install(self) -> None:
        git.replace(GIT_DIR / "config", self.config(len(git.head()) == 64, KEEPER_SETTINGS))
        git.replace(GIT_DIR / "info" / "exclude", self.excludes())


def _parents(path: str) -> list[str]:
    return [path[: slash.start()] for slash in re.finditer("/", path)]
