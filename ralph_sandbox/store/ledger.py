"""Records which run belongs to which job of a batch file, so that a batch can be started again."""

import hashlib
import json
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.store.files import write_json
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.store.runs import Store


class Ledger:
    """The record of one batch file. Its `with` block locks out other processes that would run that file."""

    def __init__(self, store: Store, batch_file: Path, round_name: str = "") -> None:
        """Each round of a file has a record of its own."""
        key = bytes(batch_file) + (f"\0{round_name}".encode() if round_name else b"")
        name = hashlib.sha256(key).hexdigest()[:16]
        self._store = store
        self._batch_file = batch_file
        self._path = store.root / "batches" / f"{name}.json"
        self._lock = FileLock(self._path.with_suffix(".lock"), timeout=0)
        self._run_ids: dict[str, str] = {}
        self.log = self._path.with_suffix(".log")

    def __enter__(self) -> Self:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            cause = f"The batch {self._batch_file} is already running."
            raise UsageError(cause, "`ralph-sandbox status --all` shows its runs.") from None
        if self._path.exists():
            self._run_ids = json.loads(self._path.read_bytes())
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def runs(self) -> dict[str, RunDir]:
        """Each job's run, by job name. Jobs whose run was removed, or never began, are left out.

        So once `clean` has removed a run, its spend no longer counts, and its job starts anew.
        """
        runs = {name: self._store.run(run_id) for name, run_id in self._run_ids.items()}
        return {name: run for name, run in runs.items() if run.started()}

    def record(self, name: str, run: RunDir) -> None:
        self._run_ids[name] = run.id
        write_json(self._path, self._run_ids)

    def forget(self) -> None:
        self._run_ids = {}
        self._path.unlink(missing_ok=True)
