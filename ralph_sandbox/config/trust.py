"""Records which of a repository's requests the user has accepted.

Each request has its own hash, so a repository that later asks for less needs no new answer. Any change to a
policy file that widens, to a Dockerfile or to a file that it copies makes a new request.

The hashes are kept in the state directory, out of the repository's reach, so RALPH_STATE_DIR moves them too.
"""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ralph_sandbox.config.locations import settings_folder
from ralph_sandbox.config.trust_requests import TrustRequest
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.interaction import Confirm
from ralph_sandbox.store.files import read_json, write_json
from ralph_sandbox.store.runs import Store

QUESTION = "Trust it with that?"


class NotTrustedError(UsageError):
    """A repository needs trust, and nobody is there to ask."""


def untrusted(root: Path, requests: Sequence[TrustRequest]) -> list[TrustRequest]:
    known = _hashes(root) if requests else set()
    return [request for request in requests if not request.is_among(known)]


def record(root: Path, requests: Iterable[TrustRequest], keep_earlier: bool = False) -> None:
    hashes = {request.hash for request in requests} | (_hashes(root) if keep_earlier else set())
    write_json(_file(root), {"repo": str(root.resolve()), "grants": sorted(hashes)})


def require(root: Path, requests: Sequence[TrustRequest], ask: Confirm | None) -> None:
    """Asks the user about the requests that are not trusted yet. Raises unless all are then trusted."""
    pending = untrusted(root, requests)
    if not pending:
        return
    shown = f"{describe_question(pending)}\n"
    answer = ask(shown + QUESTION) if ask else None
    if answer is None:
        raise NotTrustedError(
            f"{shown}It is not trusted with that, so nothing was started.",
            "Run `ralph-sandbox trust` in it to review and accept; in CI, `ralph-sandbox trust --yes`.",
        )
    if not answer:
        raise UsageError("The repository was not trusted.", "Remove what you do not accept from its files.")
    record(root, pending, keep_earlier=True)


def describe_question(requests: Iterable[TrustRequest]) -> str:
    return f"This repository's files ask for more than your settings give:\n{describe(requests)}"


def describe(requests: Iterable[TrustRequest]) -> str:
    """Lists the requests in full, with unprintable characters escaped, since the user agrees to this text."""
    lines = []
    for request in requests:
        lines.append(f"  {request.key} = {request.shown}  [{request.source}]")
        lines += [f"    | {line}" for line in request.content.split("\n") if line.strip()]
    spelled = ("".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(spelled)


def _file(root: Path) -> Path:
    """The trust record's path. Each ralph.toml of a monorepo has its own."""
    name = hashlib.sha256(os.fsencode(settings_folder(root.resolve()))).hexdigest()
    return Store().root / "trust" / f"{name}.json"


def _hashes(root: Path) -> set[str]:
    return set(read_json(_file(root)).get("grants", ()))
