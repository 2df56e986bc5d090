"""Reads and writes in a tree where any name may be a link, a FIFO or stripped of its permissions."""

import os
import shutil
import stat
import subprocess
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from git import TREE

FIRST_PATIENCE, LAST_PATIENCE = 1.0, 16.0  # seconds
# Tools slow down or fail on deeper folders, and the system takes no path over 4,096 bytes.
MAX_DEPTH, MAX_FOLDER_BYTES = 100, 3000


def is_too_deep(path: str) -> bool:
    """For a path from the workspace's top. A folder's ends in a slash."""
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


def look(path: Path) -> os.stat_result | None:
    """None if it is missing, or lies beyond a link."""
    try:
        return path.lstat() if os.path.realpath(path.parent) == str(path.parent) else None
    except OSError:
        return None


def is_folder(path: Path) -> bool:
    found = look(path)
    return found is not None and stat.S_ISDIR(found.st_mode)


def is_regular(path: Path) -> bool:
    found = look(path)
    return found is not None and stat.S_ISREG(found.st_mode)


def read(path: Path, limit: int = 1 << 22) -> str:
    """Empty for anything but a readable, regular file."""
    with suppress(OSError):
        if is_regular(path):
            with path.open("rb") as file:
                return os.fsdecode(file.read(limit))
    return ""


def allow(path: Path, bits: int = stat.S_IRWXU) -> None:
    with suppress(OSError):
        mode = path.lstat().st_mode
        if mode & bits != bits and not stat.S_ISLNK(mode):
            path.chmod(stat.S_IMODE(mode) | bits)


def open_folders(top: Path, bits: int) -> None:
    allow(top, bits)
    for parent, folders, _ in os.walk(top):
        if parent.count("/") > MAX_DEPTH + 1:
            folders.clear()
        for name in folders:
            allow(Path(parent, name), bits)


def remove(path: Path) -> None:
    if is_folder(path):
        try:
            shutil.rmtree(path)
        except (OSError, RecursionError):
            # These two go to any depth, and follow no link.
            subprocess.run(["chmod", "-R", "u+rwx", path], capture_output=True)
            if subprocess.run(["rm", "-rf", path], capture_output=True).returncode:
                raise
    elif look(path):
        path.unlink()


def empty(folder: Path) -> None:
    """Leaves an empty folder, which may be a mount point."""
    if not is_folder(folder):
        remove(folder)
        folder.mkdir()
    allow(folder)
    for path in folder.iterdir():
        remove(path)


def open_parents(path: Path) -> None:
    for folder in reversed(path.parents[:-2]):
        if is_folder(folder):
            allow(folder)


def make_room(path: Path) -> None:
    """Afterwards nothing is at `path`, and real folders lead to it."""
    open_parents(path)
    for folder in reversed(path.parents[:-2]):
        if not is_folder(folder):
            empty(folder)
    remove(path)


def delete(path: Path, folder_too: bool = False) -> None:
    """Removes a file, and the folders that this leaves empty."""
    open_parents(path)
    if look(path) and (folder_too or not is_folder(path)):
        remove(path)
        with suppress(OSError):
            for folder in path.parents[:-2]:
                folder.rmdir()


def move_aside(path: Path) -> None:
    if look(path):
        open_parents(path)
        # A name is at most 255 bytes, and a character at most four.
        names = (path.with_name(f"{path.name[:58]}.edited-{number}") for number in count(1))
        path.rename(next(name for name in names if not look(name)))


@contextmanager
def fifos_released() -> Iterator[None]:
    """Git would wait for ever on a FIFO named .gitignore. If it is slow, look for one and take it away."""
    done = threading.Event()

    def watch() -> None:
        patience = FIRST_PATIENCE
        while not done.wait(patience):
            patience = min(patience * 2, LAST_PATIENCE)
            for parent, _, names in os.walk(TREE):
                if done.is_set():
                    return
                for name in names:
                    if name.startswith((".git", ".lfs")) or "/.git/" in f"{parent}/":
                        _release(Path(parent, name))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _release(path: Path) -> None:
    with suppress(OSError):
        if stat.S_ISFIFO(path.lstat().st_mode):
            allow(path)
            allow(path.parent)
            end = os.open(path, os.O_RDWR)
            try:
                path.unlink()
            finally:
                os.close(end)
