"""Pushes a run's branch from the host, and opens or updates its pull request: for `pr` and `run --pr`."""

import copy
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.fold import apply
from ralph_sandbox.core.state import State
from ralph_sandbox.core.text import counted, join_first, list_paths, one_line
from ralph_sandbox.findings.attention import attention
from ralph_sandbox.findings.changes import as_merged, branch_span, require_own_branch
from ralph_sandbox.findings.outgoing import Unpublished, count_unpushed, outgoing
from ralph_sandbox.forge.gh import ForgeApiError
from ralph_sandbox.forge.pull_requests import Destination, find_destination
from ralph_sandbox.launch.ending import append_events, store_report
from ralph_sandbox.launch.starts import uncommitted_at_start
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.store.run_dir import RunDir
from ralph_sandbox.views.report.data import build_report
from ralph_sandbox.views.report.markdown import render_markdown
from ralph_sandbox.views.titles import work_title
from ralph_sandbox.workspace.remotes import GitRemote
from ralph_sandbox.workspace.repo import Repo


@dataclass(frozen=True)
class Publication:
    """All that is known before anything is pushed."""

    repo: Repo
    state: State  # with its base moved back to include the work that `--from` named
    commit: str  # the branch's tip
    findings: list[ev.Finding]
    destination: Destination
    outgoing: Unpublished
    title: str
    description: str
    command: str  # the one that does this again, with the user's flags

    @property
    def branch(self) -> str:
        return str(self.state.branch)

    def require_allowed(self, secrets: bool, uncommitted: bool, ci: bool) -> None:
        """Raises if the push would publish one of these three kinds of thing, and it is not allowed."""
        found = self.outgoing
        causes, flags = [], []
        if found.secrets and not secrets:
            causes.append(f"It would publish likely secrets: {join_first(found.secrets, 5)}.")
            flags.append("--publish-secrets")
        if found.uncommitted and not uncommitted:
            causes.append(
                f"It would publish files that you had not committed: {list_paths(found.uncommitted)}."
            )
            flags.append("--publish-uncommitted")
        flagged = [each.subject for each in self.findings if each.kind == "ci"]
        if (workflows := flagged or found.workflows) and not ci:
            causes.append(
                f"The run changed {list_paths(workflows)}, which a push can run with your CI's secrets."
            )
            flags.append("--yes")
        if causes:
            command = " ".join([self.command, *flags])
            raise RalphError(" ".join(["Nothing was pushed.", *causes]), f"If that is all right: {command}")

    def push(self) -> ev.Published:
        """Pushes the branch. After a rollback, that replaces the run's earlier push."""
        remote = self.destination.remote
        there = self.destination.branches.tips.get(self.branch, "")
        if there != self.commit:
            remote.push(self.commit, self.branch, there)
        earlier = self.state.published
        same = earlier if earlier and earlier.remote == remote.name else ev.Published()
        return ev.Published(self.commit, remote.name, same.url, title=same.title)

    def open_pull_request(
        self, pushed: ev.Published, title: str | None = None, draft: bool = True
    ) -> ev.Published | None:
        """Opens or updates it. Returns None on another forge."""
        github, base = self.destination.github, self.destination.base
        if github is None:
            return None
        replaceable = None if title else pushed.title  # a title that a person wrote stays
        try:
            url = github.open_or_update(
                self.branch, base, title or self.title, self.description, draft, replaceable
            )
        except ForgeApiError as error:
            hint = f"To open one that is not a draft: {self.command} --ready"
            raise ForgeApiError(
                error.cause, hint if "draft" in error.cause.lower() else error.next_step
            ) from None
        return replace(pushed, url=url, title="" if title else self.title)


def plan_publication(
    own: State,
    remote: str | None = None,
    base: str | None = None,
    flags: Sequence[str] = (),
    push_only: bool = False,
) -> Publication:
    """`flags` are all that the user typed, for the next step of an error. `push_only` asks no forge."""
    require_own_branch(own)
    work = branch_span(own)
    repo, commit, state = work.repo, work.end, as_merged(work.repo, own)
    assert state.seed
    if not repo.entries(state.seed.base, commit):
        raise RalphError(f"Run {state.run_id} changed nothing, so there is nothing to publish.")
    if push_only:
        origin = GitRemote.find(repo, remote)
        destination = Destination(origin, origin.branches(), "", None)
    else:
        destination = find_destination(repo, remote, base, state.seed.user_branch)
    _require_no_others_work(repo, state, commit, destination)
    # Examine the commit that will be pushed: the branch may have moved since the run ended.
    findings = attention(repo, replace(state, commit=commit))
    found = outgoing(repo, state, commit, destination.remote.known_commits(destination.branches))
    title = work_title(state, repo.subjects(state.seed.base, commit))
    description = _description(state, commit, findings)
    command = shlex.join(["ralph-sandbox", "pr", state.run_id, *flags])
    return Publication(repo, state, commit, findings, destination, found, title, description, command)


