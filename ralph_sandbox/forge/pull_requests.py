"""Where a run's branch is published, and its pull request there."""

from dataclasses import dataclass, replace
from urllib.parse import urlencode

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import string
from ralph_sandbox.core.text import one_line
from ralph_sandbox.forge import gh
from ralph_sandbox.workspace.remotes import GitRemote, RemoteBranches
from ralph_sandbox.workspace.repo import Repo

# An update replaces what is between these, and leaves what people have written around it.
BEGIN, END = "<!-- ralph-sandbox: the report begins -->", "<!-- ralph-sandbox: the report ends -->"
_GH_LOGIN = ("-c", "credential.helper=!gh auth git-credential")  # git tries it after the user's own helpers


@dataclass(frozen=True)
class GitHubTarget:
    host: str
    repo: str  # owner/name, where the pull request is opened
    owner: str  # of the repository that is pushed to, which may be a fork of that

    def open_or_update(
        self, branch: str, base: str, title: str, report: str, draft: bool, replaceable: str | None
    ) -> str:
        """Returns the pull request's URL.

        One that is open already gets the new title only if its own is `replaceable`, or that is None.
        """
        pulls, head, block = (
            f"repos/{self.repo}/pulls",
            f"{self.owner}:{branch}",
            f"{BEGIN}\n\n{report}\n{END}",
        )
        if found := gh.api(self.host, f"{pulls}?{urlencode({'head': head, 'state': 'open'})}"):
            change: dict[str, object] = {"body": _with_block(string(found[0], "body"), block)}
            change |= {"title": title} if replaceable in (None, string(found[0], "title")) else {}
            return _url(gh.api(self.host, f"{pulls}/{found[0]['number']}", "PATCH", change))
        new = {"title": title, "head": head, "base": base, "body": block, "draft": draft}
        return _url(gh.api(self.host, pulls, "POST", new))


@dataclass(frozen=True)
class Destination:
    remote: GitRemote
    branches: RemoteBranches
    base: str  # the branch that the pull request goes into
    github: GitHubTarget | None  # None on another forge


def find_destination(repo: Repo, remote_name: str | None, base: str | None, began_on: str) -> Destination:
    """Asks the remote and the forge, so that a missing login shows before anything is pushed.

    `base` may name another remote's branch, such as upstream/main. The default is the branch that the run
    `began_on` if the remote has it, or else the remote's default.
    """
    remote = into = GitRemote.find(repo, remote_name)
    prefix, slash, rest = (base or "").partition("/")
    if slash and prefix in repo.git.line("remote").split():
        into, base = GitRemote.find(repo, prefix), rest
    (host, pushed_to), github = remote.place(), None
    if host and gh.is_github(host):
        if into.place()[0] != host:  # gh would give it the other host's token
            raise UsageError(
                f"{remote.name} and {into.name} are on different hosts, so no pull request can join them.",
                f"To push to {into.name}, add --remote {into.name}.",
            )
        remote, into = (replace(each, options=_GH_LOGIN) for each in (remote, into))
        # By their present names, since GitHub does not redirect a POST for a repository that was renamed.
        names = {
            path: string(gh.api(host, f"repos/{path}"), "full_name") for path in {pushed_to, into.place()[1]}
        }
        github = GitHubTarget(host, names[into.place()[1]], names[pushed_to].partition("/")[0])
    branches = remote.branches()
    targets = branches if into.name == remote.name else into.branches()
    began_on = began_on.removeprefix(f"{into.name}/")
    base = base or (began_on if began_on in targets.tips else targets.default) or ""
    if github and base not in targets.tips:
        wanted = f"no branch {one_line(base)}" if base else "no branch yet"
        raise UsageError(
            f"{into.name} has {wanted} for a pull request to go into.",
            "Push it, or name another with --base.",
        )
    return Destination(remote, branches, base, github)


def _with_block(body: str, block: str) -> str:
    start, end = body.find(BEGIN), body.rfind(END)
    if 0 <= start < end:
        return body[:start] + block + body[end + len(END) :]
    return f"{body}\n\n{block}".lstrip()


def _url(pull: object) -> str:
    return one_line(string(pull, "html_url"), 500)
