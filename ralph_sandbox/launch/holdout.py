"""Reads the holdout's folder, and refuses one that the agent could see."""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.tree_files import archive_of
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Repo

MAX_BYTES, MAX_FILES = 100 * MIB, 10_000
SHORT_FILE = 64  # bytes; an answer such as "42" is in many repos by chance, so its name must match too
_LEFT_OUT = (".git", "__pycache__", ".pytest_cache", ".DS_Store")

_Files = dict[str, tuple[bytes, bool]]


def read_holdout(spec: RunSpec) -> bytes:
    """The folder's files as a tar archive."""
    folder = Path(spec.config.settings.holdout or "")
    if not folder.is_dir():
        raise UsageError(
            f"--holdout {folder} is not a folder.",
            "Name the folder that holds the tests which the agent must not see.",
        )
    require_out_of_sight(spec)
    try:
        files = _read(folder)
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.", "Make it readable.") from None
    if not files:
        raise UsageError(f"--holdout {folder} is empty.", "Put the holdout's tests in it.")
    if known := list(_known_to_repo(spec.repo, files)):
        raise UsageError(
            f"The holdout's {list_paths(known)} is in the repository's history or working tree too, so the "
            "agent can read it.",
            "Take it out of the holdout. To keep a visible file unchanged, use --protect.",
        )
    return archive_of(files)


def require_out_of_sight(spec: RunSpec) -> None:
    repo, rules, folder = spec.repo, spec.rules, Path(spec.config.settings.holdout or "")
    places = folder, Store().root.resolve()  # the run keeps a copy
    root, move = repo.root.resolve(), "Move it to a folder outside the repository."
    for source in (Path(source).resolve() for source in spec.config.policy.mounts.values()):
        if any(place.is_relative_to(source) or source.is_relative_to(place) for place in places):
            raise UsageError(
                f"The policy mounts {source}, so the agent can read the holdout.", "Mount a narrower folder."
            )
    if root.is_relative_to(folder):
        raise UsageError(f"--holdout {folder} holds the repository itself.", "Name a folder of its own.")
    if not folder.is_relative_to(root):
        return
    path = folder.relative_to(root).as_posix()
    if repo.git.line("rev-list", "-1", "--all", "--full-history", "--", path):
        raise UsageError(
            f"The holdout {path} is in the repository's history, which the agent can read.",
            "Write new tests, in a folder outside the repository.",
        )
    if rules.in_place or rules.include or not repo.ignores(f"{path}/"):
        cause = f"The holdout {path} is in the working tree, from where it could reach the agent."
        raise UsageError(cause, move)


def _read(folder: Path) -> _Files:
    def refuse(error: OSError) -> None:
        raise error

    files: _Files = {}
    room = MAX_BYTES
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if name not in _LEFT_OUT]
        for path in (Path(parent, name) for name in (*folders, *names) if name not in _LEFT_OUT):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise UsageError(f"{path} is a link or a special file.", "Put a plain file in its place.")
            if path.is_dir():
                continue
            room -= path.stat().st_size
            if room < 0 or len(files) == MAX_FILES:
                limits = f"{format_size(MAX_BYTES)} or {MAX_FILES:,} files"
                raise UsageError(
                    f"--holdout {folder} holds more than {limits}.", "Leave dependencies to --setup."
                )
            files[path.relative_to(folder).as_posix()] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
    return files


def _known_to_repo(repo: Repo, files: _Files) -> Iterator[str]:
    """The files whose content is in a commit on any ref, or in an uncommitted file that is not ignored."""
    algorithm = repo.git.line("rev-parse", "--show-object-format")

    def blob_ids(data: bytes) -> set[str]:
        versions = (data, data.replace(b"\r\n", b"\n"), data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))
        return {hashlib.new(algorithm, b"blob %d\0%s" % (len(each), each)).hexdigest() for each in versions}

    wanted = {blob: path for path, (data, _) in files.items() if data.strip() for blob in blob_ids(data)}
    largest = 2 * max(len(data) for data, _ in files.values())
    places = list(_in_history(repo, set(wanted)))
    for name in repo.git.fields("ls-files", "-z", "--others", "--modified", "--exclude-standard"):
        file = repo.root / name
        if os.access(file, os.R_OK) and file.is_file() and file.stat().st_size <= largest:
            places += [(blob, name) for blob in blob_ids(file.read_bytes()) & wanted.keys()]
    for blob, place in places:
        path = wanted[blob]
        if len(files[path][0]) >= SHORT_FILE or posixpath.basename(place) == posixpath.basename(path):
            yield path


def _in_history(repo: Repo, blobs: set[str]) -> Iterator[tuple[str, str]]:
    """Those of the blobs that a ref or the index leads to, each with one of its paths."""
    rows = repo.git.line("cat-file", "--batch-check", stdin="".join(f"{blob}\n" for blob in blobs).encode())
    if all(row.endswith(" missing") for row in rows.splitlines()):
        return  # the usual case, which needs no walk of the history
    with repo.git.stream("rev-list", "--objects", "--all", "--indexed-objects") as output:
        for row in output:
            blob, _, path = os.fsdecode(row).rstrip("\n").partition(" ")
            if blob in blobs:
                yield blob, path
