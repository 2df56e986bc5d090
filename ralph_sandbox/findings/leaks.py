"""Finds likely secrets that a run committed, in its final files or in earlier commits."""

from collections.abc import Iterator, Sequence

from ralph_sandbox.core.events import Finding
from ralph_sandbox.findings.files import FILE_LIMIT, ChangedFile, as_text, glob_pattern
from ralph_sandbox.findings.secrets import find_secrets
from ralph_sandbox.workspace.repo import Repo

HISTORY_BUDGET = 4 << 20
MAX_LOOKUPS = 20  # each costs two git commands
MAX_PER_FILE = 3

SECRET_FILES = glob_pattern(
    ".env .env.local .env.prod* .netrc .pgpass id_rsa id_ecdsa id_ed25519 *.p12 *.pfx *.jks"
)


def new_secrets(file: ChangedFile) -> Iterator[Finding]:
    secrets = find_secrets(file.new)
    before = _values(file.old) if secrets else set()
    added = [secret for secret in secrets if file.new[secret.start : secret.end] not in before]
    for secret in added[:MAX_PER_FILE]:
        line = file.new.count("\n", 0, secret.start) + 1
        yield Finding("secret", f"{file.path}:{line}", f"looks like {secret.label}")
    if len(added) > MAX_PER_FILE:
        yield Finding("secret", file.path, f"holds {len(added) - MAX_PER_FILE} more")
    if not added and file.verb == "added" and SECRET_FILES.search(file.name):
        yield Finding("secret", file.path, "added; files of this name usually hold secrets")


def secrets_in_history(repo: Repo, base: str, commit: str, files: Sequence[ChangedFile]) -> Iterator[Finding]:
    """Find secrets that a later commit removed. The final diff lacks them, but a push publishes them."""
    final = {file.path: file for file in files}
    current = {file.entry.id for file in files}
    paths = {blob: path for blob, path in repo.new_objects(base, commit) if blob not in current}
    known: dict[str, set[str]] = {}
    for blob, data in repo.blobs(list(paths), FILE_LIMIT, HISTORY_BUDGET).items():
        path = paths[blob]
        if not (values := _values(as_text(data))):
            continue
        if path not in known and len(known) < MAX_LOOKUPS:
            known[path] = _values(as_text(repo.read(base, path, FILE_LIMIT) or b""))
            known[path] |= _values(final[path].new) if path in final else set()
        if values - known.get(path, set()):
            yield Finding(
                "secret", path, "in an earlier commit only; `merge --squash` leaves it behind", path
            )


def _values(text: str) -> set[str]:
    return {text[secret.start : secret.end] for secret in find_secrets(text)}
