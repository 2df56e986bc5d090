"""Translates `PathRules` into the fields of the keeper's `configure` request."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ralph_sandbox.workspace import lfs
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import CACHE_MARKERS, DEPENDENCY_FOLDERS, PathRules, literal_glob

# These say how the files on the user's disk relate to git's, so they matter only in place.
_DISK_SETTINGS = ("core.autocrlf", "core.eol", "core.filemode", "core.symlinks")


def keeper_rules(repo: Repo, rules: PathRules, withheld: list[str], limit: int) -> dict[str, Any]:
    """The request's fields. `withheld` lists paths in the workspace that no checkpoint may touch."""
    disk_settings = _DISK_SETTINGS if rules.in_place else ()
    return {
        "hidden": rules.hidden_paths.expression if rules.hidden else None,
        "protect": rules.protected_paths.expression,
        # Checking ignored files costs a second walk of the tree, and in place they may be the user's.
        "guard_ignored": bool(rules.scope or rules.protect) and not rules.in_place,
        "only": rules.only_paths.expression if rules.only else None,
        "always": rules.always,
        "withheld": withheld,
        "dependencies": DEPENDENCY_FOLDERS,
        "markers": CACHE_MARKERS,
        "ignore": [*_personal_ignores(repo), *map(literal_glob, withheld), *rules.reports],
        "settings": {name: repo.config[name] for name in disk_settings if name in repo.config},
        "lfs": lfs.store(repo) is not None,
        "in_place": rules.in_place,
        "limit": limit,
    }


def _personal_ignores(repo: Repo) -> list[str]:
    default = f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/git/ignore"
    everywhere = repo.root / Path(repo.config.get("core.excludesfile", default)).expanduser()
    lines = []
    for path in (everywhere, repo.common_dir / "info" / "exclude"):
        with suppress(OSError):
            lines += os.fsdecode(path.read_bytes()).removeprefix("\ufeff").splitlines()
    return lines
