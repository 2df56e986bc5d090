"""Makes git repositories for tests, whatever the machine's own git configuration says."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import find_uncommitted, snapshot

ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.invalid",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.invalid",
}


def git(repo: Path, *args: str) -> str:
    """The command's output without its last newline."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | ENV
    done = subprocess.run(["git", *args], cwd=repo, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, f"git {' '.join(args)}: {done.stderr}"
    return done.stdout.removesuffix("\n")


def write_files(root: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def commit_files(repo: Path, files: Mapping[str, str], message: str = "Change files") -> str:
    """Writes `files` and commits everything that git does not ignore. Returns the commit."""
    write_files(repo, files)
    git(repo, "add", "-A")
    git(repo, "commit", "-q", "--allow-empty", "-m", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path: Path, files: Mapping[str, str], commit: bool = True) -> Path:
    """A repository on branch `main`, with no identity of its own."""
    path.mkdir(parents=True, exist_ok=True)
    git(path, "init", "-q", "--template=", "-b", "main")
    if commit:
        commit_files(path, files, "Start")
    else:
        write_files(path, files)
    return path


def finished_run(root: Path, work: Mapping[str, str | None], **rules) -> dict[str, str | None]:
    """The commits of a run that began from the tree as it is. Its files are executable; None deletes one."""
    repo = Repo(root)
    head = repo.head()
    base = snapshot(repo, head, find_uncommitted(repo, PathRules(**rules)))
    stream = (
        f"commit refs/heads/ralph/run\ncommitter Agent <agent@example.invalid> 0 +0000\ndata 0\nfrom {base}\n"
    )
    for path, text in work.items():
        stream += (
            f"D {path}\n" if text is None else f"M 755 inline {path}\ndata {len(text.encode())}\n{text}\n"
        )
    repo.git.run("fast-import", "--force", stdin=stream.encode())
    return {"base": base, "head": head, "commit": repo.tip("ralph/run")}


def user_state(repo: Path) -> tuple[dict[str, bytes], bytes, list[str], str]:
    """All that a run must leave alone: the files, the index, the refs other than its own, and HEAD."""
    files = {
        str(path.relative_to(repo)): path.read_bytes()
        for path in repo.rglob("*")
        if path.is_file() and ".git" not in path.relative_to(repo).parts
    }
    git_dir = Path(git(repo, "rev-parse", "--absolute-git-dir"))
    index = (git_dir / "index").read_bytes() if (git_dir / "index").exists() else b""
    refs = [line for line in git(repo, "for-each-ref").splitlines() if "refs/heads/ralph/" not in line]
    return files, index, refs, (git_dir / "HEAD").read_text()
