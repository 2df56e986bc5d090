"""The user's Claude Code folder: where it is, its JSON files, and what in it must never be copied."""

import json
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode
from ralph_sandbox.workspace.rules import SECRET_GLOBS, Globs

# Claude Code's history. A link or an import may bring in Markdown or text, and these folders hold such files.
_HISTORY = (
    "projects", "sessions", "plans", "tasks", "todos", "file-history", "paste-cache", "agent-memory", "debug",
    "session-env", "shell-snapshots", "backups",
)  # fmt: skip
_PRIVATE_FILES = (".credentials.json", "history.jsonl", "settings.json")
_MAX_JSON_BYTES = 256 << 20  # older versions kept the history in .claude.json


class ClaudeFolder:
    def __init__(self) -> None:
        chosen = os.environ.get("CLAUDE_CONFIG_DIR")
        self.path = Path(os.path.abspath(os.path.expanduser(chosen or "~/.claude")))  # noqa: PTH100, PTH111
        self.state_file = (self.path if chosen else self.path.parent) / ".claude.json"

    def is_private(self, real: Path) -> bool:
        """Whether this resolved path is a login, a key or history, under whichever name it was reached."""
        return (
            real.as_posix().lstrip("/") in self._private_names
            or f"{real}/".startswith(self._history)
            or _identity(real) in self._private_files
        )

    def contains_home(self, real: Path) -> bool:
        """Whether this resolved folder is, or holds, the Claude folder or the home folder."""
        return real in self._home_and_parents

    @cached_property
    def _home_and_parents(self) -> set[Path]:
        return {step for top in map(resolved, (self.path, Path.home())) for step in (top, *top.parents)}

    @cached_property
    def _private_names(self) -> Globs:
        # By name too, for the folder of a second account.
        history = (f"**/.claude*/{name}" for name in (*_HISTORY, "history.jsonl"))
        return Globs((*SECRET_GLOBS, ".git", ".claude.json*", *history), any_case=True)

    @cached_property
    def _history(self) -> tuple[str, ...]:
        return tuple(f"{resolved(self.path / name)}/" for name in _HISTORY)

    @cached_property
    def _private_files(self) -> set[tuple[int, int] | None]:
        """The device and inode of each private file, so that a hard link to one is recognised too."""
        return set(map(_identity, (self.state_file, *(self.path / name for name in _PRIVATE_FILES)))) - {None}


def _identity(path: Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def resolved(path: Path) -> Path:
    """Returns the path with its links resolved. Unlike `Path.resolve`, it does not raise on a loop."""
    return Path(os.path.realpath(path))


def read_json(path: Path) -> dict[str, Any]:
    """Returns the file's object, or {} if there is no file. Errors never quote it: it may hold a token."""
    advice = "Mend it, or change [claude] in your config file."
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > _MAX_JSON_BYTES:
            raise UsageError(f"{path} is too large to read.", advice)
        values = json.loads(decode(path.read_bytes(), str(path)).strip() or "{}")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from None
    except (ValueError, RecursionError) as error:
        line = f":{error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise UsageError(f"{path}{line}: this is not valid JSON.", advice) from None
    if not isinstance(values, dict):
        raise UsageError(f"{path} does not hold a JSON object.", advice)
    return values
