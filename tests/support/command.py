"""Runs `ralph-sandbox` as a user would: a process of its own, with a dummy key and a scripted model."""

import json
import os
import pty
import select
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

from ralph_sandbox.store.journal import Reader
from ralph_sandbox.store.runs import Store
from tests.support.waiting import PATIENCE, eventually


def ever_longer(seconds):
    """Time limits for a test to try, until one gives this machine long enough to reach the point tested."""
    while seconds < PATIENCE:
        yield seconds
        seconds *= 2
    raise AssertionError("no time limit was long enough")


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


class Started:
    """A command under way. Its output goes to files, so that it never blocks on a pipe."""

    def __init__(self, argv, cwd, env, folder, stdin):
        self._paths = [folder / f"{time.time_ns()}.{name}" for name in ("in", "out", "err")]
        self._paths[0].write_bytes(stdin)
        with self._paths[0].open("rb") as i, self._paths[1].open("wb") as o, self._paths[2].open("wb") as e:
            self.process = subprocess.Popen(
                ["env", "--default-signal=INT", *argv],  # a suite that runs as a background job ignores it
                cwd=cwd,
                env=env,
                stdin=i,
                stdout=o,
                stderr=e,
                start_new_session=True,
            )

    @property
    def stdout(self):
        """What it has printed so far."""
        return self._paths[1].read_text()

    def signal_group(self, number):
        """As a terminal does: to the command and to all that it has spawned."""
        os.killpg(self.process.pid, number)

    def wait(self):
        code = self.process.wait(PATIENCE)
        return Done(code, *(path.read_text() for path in self._paths[1:]))


class Screen:
    def __init__(self, descriptor):
        self._descriptor, self._seen = descriptor, b""

    def until(self, text):
        while text.encode() not in self._seen:
            assert select.select([self._descriptor], [], [], PATIENCE)[0], self._seen
            self._seen += os.read(self._descriptor, 1 << 16)

    def type(self, text):
        os.write(self._descriptor, text.encode())


class Command:
    """`ralph("run", ...)` waits for the command; `ralph.start("run", ...)` does not."""

    def __init__(self, repo, folder):
        self.repo = repo
        self.env = {}
        self._folder = folder
        self._started = []

    def use(self, model, variable="ANTHROPIC_API_KEY"):
        self.env = {variable: model.key, "ANTHROPIC_BASE_URL": model.url}
        return model

    def start(self, *arguments, stdin=b"", env=None, under=(), program=None):
        entry = ("-c", program) if program else ("-m", "ralph_sandbox")
        argv = [*under, sys.executable, "-P", *entry, *map(str, arguments)]
        started = Started(argv, self.repo, {**os.environ, **self.env, **(env or {})}, self._folder, stdin)
        self._started.append(started)
        return started

    @contextmanager
    def terminal(self, *arguments):
        """Runs the command on a terminal, and ends it afterwards."""
        ours, theirs = pty.openpty()
        argv = [sys.executable, "-P", "-m", "ralph_sandbox", *arguments]
        env = {**os.environ, **self.env, "TERM": "xterm", "COLUMNS": "80", "LINES": "24"}
        with subprocess.Popen(
            argv, cwd=self.repo, env=env, stdin=theirs, stdout=theirs, stderr=theirs
        ) as process:
            os.close(theirs)
            try:
                yield Screen(ours)
            finally:
                process.kill()
                os.close(ours)

    def __call__(self, *arguments, **options):
        return self.start(*arguments, **options).wait()

    @property
    def runs(self):
        return Store().runs()

    @property
    def run(self):
        """The latest run, once there is one."""
        return eventually(lambda: self.runs, "a run")[-1]

    def events(self, kind):
        return [event for event in Reader(self.run.journal).read() if isinstance(event, kind)]

    def until(self, kind, count=1):
        """Waits until the latest run's journal holds `count` events of this kind, and gives them."""
        eventually(lambda: len(self.events(kind)) >= count, f"{count} of {kind}")
        return self.events(kind)

    def stop(self):
        for run in self.runs:
            if run.is_live():
                run.request("cancel_now")
        for started in self._started:
            started.process.kill()
            started.process.wait()
        eventually(lambda: not any(run.is_live() for run in self.runs), "the controllers to end")
