"""Remembers what the user let a repository widen. One hash a grant, so asking for less needs no answer."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ralph_sandbox.config.locations import settings_folder
from ralph_sandbox.config.state_files import read_state, write_state
from ralph_sandbox.config.trust_requests import Grant
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host.system import Ask
from ralph_sandbox.store.runs import Store

QUESTION = "Trust it with that?"


def untrusted(root: Path, grants: Sequence[Grant]) -> list[Grant]:
    known = _hashes(root) if grants else set()
    return [grant for grant in grants if grant.hash not in known]


def record(root: Path, grants: Iterable[Grant], keep_earlier: bool = False) -> None:
    hashes = {grant.hash for grant in grants} | (_hashes(root) if keep_earlier else set())
    write_state(_file(root), {"repo": str(root.resolve()), "grants": sorted(hashes)})


def require(root: Path, grants: Sequence[Grant], ask: Ask | None) -> None:
    """Returns only if every grant is trusted, earlier or now."""
    pending = untrusted(root, grants)
    if not pending:
        return
    shown = f"{request(pending)}\n"
    answer = ask(shown + QUESTION) if ask else None
    if answer is None:
        raise UsageError(
            f"{shown}It is not trusted with that, so nothing was started.",
            "Run `ralph-sandbox trust` in it to review and accept; in CI, `ralph-sandbox trust --yes`.",
        )
    if not answer:
        raise UsageError("The repository was not trusted.", "Remove what you do not accept from its files.")
    record(root, pending, keep_earlier=True)


def request(grants: Iterable[Grant]) -> str:
    return f"This repository's files ask for more than your settings give:\n{describe(grants)}"


def describe(grants: Iterable[Grant]) -> str:
    """Nothing is cut short, and what is not printable is spelled out: this is what the user agrees to."""
    lines = []
    for grant in grants:
        lines.append(f"  {grant.key} = {grant.value}  [{grant.source}]")
        lines += [f"    | {line}" for line in grant.content.split("\n") if line.strip()]
    spelled = ("".join(c if c.isprintable() or c == "\t" else ascii(c)[1:-1] for c in line) for line in lines)
    return "\n".join(spelled)


def _file(root: Path) -> Path:
    """Each ralph.toml of a monorepo has a record of its own."""
    name = hashlib.sha256(os.fsencode(settings_folder(root.resolve()))).hexdigest()
    return Store().root / "trust" / f"{name}.json"


def _hashes(root: Path) -> set[str]:
    return set(read_state(_file(root)).get("grants", ()))
