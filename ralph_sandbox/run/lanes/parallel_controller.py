"""The controller of a parallel run: lanes do the tasks, and the ordinary loop does all the rest."""

from ralph_sandbox.core.decide import Stop, UseLanes
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.run.controller import Controller
from ralph_sandbox.run.lanes.runner import LaneRunner


class ParallelController(Controller):
    def _attempt(self, engine: Engine) -> Stop:
        lanes = LaneRunner(self.open_engine, self.spec, self.recorder, self.controls, self.pool)
        lanes.recover()
        while isinstance(stop := self._loop(engine), UseLanes):
            if early := lanes.run():
                return early
        return stop
