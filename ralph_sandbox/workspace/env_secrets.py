"""Keeps the secret values that `pass_env` gives the sandbox out of the user's repository."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import IO

from ralph_sandbox.core.env_secrets import SECRET_NAME, Spellings, spellings
from ralph_sandbox.core.units import MIB
from ralph_sandbox.workspace.git import IDENTITY
from ralph_sandbox.workspace.repo import Repo


class PassedSecrets:
    def __init__(self, repo: Repo, names: tuple[str, ...]) -> None:
        self._repo = repo
        self._variables = {name: os.environ[name] for name in names if os.environ.get(name)}

    @cached_property
    def secrets(self) -> Spellings:
        """Each spelling of each secret value, with its variable. Public values are left out."""
        kept = {name: value for name, value in self._variables.items() if not self._is_public(name, value)}
        return spellings(kept)

    def warnings(self) -> Iterator[str]:
        for name, value in self._variables.items():
            if SECRET_NAME.search(name) and name not in self.secrets.values() and not value.startswith("/"):
                why = "your repository holds it already" if spellings({name: value}) else "it is too ordinary"
                yield f"The value of {name} is not kept out of commits, as {why}."

    def found_in(self, source: IO[bytes]) -> str | None:
        """The variable whose value `source` holds, if any."""
        names = {os.fsencode(value): name for value, name in self.secrets.items()}
        overlap, text = max(map(len, names), default=0), b""
        while names and (piece := source.read(MIB)):
            text = text[-overlap:] + piece
            if name := next((name for value, name in names.items() if value in text), None):
                return name
        return None

    def is_in_file(self, path: str) -> bool:
        file = self._repo.root / path
        with suppress(OSError):
            if self.secrets and file.is_file() and not file.is_symlink():
                with file.open("rb") as source:
                    return self.found_in(source) is not None
        return False

    def _is_public(self, name: str, value: str) -> bool:
        """Whether the value is a commit's id, or is in the content or name of a file at the user's HEAD."""
        if not (found := spellings({name: value})):
            return False
        if len(value) in (40, 64) and value.isalnum():
            kind = self._repo.git.line("cat-file", "--batch-check=%(objecttype)", stdin=f"{value}\n".encode())
            if kind == "commit":
                return True
        plain = max((text for text in found if text in value), key=len, default=value)
        # Every checkpoint repeats the names of files and of its author, so none could be accepted.
        paths = self._repo.files("HEAD") if self._repo.head() else ()
        if any(plain in text for text in (*paths, *IDENTITY.values())):
            return True
        # The value goes by standard input, since other users can read a command line.
        search = ("grep", "-q", "-F", "-f", "-", "HEAD", "--")
        return "\n" not in plain and self._repo.git.attempt(*search, stdin=os.fsencode(plain)).returncode == 0
