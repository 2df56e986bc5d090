"""Reads and writes the run store's small files."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError


def read_json(path: Path) -> dict[str, Any]:
    """The file's JSON object, or an empty one if the file is missing or damaged."""
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}


def write_json(path: Path, value: Any) -> None:
    write_file(path, json.dumps(value, indent=1).encode())


def write_file(path: Path, data: bytes) -> None:
    """Writes atomically: a reader sees the old file or the new one, even if several runs write it."""
    partial = path.with_suffix(f".{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        cause = f"The run store cannot be written at {path.parent}: {error.strerror}."
        raise InfrastructureError(cause, "Put that right, or set RALPH_STATE_DIR.") from error
