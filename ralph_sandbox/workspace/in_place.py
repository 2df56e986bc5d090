"""For `--in-place`: the mounts of the user's working tree, and which files to cover or never commit.

Checkpoints still go to the run's branch, and `merge` then commits what is already in the user's tree. A file
that the user makes during the run has no cover, so it is committed like the agent's unless git ignores it.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.workspace.git import nul_joined
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules


def covered_paths(repo: Repo, rules: PathRules, secrets: Iterable[str], agents: set[str]) -> list[str]:
    """The hidden and secret paths to cover with empty mounts. For a link, that is its target in the tree.

    `agents` are the agent's own files, which stay visible whatever rule they match.
    """
    root = repo.root.resolve()
    targets = {Path(os.path.realpath(root / path)) for path in (*_hidden(root, rules, agents), *secrets)}
    return sorted(
        path.relative_to(root).as_posix()
        for path in targets
        if root in path.parents and path.exists() and not {root / ".git", *targets} & set(path.parents)
    )


def mounts(repo: Repo, git_volume: str, covered: list[str], scratch: Path) -> tuple[Mount, ...]:
    # An empty file and not /dev/null, which `git add` refuses.
    blank = scratch / "blank"
    blank.touch(0o444)
    # A mount point cannot be renamed. Otherwise the agent could move a covered file's folder, and find the
    # file uncovered at its new path in the next sandbox.
    pinned = sorted({folder for path in covered for folder in PurePosixPath(path).parents[:-1]})
    return (
        Mount(repo.root, WORKSPACE, writable=True),
        Mount(git_volume, f"{WORKSPACE}/.git", writable=True),
        *(Mount(repo.root / folder, f"{WORKSPACE}/{folder}", writable=True) for folder in pinned),
        *(Mount(None if (repo.root / path).is_dir() else blank, f"{WORKSPACE}/{path}") for path in covered),
    )


def local_only_files(repo: Repo) -> list[str]:
    """Tracked files whose copy on disk is not meant for commits: skip-worktree, or decrypted by a filter."""
    rows = repo.git.fields("ls-files", "-z", "-v")
    paths = nul_joined(row[2:] for row in rows)
    found = repo.git.fields("check-attr", "-z", "--stdin", "filter", stdin=paths)
    filtered = [
        path
        for path, name in zip(found[::3], found[2::3], strict=True)
        if name != "lfs" and {f"filter.{name}.clean", f"filter.{name}.process"} & repo.config.keys()
    ]
    return [row[2:] for row in rows if row[0] == "S" or row[0].islower()] + filtered


def _hidden(root: Path, rules: PathRules, agents: set[str]) -> Iterator[str]:
    if not rules.hidden:
        return
    own = agents | {str(folder) for path in agents for folder in PurePosixPath(path).parents}
    for parent, folders, files in os.walk(root):
        prefix = "" if Path(parent) == root else f"{Path(parent).relative_to(root).as_posix()}/"
        hidden = {name for name in (*folders, *files) if prefix + name in rules.hidden_paths} - {".git"}
        hidden = {name for name in hidden if prefix + name not in own}
        folders[:] = [name for name in folders if name not in hidden and name != ".git"]
        yield from (prefix + name for name in hidden)
