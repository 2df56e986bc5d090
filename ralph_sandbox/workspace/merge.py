"""Brings a run's work into the user's current branch. The result is worked out before anything is changed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ralph_sandbox.core.errors import InfrastructureError, RalphError
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.git import IDENTITY, Git, GitError
from ralph_sandbox.workspace.local import Versions
from ralph_sandbox.workspace.repo import SUBMODULE_MODE, Repo
from ralph_sandbox.workspace.snapshot import named

Leftovers = dict[str, local.Version | None]  # the user's uncommitted files, as a run took them in


@dataclass(frozen=True)
class Merged:
    commit: str
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    kind: Literal["merged already", "fast-forward", "merge", "squash"]
    into: str  # the current branch, or HEAD if there is none
    repo: Repo
    ours: str | None
    commit: str
    tree: str
    message: str
    leftovers: Leftovers

    def apply(self) -> Merged:
        """Moves the files, the index and the branch. Unrelated edits stay as they are, staged or not."""
        if self.kind == "merged already":
            return Merged(self.ours or self.commit)
        merged = Merged(self.commit) if self.kind == "fast-forward" else self._make_commit()
        with _locked_index(self.repo) as git:
            # Again, as the user may have taken a while to say yes.
            if self.repo.head() != self.ours:
                raise RalphError("HEAD has moved meanwhile, so nothing was merged.", "Run this again.")
            paths, disk, wanted = self.compare()
            local.stage(git, paths, disk)
            git.attempt("update-index", "-q", "--refresh")
            before = git.line("write-tree")
            with self.repo.git.with_spare_index() as spare:
                spare.run("read-tree", before)
                local.stage(spare, paths, wanted)
                after = spare.line("write-tree")
            # The files go first: if this is cut short, merging again finds them right and finishes.
            git.run("read-tree", "-m", "-u", before, after)
            try:
                git.run("update-ref", "-m", "ralph-sandbox merge", "HEAD", merged.commit, self.ours or "")
            except GitError:
                git.run("read-tree", "-m", "-u", after, before)
                raise
        return merged

    def compare(self) -> tuple[set[str], Versions, Versions]:
        """The paths to change, what is there and what should be. Raises if an edit would be lost."""
        repo = self.repo
        ours = local.committed(repo, self.ours) if self.ours else {}
        wanted, staged = local.committed(repo, self.tree), local.staged(repo.git)
        for path in repo.git.fields("diff-files", "--name-only", "-z", "--diff-filter=A"):
            staged.pop(path, None)  # `git add -N` stages no content
        paths = {path for path, _ in ours.items() ^ wanted.items()}
        disk = local.on_disk(repo, paths | self.leftovers.keys(), staged)
        # An uncommitted file that the run took in and then undid is still the run's to undo.
        paths.update(path for path, version in self.leftovers.items() if disk.get(path) == version)
        edited = set()
        for path in paths:
            safe = (ours.get(path), wanted.get(path), self.leftovers.get(path, ours.get(path)))
            if disk.get(path) not in safe and path in wanted and wanted[path] == self.leftovers.get(path):
                # The user has gone on with a file that the run never changed. It stays as it is on disk.
                disk[path] = wanted[path]
            if disk.get(path) not in safe or staged.get(path) not in safe:
                edited.add(path)
            if path in wanted and wanted[path][0] != SUBMODULE_MODE:
                edited.update(set(_in_the_way(repo.root, path)) - paths)
        if edited:
            raise RalphError(
                f"The merge would overwrite uncommitted edits to {named(edited)}, so nothing was changed.",
                "Commit them or move them aside, then merge again.",
            )
        return paths, disk, wanted

    def _make_commit(self) -> Merged:
        git = self.repo.git
        if any(git.optional("var", f"GIT_{role}_IDENT") is None for role in ("AUTHOR", "COMMITTER")):
            git = git.using(**IDENTITY)
        parents = (self.ours,) if self.kind == "squash" else (self.ours, self.commit)
        command = (
            "commit-tree",
            self.tree,
            *(word for parent in parents if parent for word in ("-p", parent)),
        )
        message, warnings = self.message.encode(errors="replace") + b"\n", []
        if git.optional("config", "--type=bool", "commit.gpgsign") == "true":
            try:
                return Merged(git.line(*command, "-S", stdin=message))
            except GitError:
                warnings.append("The commit could not be signed. To sign it: git commit --amend --no-edit -S")
        return Merged(git.line(*command, stdin=message), tuple(warnings))


def snapshot_of(repo: Repo, base: str, head: str | None) -> Leftovers:
    """The uncommitted files that a run's seed took in."""
    if base == head:
        return {}
    before, snapshot = local.committed(repo, head) if head else {}, local.committed(repo, base)
    return {path: snapshot.get(path) for path, _ in before.items() ^ snapshot.items()}


