"""The queue's work in git: where a lane begins, its merge, and the move of the run's branch.

Each landing is one merge commit, so `git log --first-parent` leaves out the lanes' own, unchecked commits.
"""

from dataclasses import dataclass

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.lanes import Lane
from ralph_sandbox.core.text import one_line
from ralph_sandbox.run.lanes.list_edits import ListEdits
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.run.subjects import task_subject
from ralph_sandbox.tasks.edits import reopen
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, parse_list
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
        # The branch's tip, since the user may have committed a fix there.
        work = earlier and (repo.tip(earlier.branch) or earlier.commit)
        if earlier and work and repo.has(work) and not repo.contains(base, work):
            marked = self._list_with(earlier, work, base)
            users = self._list_at(state.user_commit)
            unmarked = reopen(self._path, marked, [task], state.listing.tag, users)
            subject = task_subject("Merge the earlier work on", state, [task])
            merged = self._merge(base, work, subject, unmarked)
            left = unsettled(repo, work, earlier.start.conflicts)
            base, conflicts = merged.commit, tuple(dict.fromkeys((*merged.conflicts, *left)))
        branch = f"{PREFIX}/{self.recorder.run.child('lane', number).id}"
        return ev.LaneStarted(task, base, state.commit, branch, conflicts[:MAX_CONFLICTS], lane=number)

    def merge(self, lane: Lane, onto: str) -> ev.Merged:
        """The commit that the branch would move to. Its list is the branch's own, with this task done."""
        path, tag = self._path, self.recorder.state.listing.tag
        ticked = self._list_with(lane, lane.commit, onto)
        if only(path, parse_list(path, ticked, tag), [lane.task]).open:
            cause = f'"{one_line(lane.task)}" could not be marked done in {path}.'
            raise RalphError(cause, f"Its work is on {lane.branch}. Resume without --parallel.")
        subject = task_subject("Merge", self.recorder.state, [lane.task])
        merged = self._merge(onto, lane.commit, subject, ticked)
        conflicts = merged.conflicts or unsettled(self.spec.repo, lane.commit, lane.start.conflicts)
        return ev.Merged(
            onto, "" if conflicts else merged.commit, conflicts[:MAX_CONFLICTS], lane=lane.number
        )

    def land(self, lane: Lane) -> None:
        """Moves the branch, and then records that. After a crash in between, `recover` records it.

        In the other order, a crash would look as if the user had reset the branch.
        """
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
        tried: Lane | None = lane
        while tried:
            # A branch that holds more than has landed, or is checked out, stays.
            tip = repo.tip(tried.branch)
            if tip and repo.contains(commit, tip) and not is_checked_out(repo, tried.branch):
                repo.git.attempt("update-ref", "--no-deref", "-d", f"refs/heads/{tried.branch}", tip)
            tried = tried.earlier
        files = len(repo.entries(self.recorder.state.commit, commit))
        self.recorder.record(ev.Landed(commit, branch, files, lane=lane.number))

    def _list_with(self, lane: Lane, work: str, onto: str) -> bytes:
        """The list at `onto`, with the lane's task done and the notes that its `work` has in the list."""
        edits, ours = ListEdits(self._path, self.recorder.state.listing.tag, lane.task), self._list_at(onto)
        if merged := edits.with_notes(self._list_at(lane.start.tip), ours, self._list_at(work)):
            return merged
        self.recorder.warn(
            f"Lane {lane.number} changed other tasks in {self._path}, or its edits there clash, so only "
            f"its mark is taken in. To see them: git diff {lane.start.tip[:12]} {work[:12]} -- {self._path}"
        )
        return edits.marked(ours)

    def _merge(self, onto: str, work: str, subject: str, task_list: bytes) -> LaneMerge:
        spec, replaced = self.spec, {self._path: task_list}
        return merge_lane(spec.repo, onto, work, subject, replaced, Globs(spec.task.notes), spec.author)

    @property
    def _path(self) -> str:
        return self.spec.task.tasks_path or ""

    def _list_at(self, commit: str) -> bytes:
        return self.spec.repo.read(commit, self._path, MAX_LIST_BYTES) or b""
