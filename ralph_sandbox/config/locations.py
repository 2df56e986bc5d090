"""Where configuration lives on the host."""

import os
from pathlib import Path

import platformdirs

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.workspace.repo import Repo

REPO_FILE = "ralph.toml"
# No flag or variable moves it: whoever could move it could lift it.
MACHINE_POLICY = Path("/etc/ralph-sandbox/policy.toml")


def project_root(path: Path) -> Path:
    """The top of the repository that holds `path`, or else `path`: settings can be read before `git init`."""
    try:
        return Repo.open(path).root.resolve()
    except UsageError:
        return path.resolve()


def user_dir() -> Path:
    return Path(platformdirs.user_config_dir("ralph-sandbox"))


def user_file() -> Path:
    return user_dir() / "config.toml"


def resolve(folder: Path, written: str) -> Path:
    """A path as it was written in a file of `folder`, with `~` and links followed."""
    # Unlike pathlib's, these two do not raise on an unknown user or a loop of links.
    return Path(os.path.realpath(folder / os.path.expanduser(written)))  # noqa: PTH111
