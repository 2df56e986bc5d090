"""Reads the version of each file, as git's mode and object id, from a commit, an index or the disk."""

import os
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from ralph_sandbox.workspace.git import Git, nul_joined
from ralph_sandbox.workspace.repo import SUBMODULE_MODE, Repo

Version = tuple[str, str]  # mode and object id
Versions = dict[str, Version]


def committed(repo: Repo, tree: str) -> Versions:
    rows = (row.split("\t", 1) for row in repo.git.fields("ls-tree", "-r", "-z", tree))
    return {path: (details.split()[0], details.split()[2]) for details, path in rows}


def staged(git: Git) -> Versions:
    rows = (row.split("\t", 1) for row in git.fields("ls-files", "--stage", "-z"))
    return {path: (details.split()[0], details.split()[1]) for details, path in rows}


def stage(git: Git, paths: Collection[str], versions: Versions) -> None:
    """Sets these paths in the index, and removes those that `versions` lacks."""
    git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_joined(set(paths) - versions.keys()))
    rows = (f"{' '.join(versions[path])}\t{path}" for path in paths if path in versions)
    git.run("update-index", "-z", "--index-info", stdin=nul_joined(rows))


def on_disk(repo: Repo, paths: Collection[str], tracked: Versions) -> Versions:
    """Hashes these files, even ignored ones. For submodules and sparse paths, `tracked` is used."""
    present = {path for path in paths if is_file(repo.root, path)}
    sparse = {row[2:] for row in repo.git.fields("ls-files", "-z", "-t") if row[0] == "S"}
    assumed = {path for path in paths if path in sparse or tracked.get(path, "")[:1] == (SUBMODULE_MODE,)}
    with repo.git.with_spare_index() as git:
        # The tracked version tells git a file's mode and line endings where the disk cannot.
        stage(git, present | assumed, tracked)
        update = ("-c", "core.safecrlf=false", "update-index", "--add", "--replace", "-z", "--stdin")
        git.run(*update, stdin=nul_joined(present))
        return staged(git)


def is_file(root: Path, path: str) -> bool:
    """Whether `path` is a regular file or a link, with no link among its parent folders."""
    return obstacle(root, path) is None and ((root / path).is_symlink() or (root / path).is_file())


def obstacle(root: Path, path: str) -> str | None:
    """The link or file that stands where `path` needs a folder."""
    for folder in reversed(PurePosixPath(path).parents[:-1]):
        if (root / folder).is_symlink() or (os.path.lexists(root / folder) and not (root / folder).is_dir()):
            return str(folder)
    return None
