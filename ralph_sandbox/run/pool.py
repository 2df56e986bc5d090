"""The limits that a run shares with others: with the other jobs of a batch, or with the other lanes."""

from collections.abc import Iterable

from ralph_sandbox.core.decide import Iterate, Review, Stop, Wait
from ralph_sandbox.core.state import State
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.gateway.protocol import Caps
from ralph_sandbox.run.recorder import Recorder


class Pool:
    """This one shares nothing. Nothing is handed out in advance, so no money lies idle with one run."""

    def caps(self, own: Limits) -> Caps:
        """The most that this run may have spent in all, after what the others have."""
        return Caps(own.max_cost, own.max_tokens)

    def refusal(self, state: State) -> Stop | None:
        """Why the others have left nothing for this run, if they have not."""
        return None

    def admit(self, step: Iterate | Review, recorder: Recorder) -> Stop | Wait | None:
        """What must happen instead of a step that costs money."""
        return self.refusal(recorder.state)

    def recent_calls(self, state: State) -> Iterable[float]:
        """The times of the last hour's calls that count against the hourly limit."""
        return state.recent_calls

    def calls_elsewhere(self) -> int:
        """How many of all such calls the others have made."""
        return 0


ALONE = Pool()
