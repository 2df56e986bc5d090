"""The user's files and values that a run's commits may not touch or hold."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ralph_sandbox.workspace import in_place
from ralph_sandbox.workspace.env_secrets import PassedSecrets
from ralph_sandbox.workspace.hidden import HiddenFiles
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import Uncommitted, find_uncommitted


class Withheld:
    """Finds what is withheld. An untracked file that is on the run's `branch` counts as the agent's."""

    def __init__(self, repo: Repo, rules: PathRules, scratch: Path) -> None:
        self._repo = repo
        self._rules = rules
        self._covered: list[str] = []
        self.hidden = HiddenFiles(repo, rules, scratch / "hidden")
        self.passed = PassedSecrets(repo, rules.pass_env)

    @cached_property
    def uncommitted(self) -> Uncommitted:
        found = find_uncommitted(self._repo, self._rules)
        with_secrets = {path for path in found.changed if self.passed.is_in_file(path)}
        changed = [path for path in found.changed if path not in with_secrets]
        return replace(found, changed=changed, with_secrets=sorted(with_secrets))

    def cover(self, branch: str) -> list[str]:
        """For `--in-place`: finds and remembers the paths to cover with empty mounts."""
        secrets = [path for path in self.uncommitted.secrets if path not in self._rules.included_paths]
        agents = self.hidden.made_by_agent(self._repo.tip(branch))
        secrets = self._users_own(secrets, branch)
        self._covered = in_place.covered_paths(self._repo, self._rules, secrets, agents)
        return self._covered

    def never_committed(self, branch: str) -> list[str]:
        """The user's files that are in the workspace and not ignored, yet belong in no commit."""
        rules = self._rules
        if not (rules.in_place or rules.include):
            return []
        found = self.uncommitted
        kept_out = self._users_own(found.secrets + found.large + found.unreadable, branch)
        if rules.in_place:
            return [*kept_out, *self._covered, *in_place.local_only_files(self._repo)]
        return [path for path in kept_out if path in rules.included_paths]

    def hidden_files(self, branch: str) -> list[str]:
        """The user's files that a hiding rule matches, in git or only on disk."""
        if not self._rules.hidden:
            return []
        return [*self.hidden.committed(), *self._users_own(self.uncommitted.hidden, branch)]

    def _users_own(self, untracked: list[str], branch: str) -> list[str]:
        tip = untracked and self._repo.tip(branch)
        return sorted(set(untracked) - set(self._repo.files(tip) if tip else ()))
