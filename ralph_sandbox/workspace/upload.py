"""Streams a workspace's contents to the keeper. No host path is mounted, so a remote engine works too."""

import shutil
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import MIB
from ralph_sandbox.workspace import lfs
from ralph_sandbox.workspace.branch import PREFIX
from ralph_sandbox.workspace.keeper import Keeper
from ralph_sandbox.workspace.repo import Repo

TRUNKS = ("main", "master", "develop", "trunk")


class Uploader:
    def __init__(self, repo: Repo, keeper: Keeper) -> None:
        self._repo = repo
        self._keeper = keeper
        self.warnings: list[str] = []

    def fill(self, commit: str, included: list[str]) -> None:
        """Erases the workspace and fills it from `commit`, its submodules and the `included` files."""
        repo = self._repo
        shallow_file = repo.common_dir / "shallow"
        shallow = shallow_file.read_text().split() if shallow_file.exists() else []
        if any(name.endswith((".promisor", ".partialclone")) for name in repo.config):
            # Its history would have to be downloaded first.
            shallow.append(commit)
            self.warnings.append("This is a partial clone, so the workspace has no history.")
        self._keeper.ask("erase", sha256=len(commit) == 64, shallow=shallow)
        self._send_commit(repo, commit, [f"--shallow {edge}" for edge in shallow], "--include-tag")
        self._send_files("included", repo.root, included)
        submodules = dict(self._send_submodules(repo, commit, ""))
        self._keeper.ask("fill", commit=commit, refs=self._user_refs(), submodules=submodules)

    def take_in(self, tip: str, known: str) -> list[str]:
        """Merges the user's changes from `known` to `tip` into the workspace. Returns the conflicts."""
        self._send_commit(self._repo, tip, [f"^{known}"])
        submodules = dict(self._send_submodules(self._repo, tip, ""))
        return list(self._keeper.ask("take_in", tip=tip, known=known, submodules=submodules)["clashes"])

    def _user_refs(self) -> list[str]:
        """The tags and main branches, which prompts and checks may name. The keeper drops those it lacks."""
        git = self._repo.git
        current = git.optional("symbolic-ref", "-q", "HEAD") or ""
        names = {*TRUNKS, current.removeprefix("refs/heads/")}
        # The keeper sets the run's branch itself.
        names = {name for name in names if name and not name.startswith(f"{PREFIX}/")}
        wanted = [f"refs/{place}/{name}" for place in ("heads", "remotes/origin") for name in sorted(names)]
        listing = ("for-each-ref", "--format=%(objectname) %(refname)")
        return git.line(*listing, *wanted, "refs/remotes/origin/HEAD", "refs/tags").split("\n")

    def _send_submodules(self, parent: Repo, commit: str, prefix: str) -> Iterator[tuple[str, str | None]]:
        for path, pinned in parent.submodules(commit).items():
            module = Repo(parent.root / path)
            if (module.root / ".git").exists() and module.has(pinned):
                self._send_commit(module, pinned, [f"--shallow {pinned}"])
                yield prefix + path, pinned
                yield from self._send_submodules(module, pinned, f"{prefix}{path}/")
            else:
                self.warnings.append(
                    f"The submodule {list_paths([prefix + path])} is empty in the workspace, as it is not"
                    " checked out here. To get it: git submodule update --init --recursive"
                )
                yield prefix + path, None

    def _send_commit(self, repo: Repo, commit: str, bounds: list[str], *options: str) -> None:
        """Sends `commit` with its LFS files, and its history back to the revisions in `bounds`."""
        command = ("pack-objects", "--revs", "--stdout", "--delta-base-offset", "-q", *options)
        with repo.git.stream(*command, stdin="\n".join([*bounds, commit, ""]).encode()) as pack:
            self._keeper.ask("store_pack", lambda upload: shutil.copyfileobj(pack, upload, MIB))
        self._send_lfs(repo, commit)

    def _send_lfs(self, repo: Repo, commit: str) -> None:
        if folder := lfs.store(repo):
            wanted = [lfs.object_path(oid) for oid in lfs.pointers(repo, "--no-walk", commit)]
            present = [path for path in wanted if (folder / path).is_file()]
            self._send_files("lfs", folder, present)
            if lacking := len(wanted) - len(present):
                self.warnings.append(
                    f"{lacking} LFS file(s) are only pointers in the workspace, as this machine has no copy."
                    " To get them: git lfs pull"
                )

    def _send_files(self, kind: str, root: Path, paths: Iterable[str]) -> None:
        def write(upload: IO[bytes]) -> None:
            with tarfile.open(fileobj=upload, mode="w|") as archive:
                for path in paths:
                    archive.add(root / path, path, recursive=False)

        if paths:
            self._keeper.ask("store_files", write, kind=kind)
