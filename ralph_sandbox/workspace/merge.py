"""Brings a run's work into the user's current branch. The result is worked out before anything is changed.

The commit that it makes is signed if `commit.gpgsign` is set. The run's own commits are never signed.
"""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.detached import call_detached
from ralph_sandbox.workspace.git import IDENTITY, Git, GitError
from ralph_sandbox.workspace.merge_files import TreeUpdate, merge_lock
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.snapshot import UncommittedVersions, snapshot_versions


@dataclass(frozen=True)
class MergeResult:
    commit: str
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class MergePlan:
    kind: Literal["merged already", "fast-forward", "merge", "squash"]
    into: str  # the current branch, or HEAD if there is none
    commit: str  # the run's
    message: str
    update: TreeUpdate

    def apply(self) -> MergeResult:
        """Updates the files, the index and the branch, in a process that finishes even if ours is killed."""
        if self.kind == "merged already":
            return MergeResult(self.update.ours or self.commit)
        merged = MergeResult(self.commit) if self.kind == "fast-forward" else self._make_commit()
        killed = InfrastructureError("The merge was stopped part-way.", "Merge again to finish it.")
        call_detached(partial(self.update.apply, merged.commit), killed)
        return merged

    def _make_commit(self) -> MergeResult:
        git, ours = self.update.repo.git, self.update.ours
        if any(git.optional("var", f"GIT_{role}_IDENT") is None for role in ("AUTHOR", "COMMITTER")):
            git = git.using(**IDENTITY)
        parents = filter(None, (ours,) if self.kind == "squash" else (ours, self.commit))
        command = ("commit-tree", self.update.tree, *(word for parent in parents for word in ("-p", parent)))
        message, warnings = self.message.encode(errors="replace") + b"\n", []
        if git.optional("config", "--type=bool", "commit.gpgsign") == "true":
            try:
                return MergeResult(git.line(*command, "-S", stdin=message))
            except GitError:
                warnings.append("The commit could not be signed. To sign it: git commit --amend --no-edit -S")
        return MergeResult(git.line(*command, stdin=message), tuple(warnings))


def plan_merge(
    repo: Repo,
    *,
    base: str,
    head: str | None,
    commit: str,
    squash: bool,
    message: str,
    refreshed: UncommittedVersions | None = None,
) -> MergePlan:
    """Works out the merge and changes nothing. Raises on a conflict, or if local edits would be lost.

    `base` and `head` are the run's seed. `refreshed` holds the user's other files that the run took in.
    """
    with merge_lock(repo):  # an earlier merge may still be moving HEAD
        git, ours = repo.git, repo.head()
    if repo.is_mid_merge():
        raise RalphError("A merge or rebase of yours is unfinished.", "Finish or abort it, then merge again.")
    into = git.optional("symbolic-ref", "-q", "--short", "HEAD") or "HEAD"
    if ours and repo.contains(ours, commit):
        return MergePlan("merged already", into, commit, message, TreeUpdate(repo, ours, "", {}))
    taken_in = snapshot_versions(repo, base, head) | (refreshed or {})
    kind: Literal["fast-forward", "merge"]
    if ours is None or repo.contains(commit, ours):
        kind, tree = "fast-forward", git.line("rev-parse", f"{commit}^{{tree}}")
    else:
        # Once the user has merged the seed, its snapshot says nothing more about their files.
        unmerged = (refreshed or {}) if repo.contains(ours, base) else taken_in
        kind, tree = "merge", _merged_tree(repo, ours, commit, unmerged)
        if tree == git.line("rev-parse", f"{ours}^{{tree}}"):
            return MergePlan("merged already", into, commit, message, TreeUpdate(repo, ours, tree, {}))
    update = TreeUpdate(repo, ours, tree, taken_in)
    update.compare()
    return MergePlan("squash" if squash else kind, into, commit, message, update)


def _merged_tree(repo: Repo, ours: str, theirs: str, taken_in: UncommittedVersions) -> str:
    ancestors = (repo.git.optional("merge-base", "--all", ours, theirs) or repo.git.line("mktree")).split()
    with repo.git.with_spare_index() as git, tempfile.TemporaryDirectory(prefix="ralph-merge-") as folder:
        if taken_in:
            # If the user has since committed such a file unchanged, treat it as part of the common ancestor.
            mine = local.committed(repo, ours)
            git.run("read-tree", ancestors[0])
            local.stage(git, [path for path in taken_in if mine.get(path) == taken_in[path]], mine)
            ancestors = [git.line("write-tree")]
        # `merge-tree --write-tree` would need no folder, but needs git 2.40 to be given the ancestor.
        place = {"GIT_DIR": git.line("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": folder}
        aside = Git(Path(folder), {**git.env, **place})
        options = ("-c", "core.sparseCheckout=false", *_harmless_drivers(repo, folder))
        aside.run(*options, "read-tree", ours)
        done = aside.attempt(*options, "merge-recursive", *ancestors, "--", ours, theirs)
        if done.returncode == 0:
            return aside.line(*options, "write-tree")
        clashes = [row.split("\t", 1)[1] for row in aside.fields("ls-files", "--unmerged", "-z")]
    if not clashes:
        raise GitError("merge", done.stderr + done.stdout)
    raise RalphError(
        f"The run's work conflicts with your commits in {list_paths(clashes)}, so nothing was changed.",
        f"To settle it by hand: git -c core.hooksPath={os.devnull} merge {theirs[:12]}",
    )


def _harmless_drivers(repo: Repo, folder: str) -> Iterator[str]:
    """Options for a git that works in `folder`, where the agent's unreviewed files are written.

    The user's filters and merge drivers are commands, and may name a script by its path in the repo. Filters
    are turned off, and merge drivers run in the user's own tree.
    """
    for name, command in repo.config.items():
        if re.fullmatch(r"filter\..+\.(?:clean|smudge|process)", name):
            yield from ("-c", f"{name}=", "-c", f"{name.rpartition('.')[0]}.required=false")
        elif re.fullmatch(r"merge\..+\.driver", name):
            command = re.sub(r"%.", lambda m: f"{folder}/{m[0]}" if m[0][1] in "OAB" else m[0], command)
            root = shlex.quote(str(repo.root)).replace("%", "%%")
            yield from ("-c", f"{name}=cd {root} || exit; {command}")
