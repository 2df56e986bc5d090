"""Reads and writes in a tree where any name may be a link, a FIFO or stripped of its permissions."""

import hashlib
import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from git import TREE

FIRST_DELAY, LAST_DELAY = 1.0, 16.0  # seconds between searches for FIFOs
# Tools slow down or fail on deeper folders, and the system takes no path over 4,096 bytes.
MAX_DEPTH, MAX_FOLDER_BYTES = 100, 3000


def is_too_deep(path: str) -> bool:
    """Whether a path from the workspace's top is past the limits. A folder's path must end in a slash."""
    if path.count("/") > MAX_DEPTH:
        return True
    return len(path) > MAX_FOLDER_BYTES // 4 and os.fsencode(path).rfind(b"/") > MAX_FOLDER_BYTES


def walk(
    top: str, skip: Callable[[str], bool], enter_deep: Callable[[str], bool] = lambda _: False
) -> Iterator[str]:
    """Yields the files and links under `top`, and the folders that it does not enter.

    Those are a .git, and any that is unreadable or too deep. Paths are as for `is_too_deep`.
    """
    folders = [top]
    while folders:
        folder = folders.pop()
        try:
            with os.scandir(f"{TREE}/{folder}") as listing:
                entries = list(listing)
        except OSError:
            yield folder
            continue
        for entry in entries:
            is_dir = entry.is_dir(follow_symlinks=False)
            path = folder + entry.name + "/" * is_dir
            if skip(path):
                continue
            if is_dir and entry.name != ".git" and (not is_too_deep(path) or enter_deep(path)):
                folders.append(path)
            elif is_dir or entry.is_symlink() or entry.is_file():  # a FIFO or a socket holds nothing
                yield path


def lstat(path: Path) -> os.stat_result | None:
    """The path's own status, or None if it is missing or one of its parent folders is a link."""
    try:
        return path.lstat() if os.path.realpath(path.parent) == str(path.parent) else None
    except OSError:
        return None


def is_folder(path: Path) -> bool:
    found = lstat(path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def is_regular(path: Path) -> bool:
    found = lstat(path)
    return found is not None and stat.S_ISREG(found.st_mode)


def read(path: Path, limit: int = 1 << 22) -> str:
    """The start of a file's text. Empty for anything but a readable, regular file."""
    with suppress(OSError):
        if is_regular(path):
            with path.open("rb") as file:
                return os.fsdecode(file.read(limit))
    return ""


def pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")


def sha256(content: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for piece in content:
        digest.update(piece)
    return digest.hexdigest()


def unlock(path: Path, bits: int = stat.S_IRWXU) -> None:
    """Adds permission bits that the agent may have removed. Links and failures are ignored."""
    with suppress(OSError):
        mode = path.lstat().st_mode
        if mode & bits != bits and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode) | bits)


def unlock_folders(top: Path, bits: int) -> None:
    unlock(top, bits)
    for parent, folders, _ in os.walk(top):
        if parent.count("/") > MAX_DEPTH + 1:
            folders.clear()
        for name in folders:
            unlock(Path(parent, name), bits)


def remove(path: Path) -> None:
    if is_folder(path):
        try:
            shutil.rmtree(path)
        except (OSError, RecursionError):
            # These two go to any depth, and follow no link.
            subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
            if subprocess.run(["rm", "-rf", path], capture_output=True).returncode:
                raise
    elif lstat(path):
        path.unlink()


def empty(folder: Path) -> None:
    """Leaves an empty folder, which may be a mount point."""
    if not is_folder(folder):
        remove(folder)
        folder.mkdir()
    unlock(folder)
    for path in folder.iterdir():
        remove(path)


def unlock_parents(path: Path) -> None:
    for folder in reversed(path.parents[:-2]):
        if is_folder(folder):
            unlock(folder)


def make_room(path: Path) -> None:
    """Removes whatever is at `path`, and makes each of its parents a real folder."""
    unlock_parents(path)
    for folder in reversed(path.parents[:-2]):
        if not is_folder(folder):
            empty(folder)
    remove(path)


def delete(path: Path, folder_too: bool = False) -> None:
    """Removes a file, and the folders that this leaves empty."""
    unlock_parents(path)
    if lstat(path) and (folder_too or not is_folder(path)):
        remove(path)
        with suppress(OSError):
            for folder in path.parents[:-2]:
                folder.rmdir()


def move_aside(path: Path) -> None:
    if lstat(path):
        unlock_parents(path)
        # A name is at most 255 bytes, and a character at most four.
        names = (path.with_name(f"{path.name[:58]}.edited-{number}") for number in count(1))
        path.rename(next(name for name in names if not lstat(name)))


def remove_fifos(done: threading.Event) -> None:
    """Until `done`, removes FIFOs that are named like git's files. Git would wait on one for ever."""
    delay = FIRST_DELAY
    while not done.wait(delay):
        delay = min(delay * 2, LAST_DELAY)
        for parent, _, names in os.walk(TREE):
            if done.is_set():
                return
            for name in names:
                if name.startswith((".git", ".lfs")) or "/.git/" in f"{parent}/":
                    _release(Path(parent, name))


def _release(path: Path) -> None:
    """Unlinks a FIFO while holding it open, so that a git that waits on it sees the end of the file."""
    with suppress(OSError):
        if stat.S_ISFIFO(path.lstat().st_mode):
            unlock(path)
            unlock(path.parent)
            end = os.open(path, os.O_RDWR)
            try:
                path.unlink()
            finally:
                os.close(end)
