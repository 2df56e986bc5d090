"""A run's workspace: made from the user's repository, and brought back to it one checkpoint at a time.

The keeper commits first and the user's branch follows, so whenever the controller dies, the next checkpoint
brings whatever the branch still lacks.
"""

import os
import shlex
import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import RESUME, InfrastructureError, UsageError
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import SANDBOX_USER, Engine, Mount
from ralph_sandbox.sandbox.heartbeat import DEFAULT_TIMEOUT
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.workspace import in_place, lfs
from ralph_sandbox.workspace.branch import PREFIX, MoveLog, RefusedCommitError, advance, import_pack
from ralph_sandbox.workspace.git import Author
from ralph_sandbox.workspace.keeper import AnswerTooLargeError, Keeper
from ralph_sandbox.workspace.keeper_rules import keeper_rules
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.reports import OLDER_KEEPER, Checkpoint, checkpoint_from, refused_checkpoint
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import SUBJECT, included_files, snapshot, task_lists_missing_from
from ralph_sandbox.workspace.start_warnings import start_warnings
from ralph_sandbox.workspace.upload import Uploader
from ralph_sandbox.workspace.withheld import Withheld

# The most new content in one checkpoint: several times the largest file that a git host accepts.
# Half is for the workspace's files, and half for the agent's own commits.
CHECKPOINT_LIMIT = 512 * MIB
# workspace: the files and the agent's .git. A sandbox can write to it.
# history: the git and LFS objects that the agent's .git borrows. A sandbox can only read it.
# keeper: the keeper's own git directory, and the included files as the user gave them. No sandbox has it.
VOLUMES = ("workspace", "history", "keeper")


@dataclass(frozen=True)
class Seed:
    base: str  # the commit that the run starts from: `head`, plus any uncommitted files
    head: str | None  # the user's commit; None in a repository with no commits
    branch: str
    warnings: tuple[str, ...] = ()
    user_commit: str | None = None  # on reopening: the branch as the user left it, if they changed it


@dataclass(frozen=True)
class DiskUsage:
    used: int
    free: int


