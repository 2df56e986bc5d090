"""Where configuration lives on the host."""

import os
from pathlib import Path

import platformdirs

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks.layouts import has_own_task
from ralph_sandbox.workspace.repo import Repo

REPO_FILE = "ralph.toml"
# No flag or variable changes this path, since that would let a user bypass the policy.
MACHINE_POLICY = Path("/etc/ralph-sandbox/policy.toml")


def project_root(path: Path) -> Path:
    """The top of the repository that holds `path`, or else `path`: settings can be read before `git init`."""
    try:
        return Repo.open(path).root.resolve()
    except UsageError:
        return path.resolve()


def project_folder(path: Path) -> Path:
    """Where a run that is started in `path` works.

    That is the nearest folder with a ralph.toml or a task of its own, or else the top of the repository.
    """
    root = project_root(path)
    for folder in up_to_root(path.resolve(), root)[:-1]:
        if os.path.lexists(folder / REPO_FILE) or has_own_task(root, folder):
            return folder
    return root


def enclosing_root(folder: Path) -> Path:
    """Like `project_root`, for a folder that is already resolved. It starts no git."""
    return next((top for top in (folder, *folder.parents) if os.path.lexists(top / ".git")), folder)


def up_to_root(folder: Path, root: Path) -> list[Path]:
    """`folder` and each folder above it, with `root` last."""
    return [*(step for step in (folder, *folder.parents) if root in step.parents), root]


def settings_folder(folder: Path) -> Path:
    """The folder whose ralph.toml a project in `folder` uses: the nearest that has one, or else the top."""
    steps = up_to_root(folder, enclosing_root(folder))
    return next((step for step in steps if os.path.lexists(step / REPO_FILE)), steps[-1])


def from_root(folder: Path) -> str:
    """The folder's path in its repository, with forward slashes. The top's is empty."""
    return "/".join(folder.relative_to(enclosing_root(folder)).parts)


def user_dir() -> Path:
    return Path(platformdirs.user_config_dir("ralph-sandbox"))


def user_file() -> Path:
    return user_dir() / "config.toml"


def resolve(folder: Path, written: str) -> Path:
    """A path as it was written in a file of `folder`, with `~` and links followed."""
    # Unlike pathlib's, these two do not raise on an unknown user or a loop of links.
    return Path(os.path.realpath(folder / os.path.expanduser(written)))  # noqa: PTH111
