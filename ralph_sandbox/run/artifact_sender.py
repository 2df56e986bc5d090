"""Runs in a container, on the sandbox's Python: writes the artifacts in /workspace to standard output.

It is sent as text, so a resumed run's older image needs nothing new. Its output is an archive of tar format.
"""

import json
import os
import re
import stat
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

WORKSPACE = Path("/workspace")


def main() -> None:
    # The controller's clock may differ from this one, so it answers with an age, and not with a time.
    now = time.time()
    os.write(1, b"?")
    request = json.loads(sys.stdin.readline())
    since, room = now - request["age"], request["bytes"]
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as archive:
        for path in matching(request["wanted"], request["skipped"]):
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


def matching(wanted: str, skipped: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(WORKSPACE):
        folders[:] = sorted(name for name in folders if not re.match(skipped, name))
        paths = (Path(parent, name) for name in sorted(names))
        yield from (path for path in paths if re.match(wanted, str(path.relative_to(WORKSPACE))))


if __name__ == "__main__":
    main()