class Workspace:
    """A run's volumes and their keeper. No sandbox may be at work during any call except `usage`."""

    def __init__(
        self,
        engine: Engine,
        repo: Repo,
        run_id: str,
        image: str,
        rules: PathRules,
        scratch: Path,
        runtime: str | None = None,
        limit: int = CHECKPOINT_LIMIT,
        heartbeat_timeout: float = DEFAULT_TIMEOUT,
        branch: str | None = None,
        author: Author | None = None,
        attributes_commit: str = "",
    ) -> None:
        self._attributes_commit = attributes_commit  # the user's own, if the workspace starts at a later one
        self._engine, self._repo, self._run_id, self._image = engine, repo, run_id, image
        self._rules, self._scratch, self._runtime, self._limit = rules, scratch, runtime, limit
        self._heartbeat_timeout = heartbeat_timeout
        self._lock = threading.RLock()
        self._keeper: Keeper | None = None
        self._volumes: dict[str, str] = {}
        self._withheld = Withheld(repo, rules, scratch)
        self._branch, self._author = branch or f"{PREFIX}/{run_id}", author
        self._commit = ""  # the latest checkpoint that the user's repository was given
        self._start_points: tuple[str | None, ...] = ()  # older commits, in case it has lost that one
        self._moves = MoveLog(repo, scratch / "moves")
        self._used = 0
        self.mounts: tuple[Mount, ...] = ()

    @cached_property
    def user(self) -> str:
        return self._engine.user_owning(self._repo.root) if self._rules.in_place else SANDBOX_USER

    def prepare(self, others: Mapping[str, str] | None = None) -> dict[str, str]:
        """Makes the volumes and sets `mounts`, so that sandboxes can start while the files arrive.

        The volumes of `others` (purpose: owner) are made in the same step. Returns the names of all.
        """
        engine, run_id = self._engine, self._run_id
        self._scratch.mkdir(parents=True, exist_ok=True)
        if engine.has_volume(run_id, "keeper") and not all(engine.has_volume(run_id, p) for p in VOLUMES):
            # With its old state, the keeper would commit the lost files as deletions.
            engine.remove_volume(run_id, "keeper")
        self._volumes = engine.ensure_volumes(run_id, {**dict.fromkeys(VOLUMES, self.user), **(others or {})})
        tree: tuple[Mount, ...] = (Mount(self._volumes["workspace"], WORKSPACE, writable=True),)
        if self._rules.in_place:
            covered = self._withheld.cover(self._branch)
            tree = in_place.mounts(self._repo, self._volumes["workspace"], covered, self._scratch)
        self.mounts = (*tree, Mount(self._volumes["history"], "/history"))
        return self._volumes

    def seed(self, start: str | None = None) -> Seed:
        """Fills the workspace and makes the run's branch. Safe to repeat after a crash."""
        with self._lock:
            seed = self.fill(start)
            old = self._abandoned_seed(seed.base)
            self._branch = advance(self._repo, self._run_id, self._branch, old, seed.base)
            return replace(seed, branch=self._branch)

    def fill(self, start: str | None = None) -> Seed:
        """Fills the workspace from the commit `start`, or else from HEAD and the uncommitted files."""
        repo = self._repo
        with self._lock, ThreadPoolExecutor() as pool:
            head = start or repo.head()
            self._scratch.mkdir(parents=True, exist_ok=True)
            self._withheld.hidden.begin(head)
            starting = pool.submit(self._restart_keeper)
            found = task_lists_missing_from(repo, self._rules, start) if start else self._withheld.uncommitted
            base = snapshot(repo, head, found, self._author)
            included = included_files(repo, self._rules, found)
            finding_warnings = pool.submit(list, start_warnings(repo, self._rules, base, found, included))
            uploader = Uploader(repo, starting.result())
            uploader.fill(base, included)
            self._commit, self._start_points = base, (base, head)
            warnings = (*finding_warnings.result(), *uploader.warnings, *self._guard_warnings())
            return Seed(base, head, self._branch, warnings)

    def reopen(self, seed: Seed, branch: str, commit: str) -> Seed:
        """Continues from `commit`, the last recorded checkpoint, and takes in the user's later commits.

        Those become the version that protected paths and the task list are put back to. A branch that the
        user has reset stays reset.

        The next checkpoint recovers an interrupted iteration's files, and commits that the repository lost.
        """
        repo = self._repo
        repo.require_present(self._run_id)
        with self._lock:
            self._branch, self._start_points = branch, (seed.base, seed.head)
            tip = repo.tip(branch) or commit
            user_commit = self._moves.user_commit(tip, commit)
            self._withheld.hidden.resume(commit, user_commit)
            keeper = self._restart_keeper()
            uploader = Uploader(repo, keeper)
            filled, lost = keeper.ask("recover")["filled"], not repo.has(commit)
            if lost and (not filled or tip != commit):
                raise UsageError(
                    f"The run's last checkpoint, {commit[:12]}, is gone from {repo.root}.",
                    f"Rename {branch} and resume, to get it back." if filled else "Start a new run.",
                )
            if not filled:
                uploader.fill(commit, included_files(repo, self._rules, self._withheld.uncommitted))
            if tip != commit and (clashes := uploader.take_in(tip, commit)):
                uploader.warnings.append(
                    f"Your commits and the cut iteration both changed {list_paths(clashes)}."
                    " Your version was kept; the other is in the branch's history."
                )
            self._commit = tip
            if not lost:
                self._branch = advance(repo, self._run_id, branch, tip, tip)
            warnings = tuple(dict.fromkeys([*uploader.warnings, *self._guard_warnings()]))
            return Seed(seed.base, seed.head, self._branch, warnings, user_commit)

    def checkpoint(self, message: str) -> Checkpoint:
        """Commits the workspace to the run's branch. With nothing new, it returns the previous commit."""
        with self._lock:
            try:
                return self._checkpoint(message)
            except AnswerTooLargeError:
                cause = f"it is larger than {format_size(self._limit)}"
            except RefusedCommitError as error:
                cause = str(error)
            except OSError as error:
                raise InfrastructureError(f"Could not store the checkpoint: {error}.", RESUME) from error
            self._live_keeper().ask("rewind", commit=self._commit)
            return refused_checkpoint(self._commit, self._branch, cause)

    def rehearse_checkpoint(self, message: str) -> Checkpoint:
        """Leaves the workspace as `checkpoint` would, but brings nothing back to the user's repository."""
        with self._lock, Path(os.devnull).open("wb") as nowhere:
            ask = self._live_keeper().ask
            answer = ask("checkpoint", sink=nowhere, cap=self._limit, message=message, known=self._commit)
            return checkpoint_from(answer, self._branch, self._withheld.passed.secrets)

    def write(self, path: str, data: bytes) -> None:
        """Writes a regular file at `path` in the workspace, replacing whatever is there."""
        with self._lock:
            self._live_keeper().ask("write", lambda upload: upload.write(data), path=path)

    def restore(self, commit: str, paths: list[str]) -> None:
        """Brings deleted files back as `commit` has them."""
        with self._lock:
            if not self._ask_if_able("restore", commit=commit, paths=paths):
                for path in paths:
                    if (data := self._repo.read(commit, path)) is not None:
                        self.write(path, data)

    def begin_setup(self) -> None:
        """Tells the keeper that the next checkpoint's changes come from the set-up, not from the agent."""
        self._ask_if_able("begin_setup")

    def begin_check(self) -> None:
        """Records the state that `discard` returns to after a check. No agent may work until then."""
        self._ask_if_able("begin_check")

    def discard(self) -> None:
        """Undoes what a check changed. Ignored files stay, and with `--in-place` no edit is lost."""
        with self._lock:
            if self._keeper and not self._keeper.alive and "account" not in self._keeper.abilities:
                # An older keeper loses track of a check when it dies. After this fault the workspace is new.
                raise InfrastructureError("The workspace's keeper stopped during a check.", RESUME)
            self._live_keeper().ask("discard")

    @contextmanager
    def clean_checkout(self) -> Iterator[tuple[Mount, ...]]:
        """Yields mounts that hold only the last checkpoint, and the included files as the user gave them."""
        self._engine.remove_volume(self._run_id, "clean")
        try:
            volume = self._engine.ensure_volume(self._run_id, "clean", self.user)
            tree = Mount(volume, WORKSPACE, writable=True)
            shared = Mount(self._volumes["history"], "/history")
            keeper = self._new_keeper((tree,))
            try:
                self._guard_attributes(keeper)
                keeper.ask("copy", commit=self._commit)
            finally:
                keeper.remove()
            yield tree, shared
        finally:
            # The next checkout, or the end of the run, removes one that is still in use.
            with suppress(InfrastructureError):
                self._engine.remove_volume(self._run_id, "clean")

    def usage(self) -> DiskUsage:
        """The disk space used and free. Any thread may ask. It waits for no long job, so `used` can lag."""
        free = shutil.disk_usage(self._repo.common_dir).free
        if self._lock.acquire(blocking=False):
            try:
                if self._keeper and self._keeper.alive:
                    answer = self._keeper.ask("usage")
                    self._used, free = answer["used"], min(free, answer["free"])
            finally:
                self._lock.release()
        return DiskUsage(self._used, free)

    def close(self) -> None:
        """Removes the keeper. The volumes stay."""
        with self._lock:
            if self._keeper:
                self._keeper.remove()

    def rescue_hint(self) -> str:
        """A command that saves the workspace's files, stranded ones included."""
        if self._rules.in_place:
            return f"git -C {shlex.quote(str(self._repo.root))} status"
        archive = f"tar -c -C {WORKSPACE} --exclude=./.git . > rescued-{self._run_id}.tar"
        return self._engine.command_line(self._image, self._volumes["workspace"], WORKSPACE, archive)

    def _checkpoint(self, message: str) -> Checkpoint:
        repo, old = self._repo, self._commit
        repo.require_present(self._run_id)
        keeper, tip = self._live_keeper(), repo.tip(self._branch)
        self._guard_attributes(keeper)
        # Without its branch, `git gc` may have taken the run's commits. The keeper has them all.
        known = old if tip == old else repo.first_complete(old, *self._start_points)
        cap = self._limit if known == old else shutil.disk_usage(repo.common_dir).free // 2
        with tempfile.TemporaryFile(dir=self._scratch, buffering=0) as pack:
            answer = keeper.ask("checkpoint", sink=pack, cap=cap, message=message, known=known)
            commit, notes = answer["commit"], answer["notes"]
            if commit != known:
                import_pack(repo, pack, commit, old, self._withheld.passed, self._run_id)
        if commit != old:
            if missing := lfs.download(repo, keeper, old, commit, self._limit, self._withheld.passed):
                notes.append(f"The content of {len(missing)} LFS pointer(s) is missing, or holds a secret.")
            self._moves.record(old, commit)
        if commit != old or tip is None:
            branch = advance(repo, self._run_id, self._branch, old, commit)
            if branch != self._branch:
                notes.append(
                    f"{self._branch} was checked out or changed on the host; the run goes on in {branch}."
                )
            elif tip is None:
                notes.append(f"{branch} was deleted on the host, and has been put back.")
            self._commit, self._branch = commit, branch
        return checkpoint_from(answer, self._branch, self._withheld.passed.secrets)

    def _ask_if_able(self, action: str, **details: Any) -> bool:
        """Sends a request that older keepers lack. Returns False, having sent nothing, to one of those."""
        with self._lock:
            keeper = self._live_keeper()
            if able := "account" in keeper.abilities:
                keeper.ask(action, **details)
            return able

    def _guard_attributes(self, keeper: Keeper) -> None:
        """Has the keeper convert protected files by the attributes that the run began with."""
        if (self._rules.protect or self._rules.scope) and "attributes" in keeper.abilities:
            keeper.ask("guard_attributes", commit=self._attributes_commit or self._start_points[0])

    def _guard_warnings(self) -> list[str]:
        older = [] if "account" in self._live_keeper().abilities else [OLDER_KEEPER]
        return [*older, *self._withheld.passed.warnings()]

    def _abandoned_seed(self, base: str) -> str:
        """The branch's tip if it holds only a seed that a crash left unrecorded, or else an empty string."""
        tip = self._repo.tip(self._branch)
        return tip if tip and self._repo.subjects(base, tip) in ([], [SUBJECT]) else ""

    def _live_keeper(self) -> Keeper:
        if self._keeper and self._keeper.alive:
            return self._keeper
        keeper = self._restart_keeper()
        if not keeper.ask("recover")["filled"]:
            keeper.remove()
            raise InfrastructureError("The workspace's volumes are gone.", "Run `ralph-sandbox resume`.")
        return keeper

    def _restart_keeper(self) -> Keeper:
        if self._keeper:
            self._keeper.remove()
        if not self.mounts:
            self.prepare()
        self._keeper = self._new_keeper(self.mounts[:-1])
        return self._keeper

    def _new_keeper(self, tree: tuple[Mount, ...]) -> Keeper:
        own = (Mount(self._volumes[name], f"/{name}", writable=True) for name in ("history", "keeper"))
        mounts, timeout = (*tree, *own), self._heartbeat_timeout
        keeper = Keeper(self._engine, self._run_id, self._image, self.user, self._runtime, mounts, timeout)
        withheld, branch = self._withheld, self._branch
        rules = keeper_rules(self._repo, self._rules, withheld.never_committed(branch), self._limit)
        keeper.configure(branch=branch, **rules)
        if "account" in keeper.abilities:
            keeper.ask("withhold", hidden=withheld.hidden_files(branch), values=withheld.passed.secrets)
        if self._author:  # only a run that began with today's keeper can have one
            keeper.ask("set_author", name=self._author[0], email=self._author[1])
        return keeper