def check_before_start(spec: RunSpec, is_new: bool) -> list[str]:
    """For `--pr`: raises now for what would stop the pull request at the run's end, and returns warnings."""
    if spec.task.mode != "build":
        return []
    paths = uncommitted_at_start(spec) if is_new and not spec.config.settings.publish_uncommitted else []
    if paths:
        raise UsageError(
            f"With --pr, the run would publish files that you have not committed: {list_paths(paths)}.",
            "Commit them, move them away, or add --publish-uncommitted.",
        )
    try:
        destination = find_destination(spec.repo, None, None, "")
    except RalphError as error:
        raise UsageError(f"--pr would fail at the run's end. {error.cause}", error.next_step) from None
    start, remote = spec.start.commit if spec.start else spec.repo.head(), destination.remote
    count = is_new and count_unpushed(spec.repo, start, remote.known_commits(destination.branches))
    return (
        [f"--pr will also publish {counted(count, 'earlier commit')} that {remote.name} lacks."]
        if count
        else []
    )


def publish_unattended(spec: RunSpec, before: State, end: ev.Ended) -> Iterator[ev.Published]:
    """For `--pr`. Yields each step's result, to be recorded. A failure is a result too."""
    if end.outcome == "cancelled" or not end.files_changed or spec.task.mode != "build":
        return
    state = copy.deepcopy(before)
    apply(state, end)
    try:
        publication = plan_publication(state)
        publication.require_allowed(
            secrets=False, uncommitted=spec.config.settings.publish_uncommitted, ci=False
        )
        yield (pushed := publication.push())
        if opened := publication.open_pull_request(pushed):
            yield opened
    except RalphError as error:
        retry = f"To try again: ralph-sandbox pr {state.run_id}"
        yield ev.Published(error=one_line(f"{error.cause} {error.next_step or retry}", 1500))


def push_ended_run(run: RunDir) -> bool:
    """Pushes the branch of a run with no controller, unless that has nothing new. It has `--pr`'s guards."""
    with run.lock():
        state = run.state()
        if not (state.end and state.end.files_changed) or state.end.outcome == "cancelled":
            return False
        if state.published and state.published.commit == state.commit:
            return False
        publication = plan_publication(state, push_only=True)
        publication.require_allowed(secrets=False, uncommitted=False, ci=False)
        append_events(run, publication.push())
    store_report(run)
    return True


def users_commits_notice(publication: Publication) -> str | None:
    count, remote = publication.outgoing.users_commits, publication.destination.remote.name
    return (
        f"This also publishes {counted(count, 'earlier commit')} of yours that {remote} lacks."
        if count
        else None
    )


def _require_no_others_work(repo: Repo, state: State, commit: str, destination: Destination) -> None:
    """Raises if the push would change someone else's branch, or drop someone's commits from the run's."""
    assert state.seed
    there = destination.branches.tips.get(str(state.branch))
    if there is None or there == commit or (state.published and there == state.published.commit):
        return
    before_the_run = state.seed.head and repo.contains(state.seed.head, there)
    if before_the_run or not repo.contains(commit, there):
        name = destination.remote.name
        raise RalphError(
            f"{state.branch} on {name} is not as this run left it, so nothing was pushed.",
            f"If others have added to it, type `git fetch {name}` and merge that into {state.branch}.",
        )


def _description(state: State, commit: str, findings: list[ev.Finding]) -> str:
    end = state.end and replace(state.end, attention=tuple(findings))
    report = render_markdown(build_report(replace(state, end=end), False, state.updated_at))
    moved = "**The branch has moved since the run's last checkpoint and its checks.**\n\n" * (
        commit != state.commit
    )
    verb = "Closes" if end and end.outcome == "completed" else "For"
    return moved + (f"{verb} {state.terms.issue}\n\n" if state.terms.issue else "") + report
