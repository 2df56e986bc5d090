"""Works out the task list that a lane's merge has: the branch's own, with the lane's task done."""

from dataclasses import dataclass

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.tasks import order
from ralph_sandbox.tasks.edits import carry_over, mark_done
from ralph_sandbox.tasks.lists import is_json, parse_list
from ralph_sandbox.workspace.lane_merge import merge_text


@dataclass(frozen=True)
class ListEdits:
    path: str
    tag: str
    task: str

    def marked(self, data: bytes) -> bytes:
        return mark_done(self.path, data, self.task, self.tag)

    def with_notes(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """Returns `ours`, marked, with what the lane wrote in the list between `base` and `theirs`.

        Returns None if that clashes, or would change which tasks there are, their marks or their order.
        """
        try:
            base, ours, theirs = map(self.marked, (base, ours, theirs))
            if b"".join(base.split()) == b"".join(theirs.split()):
                return ours
            if in_markdown := not is_json(self.path, ours):
                # Without this, a box that another lane ticked would clash with a note on the next line.
                base, theirs = (carry_over(self.path, base, side, ours)[0] for side in (base, theirs))
            merged = merge_text(base, ours, theirs, union=in_markdown)
            return merged if merged and self._meaning(merged) == self._meaning(ours) else None
        except UsageError:
            return None

    def _meaning(self, data: bytes) -> object:
        tasks = parse_list(self.path, data, self.tag)
        return tasks and (tasks.rows, tasks.uncounted, order.dependencies(tasks).needs)
