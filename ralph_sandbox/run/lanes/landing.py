"""The queue's work in git: where a lane begins, its merge, and the move of the run's branch."""

from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError, UsageError
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.text import join_first, one_line
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, mark_done, parse_list
from ralph_sandbox.tasks.picking import only
from ralph_sandbox.workspace.branch import PREFIX, MoveLog, advance, is_checked_out
from ralph_sandbox.workspace.lane_merge import LaneMerge, merge_lane, unsettled
from ralph_sandbox.workspace.rules import Globs

MAX_CONFLICTS = 1000  # paths in the journal


@dataclass(frozen=True)
class Landing:
    spec: RunSpec
    recorder: Recorder

    def start(self, task: str, number: int) -> ev.LaneStarted:
        """A new lane begins at the tip, merged with any earlier work on its task."""
        state, repo = self.recorder.state, self.spec.repo
        base, conflicts = state.commit, tuple[str, ...]()
        earlier = state.lanes.unlanded.get(task)
        if earlier and repo.has(earlier.commit) and not repo.contains(base, earlier.commit):
            merged = self._merge(base, earlier, "Merge the earlier work on", self._list_at(base))
            left = unsettled(repo, earlier.commit, earlier.start.conflicts)
            base, conflicts = merged.commit, tuple(dict.fromkeys((*merged.conflicts, *left)))
        branch = f"{PREFIX}/{self.recorder.run.child('lane', number).id}"
        return ev.LaneStarted(task, base, state.commit, branch, conflicts[:MAX_CONFLICTS], lane=number)

    def merge(self, lane: Lane, onto: str) -> ev.Merged:
        """The commit that the branch would move to. Its list is the branch's own, with this task done."""
        path, tag = self._path, self.recorder.state.listing.tag
        ticked = mark_done(path, self._list_at(onto), lane.task, tag)
        if only(path, parse_list(path, ticked, tag), [lane.task]).open:
            cause = f'"{one_line(lane.task)}" could not be marked done in {path}.'
            raise RalphError(cause, f"Its work is on {lane.branch}. Resume without --parallel.")
        merged = self._merge(onto, lane, "Merge", ticked)
        conflicts = merged.conflicts or unsettled(self.spec.repo, lane.commit, lane.start.conflicts)
        return ev.Merged(
            onto, "" if conflicts else merged.commit, conflicts[:MAX_CONFLICTS], lane=lane.number
        )

    def land(self, lane: Lane) -> None:
        """Moves the branch, and then records that. After a crash in between, `recover` records it."""
        state, run = self.recorder.state, self.recorder.run
        assert lane.merge
        MoveLog(self.spec.repo, run.path / "scratch" / "moves").record(state.commit, lane.merge.commit)
        branch = advance(self.spec.repo, run.id, state.branch or "", state.commit, lane.merge.commit)
        if branch != state.branch:
            self.recorder.warn(f"{state.branch} was checked out or changed; the run goes on in {branch}.")
        self._record_landing(lane, lane.merge.commit, branch)

    def recover(self) -> None:
        state, repo = self.recorder.state, self.spec.repo
        for lane in list(state.lanes.queue):
            commit, tip = lane.merge and lane.merge.commit, repo.tip(state.branch or "")
            if commit and tip and repo.has(commit) and repo.contains(tip, commit):
                self._record_landing(lane, commit, state.branch or "")

    def _record_landing(self, lane: Lane, commit: str, branch: str) -> None:
        repo = self.spec.repo
        self._warn_of_new_tasks(lane)
        tried: Lane | None = lane
        while tried:
            # A branch that the user has committed to, or checked out, stays.
            if not is_checked_out(repo, tried.branch) and repo.contains(commit, tried.commit):
                repo.git.attempt("update-ref", "--no-deref", "-d", f"refs/heads/{tried.branch}", tried.commit)
            tried = tried.earlier
        files = len(repo.entries(self.recorder.state.commit, commit))
        self.recorder.record(ev.Landed(commit, branch, files, lane=lane.number))

    def _warn_of_new_tasks(self, lane: Lane) -> None:
        state = self.recorder.state
        try:
            theirs = parse_list(self._path, self._list_at(lane.commit), state.listing.tag)
        except UsageError:
            return
        known = {task.id for task in state.listing.tasks or ()}
        if added := [task.title for task in (theirs.open if theirs else ()) if task.id not in known]:
            self.recorder.warn(
                f"Lane {lane.number} added tasks, which a run with lanes does not take in: "
                f"{join_first(added, 5, '; ')}. To see them: git show {lane.commit[:12]}:{self._path}"
            )

    def _merge(self, onto: str, lane: Lane, lead: str, task_list: bytes) -> LaneMerge:
        spec, title = self.spec, self.recorder.state.task_title(lane.task)
        message, notes = one_line(f"{lead} {title}", 72), Globs(spec.task.notes)
        return merge_lane(spec.repo, onto, lane.commit, message, {self._path: task_list}, notes, spec.author)

    @property
    def _path(self) -> str:
        return self.spec.task.tasks_path or ""

    def _list_at(self, commit: str) -> bytes:
        return self.spec.repo.read(commit, self._path, MAX_LIST_BYTES) or b""
