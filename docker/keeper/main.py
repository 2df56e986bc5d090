"""The keeper: makes the workspace and takes its checkpoints, serving one controller request at a time.

It may be killed at any instant. Its HEAD moves in one step, and `recover` rebuilds the rest from that.
"""

import fcntl
import json
import os
import tarfile
from pathlib import Path
from typing import Any

import agent_git
import attributes
import checkout
import files
import git
import ignored
import index
import undo
import wire
from background import in_background
from checkpoint import Checkpoint
from git import GIT_DIR, HISTORY, INDEX, PRIVATE, TREE, GitError
from passed import SETTING_UP, PassedSecrets
from rules import INCLUDED, Rules
from usage import DiskMeter

FILLED = PRIVATE / "filled"
LISTED = 100  # paths or notes in one answer
# What this keeper can do that the first release's could not. A resumed run may still have that one.
ABILITIES = (
    "account",  # withhold, restore, begin_check and begin_setup
    "attributes",  # guard_attributes
    "pulse",  # signs of life while it works
)

Answer = dict[str, Any] | None


class Keeper:
    """Each public method is an action: a request names it, and the request's fields are its arguments."""

    rules: Rules
    body: wire.Body

    def __init__(self) -> None:
        self._meter = DiskMeter()
        self._lock_fd: int | None = None
        self._keep_files = False  # True if the workspace has files already, which may hold newer work
        self._checkpoint: Checkpoint | None = None  # one whose notes the controller has not had yet

    def configure(self, **rules: Any) -> Answer:
        """Takes the rules. Never add a field, as an older keeper would crash on it: add an action."""
        self.rules = Rules(**rules)
        self._keep_files = self.rules.in_place
        return {"abilities": ABILITIES}

    def withhold(self, hidden: list[str], values: dict[str, str]) -> None:
        """Takes the user's hidden files, and each spelling of a secret value with its variable's name."""
        self.rules.set_hidden_files(hidden)
        self.rules.passed = PassedSecrets(values)

    def set_author(self, name: str, email: str) -> None:
        git.ENVIRONMENT.update(GIT_AUTHOR_NAME=name, GIT_AUTHOR_EMAIL=email)

    def guard_attributes(self, commit: str) -> None:
        self.rules.attributes_commit = commit

    def erase(self, sha256: bool, shallow: list[str]) -> None:
        self._lock()
        if not self._keep_files:
            FILLED.unlink(missing_ok=True)
            files.empty(TREE)
        for path in {*PRIVATE.iterdir(), *HISTORY.iterdir()} - {FILLED}:
            files.remove(path)
        for folder in (GIT_DIR / "refs", GIT_DIR / "info", HISTORY / "objects" / "pack"):
            folder.mkdir(parents=True)
        if shallow:
            git.replace(GIT_DIR / "shallow", "\n".join([*shallow, ""]))
        git.set_head("0" * (64 if sha256 else 40))
        self.rules.install()

    def store_pack(self) -> None:
        with git.piped("index-pack", "--stdin") as store:
            while piece := self.body.read(wire.PIECE):
                store.input.write(piece)

    def store_files(self, kind: str) -> None:
        with tarfile.open(fileobj=self.body, mode="r|") as archive:
            # They are the user's own files, whose links stay links wherever they lead.
            archive.extraction_filter = lambda member, _: member
            for member in archive:
                member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
                archive.extract(member, INCLUDED if kind == "included" else HISTORY / "lfs")

    def fill(self, commit: str, refs: list[str], submodules: checkout.Submodules) -> None:
        git.set_head(commit)
        git.replace(ignored.USERS_COMMIT, commit)
        ids = "\n".join(ref[: len(commit)] for ref in refs).encode()
        kinds = git.run("cat-file", "--batch-check", stdin=ids).splitlines()
        known = (ref for ref, kind in zip(refs, kinds, strict=False) if not kind.endswith(b"missing"))
        git.replace(agent_git.USER_REFS, "".join(f"{ref}\n" for ref in known))
        if self._keep_files:
            git.run("read-tree", commit)
        else:
            checkout.check_out(self.rules, commit, INDEX)
            checkout.copy_included()
        self._load()
        checkout.update_submodules(self.rules, submodules)
        if self._keep_files:
            index.status(self.rules)  # refreshes the index's file times, before the agent gets a copy
        agent_git.rebuild(self.rules, commit, self.rules.branch, INDEX)
        FILLED.touch()

    def recover(self) -> Answer:
        """Restores the keeper's state after a restart. `filled` is False if the workspace needs filling."""
        self._lock()
        if not FILLED.exists():
            return {"filled": False}
        for lock in (*GIT_DIR.glob("*.lock"), *PRIVATE.glob("*.lock")):
            lock.unlink()
        try:
            self.rules.install()
            self._reset(git.head())
            if self.rules.in_place:
                undo.BEFORE_CHECK.unlink(missing_ok=True)  # the user may have edited files since that check
            self.discard()
        except (GitError, OSError, ValueError) as error:
            if git.is_disk_full(error):
                raise
            # A power cut can leave our own files empty. The workspace's are still worth having.
            self._keep_files = True
            return {"filled": False}
        return {"filled": True}

    def rewind(self, commit: str) -> None:
        """Forgets the commits that the controller refused. The files stay as they are."""
        self._reset(commit)
        self._renew_agent_git()

    def take_in(self, tip: str, known: str, submodules: checkout.Submodules) -> Answer:
        """Merges in `tip`, which is what the user has made of the branch since `known`."""
        added = git.merge_base(known, tip) == known
        if tip == git.head() or (added and git.merge_base("HEAD", tip) == tip):
            return {"clashes": []}  # we have it already, but a crash kept that from being recorded
        self._checkpoint = self._take_checkpoint("Recover the files of a cut iteration")
        self._checkpoint.unreport_edits_in(tip)
        ours = git.head()
        base = git.merge_base(ours, tip) if added else known
        clashes = index.merge(git.diff(base, tip), self.rules, overrule=True)
        merged = tip
        if ours != base:
            merged = git.commit(git.line("write-tree"), (tip, ours), "Merge the cut iteration")
        git.replace(ignored.USERS_COMMIT, tip)
        git.set_head(merged)
        checkout.update_submodules(self.rules, submodules)
        self._renew_agent_git()
        return {"clashes": clashes[:LISTED]}

    def checkpoint(self, message: str, known: str) -> Answer:
        """Takes a checkpoint, and sends a pack of what it adds to `known`, which the controller has."""
        earlier, self._checkpoint = self._checkpoint or Checkpoint(self.rules), None
        taken = self._take_checkpoint(message)
        if git.head() != known:
            with git.piped("pack-objects", "--revs", "--stdout", "-q") as pack:
                pack.input.write(f"{git.head()}\n^{known}\n".encode())
                pack.input.close()
                wire.send_data(pack.output)
        return {
            "commit": git.head(),
            "restored": [*earlier.restored, *taken.restored][:LISTED],
            "notes": list(dict.fromkeys([*earlier.notes, *taken.notes]))[:LISTED],
            "stranded": bool(taken.left_out) and not self.rules.in_place,
        }

    def send_lfs(self, path: str) -> None:
        if files.is_regular(HISTORY / "lfs" / path):
            with (HISTORY / "lfs" / path).open("rb") as file:
                wire.send_data(file)

    def write(self, path: str) -> None:
        files.make_room(TREE / path)
        (TREE / path).write_bytes(self.body.readall())

    def restore(self, commit: str, paths: list[str]) -> None:
        """Brings deleted files back as `commit` has them."""
        wanted, changes = set(paths), git.diff("HEAD", commit)
        index.apply({path: new for path, _, new in changes if path in wanted}, self.rules)

    def begin_setup(self) -> None:
        """Marks the changes that the next checkpoint finds as made by the set-up."""
        SETTING_UP.touch()

    def begin_check(self) -> None:
        """Records the present state, so that `discard` can undo what a check changes."""
        try:
            with in_background(files.remove_fifos):
                undo.record_differences(self.rules)
        except GitError as error:
            # The last checkpoint reported that git cannot read this tree. Nothing will be undone.
            if git.is_disk_full(error):
                raise

    def discard(self) -> None:
        if undo.BEFORE_CHECK.exists():
            files.unlock(TREE)
            with in_background(files.remove_fifos):
                undo.discard(self.rules)
            self._renew_agent_git()

    def copy(self, commit: str) -> None:
        """Checks out `commit` in a second keeper's empty volume, leaving the first one's state unchanged."""
        spare = Path("/tmp")
        checkout.check_out(self.rules, commit, spare / "index")
        env = {"GIT_INDEX_FILE": str(spare / "index")}
        attributes.write_again(attributes.pin(self.rules, commit, [], **env), **env)
        checkout.check_out_submodules(self.rules, checkout.recorded_submodules(), spare)
        checkout.copy_included()
        agent_git.rebuild(self.rules, commit, self.rules.branch, spare / "index")

    def usage(self) -> Answer:
        return self._meter.read()

    def _take_checkpoint(self, message: str) -> Checkpoint:
        undo.BEFORE_CHECK.unlink(missing_ok=True)
        taken = Checkpoint(self.rules)
        try:
            with in_background(files.remove_fifos):
                taken.take(message)
        except (GitError, OSError, RecursionError) as error:
            if git.is_disk_full(error):
                raise
            # The agent most likely caused this, so report it for the next iteration to fix.
            self._reset(git.head())
            taken.notes = [f"The latest work could not be committed: {error}"[:1000]]
            taken.left_out = {".": "failed"}
        SETTING_UP.unlink(missing_ok=True)
        return taken

    def _reset(self, commit: str) -> None:
        files.unlock(TREE)
        git.set_head(commit)
        if git.attempt("read-tree", "--reset", commit).returncode:
            # `--reset` reads some files to keep their index entries, and a bad .gitattributes fails that.
            INDEX.unlink(missing_ok=True)
            git.run("read-tree", commit)
        self._load()

    def _renew_agent_git(self) -> None:
        agent_git.rebuild(self.rules, git.head(), agent_git.read_refs().branch or self.rules.branch, INDEX)

    def _load(self) -> None:
        tracked = git.fields(git.run("ls-files", "-z"))
        self.rules.load(tracked)
        self.rules.install()
        index.skip_worktree([path for path in tracked if self.rules.is_private(path)])

    def _lock(self) -> None:
        """Waits for the keeper of a controller that died, which may still be finishing its last request."""
        if self._lock_fd is None:
            self._lock_fd = os.open(PRIVATE, os.O_RDONLY)
            fcntl.flock(self._lock_fd, fcntl.LOCK_EX)


def main() -> None:
    keeper = Keeper()
    while True:
        request = json.loads(wire.read_frame())
        keeper.body = wire.Body()
        try:
            with in_background(wire.pulse):
                answer = getattr(keeper, request.pop("action"))(**request) or {}
        except (GitError, OSError, tarfile.TarError) as error:
            answer = {"error": str(error)}
        keeper.body.drain()
        wire.send_message(answer)


if __name__ == "__main__":
    main()
