"""A cache on disk for look-ups that are slow and seldom change, so that a run need not wait for them."""

import hashlib
import math
import time
from contextlib import suppress
from pathlib import Path

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.store.files import read_json, write_json
from ralph_sandbox.store.runs import Store

FRESH_SECONDS = 24 * 3600


def recall(question: str, stale: bool = False) -> list[str] | None:
    kept = read_json(_file(question))
    usable = time.time() - kept.get("at", 0) < (math.inf if stale else FRESH_SECONDS)
    return kept.get("answer") if usable else None


def remember(question: str, answer: list[str]) -> None:
    with suppress(InfrastructureError):  # it will only be asked again
        write_json(_file(question), {"at": time.time(), "answer": answer})


def _file(question: str) -> Path:
    return Store().root / "registries" / f"{hashlib.sha256(question.encode()).hexdigest()}.json"
