"""Runs in a container, on the sandbox's Python: sends, removes or writes files in /workspace.

It travels as text, so a resumed run's older image needs nothing new. Files travel as tar archives. No link
is followed, since the agent's code has been at work in this tree.
"""

import json
import os
import re
import shutil
import stat
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

WORKSPACE = Path("/workspace")


def main() -> None:
    # The controller's clock may differ from this one, so it answers with an age, and not with a time.
    now = time.time()
    os.write(1, b"?")
    request = json.loads(sys.stdin.buffer.readline())
    if request["action"] == "send":
        send(request, now - request["age"])
        return
    for path in matching(request["wanted"], request["skipped"], request["folders"]):
        if not request["mark"] or has_mark(path, request["mark"].encode()):
            remove(path)
    if request["archive"]:
        write_archive()


def send(request: dict[str, Any], since: float) -> None:
    room = request["bytes"]
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path in matching(request["wanted"], request["skipped"], with_folders=False):
            with suppress(FileNotFoundError, PermissionError):
                found = path.lstat()
                if not stat.S_ISREG(found.st_mode) or found.st_ctime < since:
                    continue
                member = tarfile.TarInfo(str(path.relative_to(WORKSPACE)))
                if found.st_size > min(room, request["file_bytes"]):
                    member.type = tarfile.DIRTYPE  # only its name is sent, so that the user can be told
                    archive.addfile(member)
                    continue
                with path.open("rb") as file:
                    member.size, room = found.st_size, room - found.st_size
                    archive.addfile(member, file)


def matching(wanted: str, skipped: str, with_folders: bool) -> Iterator[Path]:
    for parent, folders, names in os.walk(WORKSPACE):
        folders[:] = sorted(name for name in folders if not re.match(skipped, name))
        for folder in folders if with_folders else ():
            unlock(Path(parent, folder))
        paths = [Path(parent, name) for name in (*sorted(names), *(folders if with_folders else ()))]
        yield from (path for path in paths if re.match(wanted, str(path.relative_to(WORKSPACE))))


def has_mark(path: Path, mark: bytes) -> bool:
    """Whether this is a regular file whose start holds the mark, in UTF-8 or UTF-16."""
    with suppress(OSError):
        if stat.S_ISREG(path.lstat().st_mode):
            with path.open("rb") as file:
                return mark in file.read(1 << 16).replace(b"\0", b"")
    return False


def write_archive() -> None:
    with tarfile.open(fileobj=sys.stdin.buffer, mode="r|") as archive:
        for member in archive:
            path, content = WORKSPACE / member.name, archive.extractfile(member)
            assert content
            for folder in (WORKSPACE / name for name in reversed(Path(member.name).parents[:-1])):
                if not is_folder(folder):
                    remove(folder)
                    folder.mkdir()
            remove(path)
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(member.mode)


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def unlock(folder: Path) -> None:
    if is_folder(folder) and not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        folder.chmod(folder.stat().st_mode | stat.S_IRWXU)


def remove(path: Path) -> None:
    """Removes whatever is at `path`, and leaves its folder writable."""
    for folder in reversed(path.relative_to(WORKSPACE).parents):
        unlock(WORKSPACE / folder)
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    unlock(path)
    for parent, folders, _ in os.walk(path):
        for name in folders:
            unlock(Path(parent, name))
    shutil.rmtree(path)


if __name__ == "__main__":
    main()
