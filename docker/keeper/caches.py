"""Recognises virtualenvs and caches by what they hold, whatever their names.

After `python -m venv .`, a virtualenv shares its folder with source files. Then only its own parts count.
"""

import csv
import os
import posixpath
import re
from dataclasses import dataclass

import files
import git
from git import TREE

VENV, TAG = "pyvenv.cfg", "CACHEDIR.TAG"
_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55"  # from the Cache Directory Tagging Specification
_VENV_HEADER = re.compile("# created by (venv|virtualenv)", re.I)
_VERSIONED = ("lib/python", "lib/pypy", "include/python", "bin/python", "bin/pypy", "bin/pip", "bin/pip-")
_SHELLS = ("bat", "csh", "fish", "nu", "ps1", "xsh")  # the endings of the activation scripts
# What venv, virtualenv and uv make. Each package's RECORD names whatever else it installed.
# No name has a `*`, which would also match a source file such as bin/pip-sync.sh.
_PARTS = (
    VENV, TAG, ".lock", "lib64", "include/site", "bin/𝜋thon", "bin/pydoc.bat", "bin/activate_this.py",
    *(f"bin/{name}{major}" for name in ("python", "pypy", "pip") for major in ("", "[23]")),
    *(name + version for name in _VERSIONED for version in ("[23].[0-9]", "3.[1-9][0-9]", "3.[1-9][0-9]t")),
    "bin/[Aa]ctivate", *(f"bin/{name}.{shell}" for name in ("[Aa]ctivate", "deactivate") for shell in _SHELLS)
)  # fmt: skip
_PART = re.compile("(?:{})(?:/|$)".format("|".join(part.replace(".", r"\.") for part in _PARTS)))


@dataclass(frozen=True)
class Cache:
    folder: str  # ends in a slash, or is empty for the root
    whole: bool = True  # False if it shares the folder with source files
    installed: frozenset[str] = frozenset()  # files outside the usual parts

    def holds(self, path: str) -> bool:
        if not path.startswith(self.folder):
            return False
        return self.whole or path in self.installed or bool(_PART.match(path, len(self.folder)))

    def excludes(self) -> list[str]:
        start = git.literal(self.folder)
        if self.whole:
            return [start]
        return [*(start + part for part in _PARTS), *map(git.literal, sorted(self.installed))]


def folders_of(paths: list[str]) -> set[str]:
    """The folders in which one of these paths marks a virtualenv or a cache."""
    names = (path.rpartition("/") for path in paths if path.endswith((VENV, TAG)))
    return {folder + slash for folder, slash, name in names if name in (VENV, TAG)}


def on_disk(folder: str) -> Cache | None:
    """The virtualenv or cache in `folder`. None if there is none, or if the project commits it."""
    if files.is_regular(TREE / folder / VENV) and files.lstat(TREE / folder / "bin/python"):
        return None if _is_tracked(folder + VENV) else _virtualenv(folder)
    tagged = files.read(TREE / folder / TAG, len(_SIGNATURE)) == _SIGNATURE
    return Cache(folder) if tagged and folder and not _is_tracked(folder) else None


def in_commits(folder: str, paths: list[str]) -> Cache | None:
    """Like `on_disk`, for one that the agent committed among `paths` and may have deleted since."""
    if files.lstat(TREE / folder / VENV) or files.lstat(TREE / folder / TAG):
        return on_disk(folder)
    if folder + VENV in paths:
        return Cache(folder, whole=False) if f"{folder}bin/python" in paths else None
    return Cache(folder) if folder and not files.lstat(TREE / folder) and not _is_tracked(folder) else None


def repair_gitignores(known: dict[str, Cache], paths: list[str]) -> list[str]:
    """Removes the `*` that a new virtualenv writes to .gitignore, and returns the files it changed.

    Only a `*` that hides source files goes: in a shared folder, or among `paths` if its virtualenv is gone.
    """
    shared = {f"{folder}.gitignore" for folder, cache in known.items() if not cache.whole}
    left = {
        path
        for path in paths
        if path.endswith(".gitignore")
        and path.removesuffix(".gitignore") not in known
        and _VENV_HEADER.match(files.read(TREE / path, 100))
    }
    return [path for path in sorted(shared | left) if _remove_star(path)]


def _remove_star(name: str) -> bool:
    lines = files.read(TREE / name).splitlines()
    if "*" not in lines or any(line.startswith("!") for line in lines):
        return False
    committed = os.fsdecode(git.attempt("cat-file", "blob", f"HEAD:{name}").stdout)
    if "*" in (known := committed.splitlines()):
        return False
    added = "".join(f"{line}\n" for line in lines if line not in ("*", *known) and not line.startswith("# "))
    files.make_room(TREE / name)
    if text := "\n".join(filter(None, (committed, added))):
        (TREE / name).write_bytes(os.fsencode(text))
    return True


def _virtualenv(folder: str) -> Cache:
    parts = Cache(folder, whole=False, installed=_installed(folder))
    others = files.walk(folder, lambda path: parts.holds(path) or path == f"{folder}.gitignore")
    return parts if not folder or any(others) or _is_tracked(folder) else Cache(folder)


def _installed(folder: str) -> frozenset[str]:
    found = set()
    for record in (TREE / folder).glob("lib/*/site-packages/*.dist-info/RECORD"):
        packages = record.parent.parent.relative_to(TREE)
        for line in re.findall(r"(?m)^\"?\.\./[^\0\r\n]{1,1000}", files.read(record)):
            found.add(posixpath.normpath(f"{packages}/{next(csv.reader([line]))[0]}"))
    return frozenset(path for path in found if path.startswith(folder) and not path.startswith("../"))


def _is_tracked(path: str) -> bool:
    return bool(git.run("ls-tree", "HEAD", "--", path.rstrip("/")))
