"""The repository's remotes: where each is, what it has, and pushing one commit to it."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from urllib.parse import urlsplit

from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.workspace import lfs
from ralph_sandbox.workspace.git import GitError
from ralph_sandbox.workspace.repo import Repo

_SCP_LIKE = re.compile(r"(?:[^/@]+@)?(\w[^/:]*):(?!//)(.+)")
_LOGIN = "git cannot ask for a password here. Log in with ssh-add, `gh auth login` or a credential helper."


@dataclass(frozen=True)
class RemoteBranches:
    tips: dict[str, str]
    default: str | None


@dataclass(frozen=True)
class GitRemote:
    repo: Repo
    name: str
    url: str  # may hold a password, so it is never shown
    options: tuple[str, ...] = ()  # for git

    @classmethod
    def find(cls, repo: Repo, name: str | None) -> "GitRemote":
        """The remote with this name, or else the one that git would push to."""
        names = repo.git.line("remote").split()
        name = name or repo.config.get("remote.pushdefault") or (names[0] if len(names) == 1 else "origin")
        if name not in names:
            known = (
                f"Name one of {', '.join(names)} with --remote."
                if names
                else "Add one with `git remote add`."
            )
            raise UsageError(f"{repo.root} has no remote named {one_line(name)}.", known)
        return cls(repo, name, repo.git.line("remote", "get-url", "--push", "--", name))

    def place(self) -> tuple[str, str]:
        """The host, and the path on it such as owner/name. The host is empty for a folder."""
        url, scp = urlsplit(self.url), _SCP_LIKE.fullmatch(self.url)
        if scp or url.scheme.endswith("ssh"):
            host, path = _ssh_host(scp[1] if scp else url.hostname or ""), scp[2] if scp else url.path
        else:
            host, path = url.netloc.rpartition("@")[2].lower(), url.path
        return re.sub(r"^(?:ssh|www)\.(?=github\.com$)", "", host), path.strip("/").removesuffix(".git")

    def branches(self) -> RemoteBranches:
        # By its URL, since the one for fetching may be another.
        listing = self._git("ls-remote", "--symref", "--", self.url, "HEAD", "refs/heads/*").decode(
            errors="replace"
        )
        default = re.search(r"^ref: refs/heads/(\S+)\tHEAD$", listing, re.M)
        tips = re.findall(r"^(\w+)\trefs/heads/(\S+)$", listing, re.M)
        return RemoteBranches({name: commit for commit, name in tips}, default[1] if default else None)

    def known_commits(self, branches: RemoteBranches) -> list[str]:
        """Commits that are both here and on the remote: its tips, and those that it had when last fetched."""
        fetched = self.repo.git.line("for-each-ref", "--format=%(objectname)", f"refs/remotes/{self.name}/")
        names = "".join(f"{name}\n" for name in {*branches.tips.values(), *fetched.split()}).encode()
        rows = self.repo.git.line("cat-file", "--batch-check", stdin=names).splitlines()
        return [row.split()[0] for row in rows if " commit " in row]

    def push(self, commit: str, branch: str, expected: str) -> None:
        """Sets the remote's `branch` to `commit`, if it is still at `expected`. Empty: if it has none."""
        ref = f"refs/heads/{branch}"
        if lfs.store(self.repo) and lfs.pointers(self.repo, commit, "--not", f"--remotes={self.name}"):
            self._git("lfs", "push", self.name, commit)  # the job of a hook, and no hook runs
        alone = ("--no-follow-tags", "--recurse-submodules=no")
        self._git(
            "push", "-q", *alone, f"--force-with-lease={ref}:{expected}", "--", self.name, f"{commit}:{ref}"
        )

    def _git(self, *arguments: str) -> bytes:
        try:
            return self.repo.git.over_network(*self.options, *arguments)
        except GitError as error:
            raise InfrastructureError(*explain_failure(f"reach or change {self.name}", error)) from None


def explain_failure(action: str, error: GitError) -> tuple[str, str]:
    """The cause, with no password in it, and the next step."""
    said = one_line(re.sub(r"(?<=://)[^/\s]*@", "", error.detail), 600).rstrip(".")
    is_login = re.search(r"(?i)authentication|permission denied|could not read (?:user|pass)|403", said)
    return f"git could not {action}: {said}.", _LOGIN if is_login else ""


def _ssh_host(name: str) -> str:
    """The real name of a host that may be an alias in ~/.ssh/config. No connection is made."""
    if not shutil.which("ssh"):
        return name.lower()
    settings = subprocess.run(["ssh", "-G", "--", name], stdin=subprocess.DEVNULL, capture_output=True).stdout
    found = re.search(r"^hostname (\S+)$", settings.decode(errors="replace"), re.M)
    return (found[1] if found else name).lower()
