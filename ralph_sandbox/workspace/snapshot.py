"""The commit that a run starts from: HEAD plus the user's uncommitted files. Their index is not touched."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.git import IDENTITY, Author, author_variables, nul_joined
from ralph_sandbox.workspace.quarantine import quarantine
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import CACHE_MARKERS, DEPENDENCY_FOLDERS, Globs, PathRules, literal_glob

SUBJECT = "Snapshot the uncommitted files that the run starts from"
# A larger untracked file is left out, as it would bloat the user's repository. GitHub has the same limit.
UNTRACKED_LIMIT = 100 << 20
_VENV_FOLDERS = ("bin", "etc", "include", "lib", "lib64", "man", "share")
_VENV_PARTS = tuple(f"/{name}" for name in (*CACHE_MARKERS, ".gitignore", ".lock", *_VENV_FOLDERS))

# The user's uncommitted files, as a run took them in. None stands for a deleted file.
UncommittedVersions = dict[str, local.Version | None]


@dataclass
class Uncommitted:
    """How the user's working tree differs from HEAD."""

    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)  # untracked, not ignored, and named like a secret
    large: list[str] = field(default_factory=list)  # untracked
    unreadable: list[str] = field(default_factory=list)  # untracked, such as what a container left behind
    nested: list[str] = field(default_factory=list)  # untracked repositories
    edited_submodules: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)  # on disk and not as HEAD has them, ignored ones included
    with_secrets: list[str] = field(default_factory=list)  # changed, but left out for a `pass_env` secret


def find_uncommitted(repo: Repo, rules: PathRules) -> Uncommitted:
    found = Uncommitted()
    status = ("status", "--porcelain=v2", "-z", "--no-renames", "-uall", "--ignore-submodules=untracked")
    rows = repo.git.fields(*status, *(("--ignored=matching",) if rules.hidden else ()))
    dependencies = Globs((*DEPENDENCY_FOLDERS, *_cache_globs(repo, rows)))
    for row in rows:
        if row.startswith("#"):
            continue
        *details, path = row.split(" ", {"1": 8, "u": 10, "?": 1, "!": 1}[row[0]])
        if path in rules.hidden_paths:
            found.hidden.append(path.rstrip("/"))
        elif row[0] == "!":
            continue
        elif row[0] != "?":
            gone = row[0] == "1" and (details[1] == "D." or details[1][1] == "D")
            (found.removed if gone else found.changed).append(path)
            if details[2][0] == "S" and details[2][2] == "M":
                found.edited_submodules.append(path)
        elif path in rules.always or path in dependencies:
            continue
        elif path.endswith("/"):
            found.nested.append(path)
        elif path in rules.secret_paths:
            found.secrets.append(path)
        elif not _is_readable(repo.root / path):
            found.unreadable.append(path)
        else:
            (found.large if _is_large(repo.root / path) else found.changed).append(path)
    found.changed += [path for path in rules.always if os.path.lexists(repo.root / path)]
    return found


def uncommitted_paths(repo: Repo, rules: PathRules, start: str | None = None) -> list[str]:
    """The paths that a run's snapshot would change, if it began now: at HEAD, or at the commit `start`."""
    if start:
        return task_lists_missing_from(repo, rules, start).changed
    found, head = find_uncommitted(repo, rules), repo.head()
    paths = {*found.changed, *found.removed}
    before = local.committed(repo, head) if head and paths else {}
    now = local.on_disk(repo, found.changed, before) if found.changed else {}
    return sorted(path for path in paths if now.get(path) != before.get(path))


def task_lists_missing_from(repo: Repo, rules: PathRules, commit: str) -> Uncommitted:
    """What a run that starts at `commit` takes from the working tree: only task lists that it lacks."""
    on_disk = (path for path in rules.always if os.path.lexists(repo.root / path))
    return Uncommitted(changed=[path for path in on_disk if repo.read(commit, path) is None])


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK) or os.path.islink(path)  # noqa: PTH114 - Path's own may raise


def _is_large(path: Path) -> bool:
    try:
        return path.lstat().st_size > UNTRACKED_LIMIT
    except OSError:  # gone since git listed it
        return False


def _cache_globs(repo: Repo, rows: list[str]) -> list[str]:
    untracked = (row[2:].rpartition("/") for row in rows if row[0] == "?")
    folders = {folder for folder, _, name in untracked if folder and name in CACHE_MARKERS}
    # After `python -m venv .`, source files lie beside the virtualenv's own.
    return [
        literal_glob(folder) + part
        for folder in folders
        if not repo.git.run("ls-files", "--", folder)
        for part in (_VENV_PARTS if os.path.lexists(repo.root / folder / "pyvenv.cfg") else ("",))
    ]


def snapshot(repo: Repo, head: str | None, found: Uncommitted, author: Author | None = None) -> str:
    """Commits `found` on top of `head`, moving no ref. Returns `head` if nothing differs."""
    if head and not found.changed and not found.removed:
        return head
    with quarantine(repo) as aside, aside.with_spare_index() as git:
        git.run("read-tree", head or "--empty")
        if found.removed:
            git.run("update-index", "--force-remove", "-z", "--stdin", stdin=nul_joined(found.removed))
        update = ("-c", "core.safecrlf=false", "update-index", "--add", "--remove", "--replace")
        git.run(*update, "-z", "--stdin", stdin=nul_joined(found.changed))
        tree = git.line("write-tree")
        if head and tree == git.line("rev-parse", f"{head}^{{tree}}"):
            return head
        parents = ("-p", head) if head else ()
        git = git.using(**IDENTITY | author_variables(author))
        return git.line("commit-tree", "--no-gpg-sign", *parents, "-m", SUBJECT, tree)


def included_files(repo: Repo, rules: PathRules, found: Uncommitted) -> list[str]:
    """What `--include` brings in that the snapshot leaves out."""
    if not rules.include:
        return []
    committed = set(found.changed)
    return [
        path
        for path in repo.git.fields("ls-files", "-z", "--others")
        if path in rules.included_paths
        and not (path in committed or path in rules.hidden_paths or path.endswith("/"))
        and _is_readable(repo.root / path)
    ]


def snapshot_versions(repo: Repo, base: str, head: str | None) -> UncommittedVersions:
    """The uncommitted files that a run started with: what its seed `base` changes from `head`."""
    if base == head:
        return {}
    before, snapshot = local.committed(repo, head) if head else {}, local.committed(repo, base)
    return {path: snapshot.get(path) for path, _ in before.items() ^ snapshot.items()}