def plan_merge(
    repo: Repo,
    *,
    base: str,
    head: str | None,
    commit: str,
    squash: bool,
    message: str,
    refreshed: Leftovers | None = None,
) -> Plan:
    """Changes nothing; raises on a conflict or on newer local edits.

    `base` and `head` are the run's seed. `refreshed` holds the user's other files that the run took in.
    """
    git, ours = repo.git, repo.head()
    if repo.is_mid_merge():
        raise RalphError("A merge or rebase of yours is unfinished.", "Finish or abort it, then merge again.")
    into = git.optional("symbolic-ref", "-q", "--short", "HEAD") or "HEAD"
    if ours and repo.contains(ours, commit):
        return Plan("merged already", into, repo, ours, commit, "", message, {})
    leftovers = snapshot_of(repo, base, head) | (refreshed or {})
    if ours is None or repo.contains(commit, ours):
        tree = git.line("rev-parse", f"{commit}^{{tree}}")
        plan = Plan(
            "squash" if squash else "fast-forward", into, repo, ours, commit, tree, message, leftovers
        )
    else:
        # Once the user has merged the seed, its snapshot says nothing more about their files.
        tree = _merged_tree(repo, ours, commit, (refreshed or {}) if repo.contains(ours, base) else leftovers)
        if tree == git.line("rev-parse", f"{ours}^{{tree}}"):
            return Plan("merged already", into, repo, ours, commit, tree, message, {})
        plan = Plan("squash" if squash else "merge", into, repo, ours, commit, tree, message, leftovers)
    plan.compare()
    return plan


def _merged_tree(repo: Repo, ours: str, theirs: str, leftovers: Leftovers) -> str:
    ancestors = (repo.git.optional("merge-base", "--all", ours, theirs) or repo.git.line("mktree")).split()
    with repo.git.with_spare_index() as git, tempfile.TemporaryDirectory(prefix="ralph-merge-") as folder:
        if leftovers:
            # What the user has since committed just as the run found it is common ground, not a rival change.
            mine = local.committed(repo, ours)
            git.run("read-tree", ancestors[0])
            local.stage(git, [path for path in leftovers if mine.get(path) == leftovers[path]], mine)
            ancestors = [git.line("write-tree")]
        # `merge-tree --write-tree` would need no folder, but needs git 2.40 to be told the ancestor.
        place = {"GIT_DIR": git.line("rev-parse", "--absolute-git-dir"), "GIT_WORK_TREE": folder}
        aside = Git(Path(folder), {**git.env, **place, "GIT_LFS_SKIP_SMUDGE": "1"})
        aside.run("read-tree", "--no-sparse-checkout", ours)
        done = aside.attempt("merge-recursive", *ancestors, "--", ours, theirs)
        if done.returncode == 0:
            return aside.line("write-tree")
        clashes = [row.split("\t", 1)[1] for row in aside.fields("ls-files", "--unmerged", "-z")]
    if not clashes:
        raise GitError("merge", done.stderr + done.stdout)
    raise RalphError(
        f"The run's work conflicts with your commits in {named(clashes)}, so nothing was changed.",
        f"To settle it by hand: git -c core.hooksPath={os.devnull} merge {theirs[:12]}",
    )


def _in_the_way(root: Path, path: str) -> Iterator[str]:
    """Git would remove these without a word, if they are ignored."""
    if obstacle := local.obstacle(root, path):
        yield obstacle
    elif not (root / path).is_symlink():
        inside = (file for file in (root / path).rglob("*") if file.is_symlink() or not file.is_dir())
        yield from (file.relative_to(root).as_posix() for file in inside)


@contextmanager
def _locked_index(repo: Repo) -> Iterator[Git]:
    """A git that works on a copy of the index, under git's own lock. The copy replaces it on success."""
    index = repo.root / repo.git.line("rev-parse", "--git-path", "index")
    lock = index.with_name("index.lock")
    if not index.exists():
        repo.git.run("read-tree", "--empty")
    try:
        lock.touch(exist_ok=False)
    except OSError as error:
        raise InfrastructureError(
            f"Could not make {lock}: {error.strerror}.",
            "Wait for other git commands to end, then merge again.",
        ) from error
    try:
        shutil.copy2(index, lock)
        yield repo.git.using(GIT_INDEX_FILE=str(lock))
    except BaseException:
        lock.unlink()
        raise
    lock.replace(index)
