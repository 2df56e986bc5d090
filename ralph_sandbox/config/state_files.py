"""Small JSON files that the configuration keeps in the state directory."""

import json
import tempfile
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError


def read_state(path: Path) -> dict[str, Any]:
    """The file's JSON object, or an empty one if the file is missing or damaged."""
    try:
        values = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return values if isinstance(values, dict) else {}


def write_state(path: Path, values: dict[str, Any]) -> None:
    """Replaces the file atomically, since several runs may start at once."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.NamedTemporaryFile("w", dir=path.parent, suffix=".tmp", delete=False) as file:
            json.dump(values, file, indent=2)
        Path(file.name).replace(path)
    except OSError as error:
        raise InfrastructureError(
            f"Cannot write {path}: {error.strerror}.", "Free some space, or set RALPH_STATE_DIR."
        ) from None
