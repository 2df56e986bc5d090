"""Runs git on the workspace's files with the keeper's own git directory, never with the agent's."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

TREE = Path("/workspace")
HISTORY = Path("/history")  # objects; sandboxes borrow them through a read-only mount
PRIVATE = Path("/keeper")  # no sandbox mounts this
GIT_DIR = PRIVATE / "git"
INDEX = GIT_DIR / "index"
SUBMODULE = "160000"
REGULAR = ("100644", "100755")
RAW = ("-r", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none")

ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "HOME": "/tmp",
    "LC_ALL": "C",
    "GIT_DIR": str(GIT_DIR),
    "GIT_WORK_TREE": str(TREE),
    "GIT_OBJECT_DIRECTORY": str(HISTORY / "objects"),
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    **{f"GIT_{role}_NAME": "ralph-sandbox" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "ralph-sandbox@localhost" for role in ("AUTHOR", "COMMITTER")},
}


class GitError(Exception):
    """A git command failed."""


class Version(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    path: str
    old: Version | None
    new: Version | None


class Pipes(NamedTuple):
    input: IO[bytes]
    output: IO[bytes]


def attempt(*args: str, stdin: bytes = b"", **env: str) -> subprocess.CompletedProcess[bytes]:
    """Runs git and returns its result without raising, for commands whose failure or stderr is an answer."""
    place = env.get("GIT_WORK_TREE", TREE)
    return subprocess.run(["git", *args], input=stdin, capture_output=True, cwd=place, env=ENVIRONMENT | env)


def run(*args: str, stdin: bytes = b"", **env: str) -> bytes:
    return checked(attempt(*args, stdin=stdin, **env))


def checked(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        raise GitError(f"git {done.args[1]}: {done.stderr[-1000:].decode(errors='replace').strip()}")
    return done.stdout


def is_disk_full(complaint: object) -> bool:
    return any(words in str(complaint) for words in ("No space left", "Out of diskspace", "quota exceeded"))


def line(*args: str, stdin: bytes = b"") -> str:
    return os.fsdecode(run(*args, stdin=stdin)).strip()


@contextmanager
def piped(*args: str, **env: str) -> Iterator[Pipes]:
    """Runs git with pipes to its input and output, for data that is too large to keep in memory."""
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            ["git", *args], 0, None, subprocess.PIPE, subprocess.PIPE, stderr, cwd="/", env=ENVIRONMENT | env
        ) as process,
    ):
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(BrokenPipeError):  # git has exited, and `checked` below reports why
            yield Pipes(process.stdin, process.stdout)
        process.stdin.close()
        while process.stdout.read(1 << 20):
            pass
        process.wait()
        stderr.seek(0)
        checked(subprocess.CompletedProcess(process.args, process.returncode, b"", stderr.read()))


def fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def joined(rows: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{row}\0" for row in rows))


def literal(path: str) -> str:
    """The ignore rule for this path alone."""
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def changes(output: bytes) -> list[Change]:
    """Parses the output of a command that was given `RAW`."""
    rows = fields(output)
    found = []
    for details, path in zip(rows[::2], rows[1::2], strict=True):
        old_mode, mode, old_id, new_id, _ = details[1:].split()
        found.append(Change(path, _version(old_mode, old_id), _version(mode, new_id)))
    return found


def diff(old: str, new: str) -> list[Change]:
    return changes(run("diff-tree", *RAW, old, new))


def _version(mode: str, name: str) -> Version | None:
    return Version(mode, name) if int(mode) else None


def head() -> str:
    """The latest checkpoint."""
    return (GIT_DIR / "HEAD").read_text().strip()


def set_head(commit: str) -> None:
    replace(GIT_DIR / "HEAD", f"{commit}\n")


def replace(path: Path, text: str) -> None:
    """Writes a file atomically, even if the keeper is killed meanwhile."""
    spare = path.with_name(f"{path.name}.{os.urandom(4).hex()}")
    spare.write_bytes(os.fsencode(text))
    spare.replace(path)


def merge_base(one: str, other: str) -> str:
    """The latest commit that both have, or the empty tree if they share no history."""
    return attempt("merge-base", one, other).stdout.decode().strip() or line("mktree")


def commit(tree: str, parents: Iterable[str], message: str) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    text = message.replace("\0", "").encode(errors="replace") + b"\n"
    return line("commit-tree", *options, tree, stdin=text)
