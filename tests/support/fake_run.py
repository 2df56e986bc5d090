"""A whole run on the fake engine, and the turns to script its agent with."""

import threading
from dataclasses import replace

from ralph_sandbox.config.load import load_config
from ralph_sandbox.core import events as ev
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.launch.ending import append_events
from ralph_sandbox.run.containers import RunContainers
from ralph_sandbox.run.controls import Controls
from ralph_sandbox.run.loop import Loop
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace.repo import Repo
from tests.support.fake_engine import FakeEngine
from tests.support.repos import git, make_repo

DONE = "<promise>COMPLETE</promise>"


class FakeRun:
    """One run, with a method for each controller that takes it on."""

    def __init__(self, folder, turns, task, files, settings):
        self.root = make_repo(folder / "repo", {"README": "A project.\n", **files})
        config = load_config(self.root, {"no_cache": True, "min_free_space": 0, **settings})
        self.spec = build_spec(Repo.open(self.root), config, task, self.root)
        self.engine = FakeEngine(folder / "engine", turns)
        self.directory = Store().create()
        self.events = []

    def loop(self, then=lambda containers, recorder: None):
        """Starts the run, or resumes it, and returns its outcome."""
        run, terms = self.directory, self.spec.terms({"sandbox": "image", "gateway": "image"}, {})
        opening = ev.Resumed(terms) if self.events else ev.Started(run.id, str(self.root), terms)
        with (
            Recorder(run, opening, [lambda event, _: self.events.append(event)]) as recorder,
            RunContainers(self.engine, run, self.spec, recorder) as containers,
        ):
            self.state = recorder.state
            containers.start()
            controls = Controls(run, recorder, threading.Event())
            stop = Loop(containers, self.spec, recorder, controls, lambda question: "").run()
            then(containers, recorder)
        return stop.outcome

    def amend(self, **flags):
        """Gives the next controller these flags."""
        self.spec = replace(self.spec, config=self.spec.config.amend(flags))
        return self

    def record(self, event):
        """Adds an event between two controllers."""
        append_events(self.directory, event)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def on_branch(self):
        return git(self.root, "ls-tree", "--name-only", self.state.branch).split()


def writes(path, message="Not yet.", text="x", cost=0.0):
    def turn(agent):
        agent.write(path, text)
        agent.spend(cost)
        return message

    return turn


def says(message):
    return lambda agent: message


def marks(*titles, **files):
    """Ticks these boxes in PRD.md, and writes the files. One whose text is None is deleted."""

    def turn(agent):
        for title in titles:
            agent.write(
                "PRD.md", (agent.workspace / "PRD.md").read_text().replace(f"[ ] {title}", f"[x] {title}")
            )
        for path, text in files.items():
            (agent.workspace / path).unlink() if text is None else agent.write(path, text)
        return "I say that it works."

    return turn
