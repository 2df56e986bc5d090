"""Distinguishes the user's hidden files from files of the agent's that match a hiding rule too.

A file of the agent's is committed, and stays visible to its own run. A later run, or `shell`, takes it for
the user's and hides it.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ralph_sandbox.workspace.git import nul_joined
from ralph_sandbox.workspace.repo import ABSENT_MODE, Repo
from ralph_sandbox.workspace.rules import PathRules


class HiddenFiles:
    """Records the user's hidden files on the run's branch. Commits cannot be trusted to show the owner."""

    def __init__(self, repo: Repo, rules: PathRules, record: Path) -> None:
        self._repo = repo
        self._rules = rules
        self._record = record  # NUL-separated: the rules as a regular expression, then the user's paths

    def begin(self, commit: str | None) -> None:
        """Records the hidden files of `commit`, from which the run starts, as the user's."""
        self._store(self._matching(self._repo.files(commit) if commit and self._rules.hidden else ()))

    def resume(self, commit: str, user_commit: str | None) -> None:
        """Adds to the record the hidden files that the user has committed since the checkpoint `commit`."""
        if not self._rules.hidden:
            return
        if self._load()[:1] != [self._rules.hidden_paths.expression]:
            # The rules have changed, or the run began with a release that kept no record.
            known = commit if self._repo.has(commit) else self._repo.head()
            users = set(self._matching(self._repo.files(known) if known else ())) - self.made_by_agent(known)
            self._store(sorted(users))
        if user_commit and self._repo.has(commit):
            added = (e.path for e in self._repo.entries(commit, user_commit) if e.old_mode == ABSENT_MODE)
            self._store([*self.committed(), *self._matching(added)])

    def committed(self) -> list[str]:
        """The user's committed files that a rule hides."""
        return self._matching(self._load()[1:])

    def made_by_agent(self, commit: str | None) -> set[str]:
        """The files of `commit` that a rule matches and the agent made."""
        if not (commit and (fields := self._load())):
            return set()
        matches = re.compile(fields[0]).match
        return set(filter(matches, self._repo.files(commit))) - set(fields[1:])

    def _matching(self, paths: Iterable[str]) -> list[str]:
        return [path for path in paths if path in self._rules.hidden_paths]

    def _load(self) -> list[str]:
        return os.fsdecode(self._record.read_bytes()).split("\0")[:-1] if self._record.exists() else []

    def _store(self, paths: list[str]) -> None:
        if self._rules.hidden:
            partial = self._record.with_suffix(".partial")
            with partial.open("wb") as file:
                file.write(nul_joined([self._rules.hidden_paths.expression, *paths]))
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._record)
