"""Runs the host's git, always in one of the user's own repositories and always with hooks off."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from ralph_sandbox.core.errors import InfrastructureError, UsageError

IDENTITY = {
    "GIT_AUTHOR_NAME": "ralph-sandbox",
    "GIT_AUTHOR_EMAIL": "ralph-sandbox@localhost",
    "GIT_COMMITTER_NAME": "ralph-sandbox",
    "GIT_COMMITTER_EMAIL": "ralph-sandbox@localhost",
}

Author = tuple[str, str]  # name and email

# `core.hooksPath` and `core.fsmonitor` may point into the working tree, where an agent's files end up.
_SETTINGS = (
    f"core.hooksPath={os.devnull}", "core.fsmonitor=", "core.splitIndex=false", "submodule.recurse=false",
    "gc.auto=0", "maintenance.auto=false", "i18n.commitEncoding=UTF-8", "i18n.logOutputEncoding=UTF-8",
)  # fmt: skip
_ENV = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
# Any other GIT_ variable may be left over from a hook or an alias, and name another repository or index.
_INHERITED = ("GIT_CONFIG", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_EXEC_PATH", "GIT_CEILING_DIRECTORIES")
_FOR_REMOTES = ("GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_ASKPASS", "GIT_HTTP_", "GIT_ALLOW_PROTOCOL")
NETWORK_SECONDS = 600


class GitError(InfrastructureError):
    def __init__(self, command: str, stderr: bytes) -> None:
        self.detail = " ".join(stderr[-2000:].decode(errors="replace").split())
        super().__init__(f"git {command} failed: {self.detail}")


@dataclass(frozen=True)
class Git:
    root: Path
    env: Mapping[str, str] = field(default_factory=dict)

    def using(self, **env: str) -> "Git":
        return Git(self.root, {**self.env, **env})

    @contextmanager
    def with_spare_index(self) -> Iterator["Git"]:
        """The same git with an empty index of its own, so that the user's stays as it is."""
        with tempfile.TemporaryDirectory(prefix="ralph-index-") as folder:
            yield self.using(GIT_INDEX_FILE=f"{folder}/index")

    def over_network(self, *args: str) -> bytes:
        """Runs a command that talks to a remote, with the user's variables for that and a time limit."""
        git = self.using(
            **{name: value for name, value in os.environ.items() if name.startswith(_FOR_REMOTES)}
        )
        with git._start(args, subprocess.DEVNULL, subprocess.PIPE) as process:
            try:
                stdout, stderr = process.communicate(timeout=NETWORK_SECONDS)
            except subprocess.TimeoutExpired:
                raise GitError(
                    _subcommand(args), b"it took more than %d minutes" % (NETWORK_SECONDS // 60)
                ) from None
            finally:
                if process.returncode is None:  # also after Ctrl-C, which its own session does not get
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode:
            raise GitError(_subcommand(args), stderr)
        return stdout

    def attempt(self, *args: str, stdin: bytes | IO[bytes] = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs git and returns its result without raising, for commands whose failure is an answer."""
        data, source = (stdin, subprocess.PIPE) if isinstance(stdin, bytes) else (None, stdin)
        with self._start(args, source, subprocess.PIPE) as process:
            stdout, stderr = process.communicate(data)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def run(self, *args: str, stdin: bytes | IO[bytes] = b"") -> bytes:
        done = self.attempt(*args, stdin=stdin)
        if done.returncode:
            raise GitError(_subcommand(args), done.stderr)
        return done.stdout

    def line(self, *args: str, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*args, stdin=stdin)).removesuffix("\n")

    def optional(self, *args: str) -> str | None:
        done = self.attempt(*args)
        return None if done.returncode else os.fsdecode(done.stdout).removesuffix("\n")

    def fields(self, *args: str, stdin: bytes = b"") -> list[str]:
        """Runs a command that has `-z`, and splits its output at the NULs."""
        return os.fsdecode(self.run(*args, stdin=stdin)).split("\0")[:-1]

    @contextmanager
    def stream(self, *args: str, stdin: bytes = b"") -> Iterator[IO[bytes]]:
        """Yields the output as a stream. If the reader stops early, git is killed and nothing is raised."""
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as stderr:
            source.write(stdin)
            source.seek(0)
            with self._start(args, source, stderr) as process:
                assert process.stdout is not None
                try:
                    yield process.stdout
                    if not process.stdout.read(1) and process.wait():
                        stderr.seek(0)
                        raise GitError(_subcommand(args), stderr.read())
                finally:
                    process.kill()

    def _start(
        self, args: tuple[str, ...], stdin: int | IO[bytes], stderr: int | IO[bytes]
    ) -> subprocess.Popen[bytes]:
        env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(_INHERITED)}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        try:
            # A session of its own, so that Ctrl-C on the terminal cannot cut an import short.
            return subprocess.Popen(
                ["git", "-C", str(self.root), *settings, *args],
                env={**env, **_ENV, **self.env},
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise UsageError("git is not installed.", "Install git, then run this again.") from None


def init_repo(path: Path, message: str) -> None:
    """Commits a folder to `main` of a new repository, whatever the user's git settings. For the demo."""
    git = Git(path, IDENTITY)
    git.run("init", "-q", "--template=", "--initial-branch=main")
    git.run("-c", "core.excludesFile=", "add", "-A")
    git.run("commit", "-q", "--no-gpg-sign", "-m", message)


def author_variables(author: Author | None) -> dict[str, str]:
    """The variables that make git name `author` in its commits. The committer is never the user."""
    return {"GIT_AUTHOR_NAME": author[0], "GIT_AUTHOR_EMAIL": author[1]} if author else {}


def nul_joined(paths: Iterable[str]) -> bytes:
    """Encodes paths as the input of a command that has `-z --stdin`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _subcommand(args: tuple[str, ...]) -> str:
    return next(word for word in args if not word.startswith("-") and "=" not in word)
