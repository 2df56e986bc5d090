"""The dependency cache on disk: one tar archive for each set-up, which this machine never unpacks.

An archive is named by its key and by the commit whose set-up filled it. It appears whole or not at all, and
is never changed afterwards, so runs can share it with no lock.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO


@dataclass(frozen=True)
class Archive:
    path: Path
    size: int
    used_at: float

    @property
    def commit(self) -> str:
        """The commit whose set-up filled the archive. Empty if the repository had no commit yet."""
        return self.path.stem.partition("-")[2]


class Archives:
    def __init__(self, store_root: Path) -> None:
        self._folder = store_root / "dependencies"

    def listing(self, pattern: str = "*") -> list[Archive]:
        """The archives, most recently used first. `*` also finds those that a crash left half written."""
        found = []
        for path in self._folder.glob(pattern):
            with suppress(FileNotFoundError):  # another run has just removed it
                status = path.stat()
                found.append(Archive(path, status.st_size, status.st_mtime))
        return sorted(found, key=lambda archive: -archive.used_at)

    def with_key(self, key: str) -> list[Archive]:
        return self.listing(f"{key}-*.tar")

    def open(self, archive: Archive) -> IO[bytes]:
        os.utime(archive.path)
        return archive.path.open("rb")

    @contextmanager
    def adding(self, key: str, commit: str, limit: int) -> Iterator[IO[bytes]]:
        """Yields a file that becomes the archive unless the block raises, then trims the cache to `limit`."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".partial", delete=False) as file:
            try:
                yield file
                file.flush()
                os.fsync(file.fileno())
                Path(file.name).replace(self._folder / f"{key}-{commit}.tar")
            finally:
                Path(file.name).unlink(missing_ok=True)
        for archive in self.listing("*.tar"):
            limit -= archive.size
            if limit < 0:
                archive.path.unlink(missing_ok=True)
