"""A user, a repository and a machine of the test's own."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from ralph_sandbox.cli.main import cli
from ralph_sandbox.config import locations
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.registries import learn, pip
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host import package_settings
from ralph_sandbox.launch.model_access import find_access
from ralph_sandbox.user_claude.settings import access
from tests.support.repos import write_files


@dataclass
class World:
    root: Path
    home: Path

    def repo(self, text, name="ralph.toml"):
        write_files(self.root, {name: text})

    def user(self, text, name="config.toml"):
        write_files(locations.user_dir(), {name: text})

    def machine(self, text):
        locations.MACHINE_POLICY.write_text(text)

    def load(self, **flags):
        return load_config(self.root, flags)

    def trusted(self, **flags):
        return load_config(self.root, flags, lambda question: True)

    def refusal(self, **flags):
        with pytest.raises(UsageError) as caught:
            self.load(**flags)
        return str(caught.value)

    def cli(self, *arguments):
        return CliRunner().invoke(cli, [*arguments, "-C", str(self.root)])


@pytest.fixture
def world(tmp_path, monkeypatch):
    root, home = tmp_path / "repo", tmp_path / "home"
    root.mkdir()
    home.mkdir()
    for name in list(os.environ):
        if name.lower().startswith(("npm_config_", "pip_", "ralph_base_image")) or name.lower().endswith(
            "_proxy"
        ):
            monkeypatch.delenv(name)
    monkeypatch.chdir(root)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("npm_config_globalconfig", str(home / "system-npmrc"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setattr(locations, "MACHINE_POLICY", tmp_path / "machine.toml")
    # A host with none of the tools: the integration tests ask the real ones.
    monkeypatch.setattr(package_settings, "output_of", lambda *argv: "")
    monkeypatch.setattr(pip, "output_of", lambda *argv: "")
    monkeypatch.setattr(learn, "find_mirror", lambda: None)
    return World(root, home)


@pytest.fixture
def start(world, monkeypatch):
    """Finds the model service, given variables and the user's and the repo's Claude Code settings."""
    monkeypatch.setattr(access, "MANAGED_SETTINGS", ())

    def go(shell=(), own=None, repo=None, config=None, **flags):
        for name, value in dict(shell).items():
            monkeypatch.setenv(name, value)
        if own is not None:
            Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json").write_text(json.dumps(own))
        if repo is not None:
            world.repo(json.dumps(repo), ".claude/settings.json")
        found = find_access(config or world.trusted(**flags), world.root)
        assert "canary" not in f"{found.warnings} {found.config.dump()} {found!r}"
        return found

    return go
