"""A real `ralph-sandbox run` against a scripted model, free-running or stepped one iteration at a time."""

import os
import queue
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Say
from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.runs import Store
from tests.benchmarks.bench import Bench, Footprint
from tests.support.command import PATIENCE

RALPH = (sys.executable, "-P", "-m", "ralph_sandbox")
PROMPT = "Do the next piece of work."
CHANGE = "date +%s%N > work.txt"
_WORKED = "The work is written."


def work(command: str) -> list[Bash | Say]:
    return [Bash(f"{command} && echo {_WORKED}"), Say("More remains.")]


def require_work(model: ScriptedModel, iterations: int) -> None:
    """A loop whose tool calls fail would be the quickest of all."""
    assert model.tool_results == [_WORKED] * iterations, model.tool_results[-3:]


class Run:
    def __init__(
        self, bench: Bench, repo: Path, model: ScriptedModel, iterations: int, *flags: str, **env: str
    ) -> None:
        self._bench = bench
        self._store = bench.folder()
        self._log = self._store / "output"
        self._iterations = iterations
        env |= {
            "ANTHROPIC_API_KEY": model.key,
            "ANTHROPIC_BASE_URL": model.url,
            "RALPH_STATE_DIR": self._store,
        }
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*RALPH, "run", PROMPT, f"--max-iterations={iterations}", *flags],
                cwd=repo,
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        for run in Store(self._store).runs():
            self._bench.clear(run.id)

    @property
    def id(self) -> str:
        return Store(self._store).runs()[0].id

    @property
    def output(self) -> str:
        return self._log.read_text()[-2000:]

    def events(self, kind: type) -> list:
        journal = Store(self._store).run(self.id).journal
        return [event for event in Reader(journal).read() if isinstance(event, kind)]

    def footprint(self) -> Footprint:
        """The controller's."""
        process = Path(f"/proc/{self.process.pid}")
        return Footprint.of((process / "status").read_text(), len(list((process / "fd").iterdir())))

    def finish(self) -> None:
        """Waits for the end, and makes sure that each iteration finished and brought its one file back."""
        assert self.process.wait(PATIENCE) == 3, self.output
        assert [end.ending for end in self.events(ev.IterationEnded)] == ["finished"] * self._iterations
        assert [point.files for point in self.events(ev.Checkpointed)] == [1] * self._iterations


class Turnstile:
    """Holds each iteration at its first model request, so that it can be looked at, or wait for a rival."""

    run: Run
    leftovers: int  # containers and volumes, once the run has ended

    def __init__(self) -> None:
        self._arrivals = queue.SimpleQueue()
        self._commands = queue.SimpleQueue()

    def pick(self, prompt: str, number: int) -> list[Bash | Say]:
        self._arrivals.put(time.perf_counter())
        return work(self._commands.get())

    def arrival(self) -> float:
        try:
            return self._arrivals.get(timeout=PATIENCE)
        except queue.Empty:
            raise AssertionError(f"No iteration began:\n{self.run.output}") from None

    def release(self, command: str = CHANGE) -> None:
        self._commands.put(command)

    def step(self, command: str = CHANGE) -> float:
        """The seconds of one whole cycle: from this iteration's first request to the next one's."""
        began = time.perf_counter()
        self.release(command)
        return self.arrival() - began


@contextmanager
def stepped(bench: Bench, repo: Path, steps: int, *flags: str) -> Iterator[Turnstile]:
    """Begins with iteration 1 held. After exactly `steps` steps, the run is let go and must end cleanly."""
    turnstile = Turnstile()
    with ScriptedModel(turnstile.pick) as model, Run(bench, repo, model, steps + 1, *flags) as turnstile.run:
        turnstile.arrival()
        yield turnstile
        turnstile.release()
        turnstile.run.finish()
        require_work(model, steps + 1)
        turnstile.leftovers = sum(bench.holdings(turnstile.run.id))


Loop = Callable[[ScriptedModel, int], None]  # runs this many iterations against the model


def our_loop(bench: Bench, repo: Path, **env: str) -> Loop:
    def loop(model: ScriptedModel, iterations: int) -> None:
        with Run(bench, repo, model, iterations, **env) as run:
            run.finish()

    return loop


def openings(loop: Loop, iterations: int, command: str = CHANGE, address: str = "127.0.0.1") -> list[float]:
    """The seconds from the command to each iteration's first model request."""
    with ScriptedModel(work(command), address=address) as model:
        began = time.time()
        loop(model, iterations)
    require_work(model, iterations)
    return [request.time - began for request in model.requests if request.tools and not request.tool_results]
