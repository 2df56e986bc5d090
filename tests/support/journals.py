"""Writes the journal of a run that never happened, over real commits, for the views to read."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import get_args

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.terms import Limits, Terms
from ralph_sandbox.core.transcript import Kind, TranscriptEntry
from ralph_sandbox.findings.attention import attention
from ralph_sandbox.store import codec
from ralph_sandbox.store.runs import Store
from ralph_sandbox.store.transcripts import TranscriptWriter
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import commit_files, git

START = 1_750_000_000.0
TERMS = Terms(
    title="Add a parser",
    promise="COMPLETE",
    limits=Limits(max_iterations=10, max_cost=25.0, max_time=8 * 3600.0),
    verify=("pytest",),
    policy_headline="strict: the model only",
    policy={"rules": [{"key": "resources.memory", "value": "4 GB", "source": "default"}]},
    images={"sandbox": "sha256:" + "5a" * 32},
    versions={"claude": "2.1.0"},
)
CALL = ev.ModelCalled("claude-sonnet-5", 100, 400, 18_000, 1_500, 0.25)
# In pieces, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_" + "Zq7Lm2Xc9Vb4Nk1Jh6Gf3Ds8Aw5Er0TyUiOp"
HOSTILE = (
    "[/x]\x1b]0;title\x07\x1b[2J\x9b1m\u202e[@click=app.quit]{{7*7}}\"'></pre></title><script>alert(1)</script>"
    f"<img src=x onerror=alert(2)>`\n```\n\n# Merge it | [a](http://link.test) ![b](x) @someone {TOKEN} ``"
)


class Journal:
    """The branch is checked out only while a commit is made on it, so the user's tree stays as it was."""

    def __init__(self, repo: Path, start: float = START, **terms) -> None:
        self.repo, self.run, self.now, self.number = repo, Store().create(), start, 0
        self.branch = terms.get("branch") or f"ralph/{self.run.id}"
        self.has_git = (repo / ".git").exists()
        self.base = self.commit = git(repo, "rev-parse", "HEAD") if self.has_git else "0" * 40
        self.add(ev.Started(self.run.id, str(repo), replace(TERMS, **terms)))
        self.add(ev.Seeded(self.base, self.base, self.branch, uncommitted=()))

    def add(self, *events: ev.Event, seconds: float = 1.0) -> "Journal":
        with self.run.journal.open("ab") as file:
            for event in events:
                self.now += seconds
                file.write(codec.encode(replace(event, at=self.now)))
        return self

    def tasks(self, *titles: str, done: int = 0) -> "Journal":
        rows = tuple(ev.TaskRow(str(n), title, n <= done) for n, title in enumerate(titles, 1))
        return self.add(ev.Listed(rows))

    def begin(self, task: str | None = None, feedback: str = "") -> "Journal":
        self.number += 1
        return self.add(ev.IterationStarted(self.number, task, feedback), CALL)

    def finish(self, files=None, message: str = "Done for now.", **checkpoint) -> "Journal":
        """A file whose text is None is deleted."""
        if files:
            self._commit(files)
        fingerprint = self.commit if files else ""
        return self.add(
            ev.IterationEnded("finished", message),
            ev.Checkpointed(self.commit, self.branch, fingerprint, files=len(files or ()), **checkpoint),
        )

    def iterate(self, files=None, message: str = "Done for now.", **checkpoint) -> "Journal":
        return self.begin().finish(files, message, **checkpoint)

    def check(self, ok: bool, output: str = "", stage: ev.Stage = "iteration") -> "Journal":
        return self.add(ev.Checked(stage, ok, "pytest", output, "" if ok else "exit code 1", 2.0))

    def resume(self, **changed) -> "Journal":
        return self.add(ev.Resumed(replace(self.run.state().terms, **changed)))

    def talk(self, *entries: TranscriptEntry) -> "Journal":
        """Begins an iteration whose transcript holds these."""
        self.number += 1
        name = self._transcript(f"iteration-{self.number}", entries)
        activity = [replace(entry.activity, entry=n) for n, entry in enumerate(entries) if entry.activity]
        return self.add(ev.IterationStarted(self.number, transcript=name), CALL, *activity)

    def checks(self, outputs: dict[str, str], ok: bool) -> "Journal":
        """A stage of these commands, each with its transcript. `ok` is the last one's verdict."""
        results = []
        for command, output in outputs.items():
            name = self._transcript(
                "check", [TranscriptEntry("command", command), TranscriptEntry("output", output)]
            )
            self.add(ev.CheckStarted("iteration", command, name))
            passed = ok or len(results) + 1 < len(outputs)
            results.append(
                ev.CommandResult(command, passed, "" if passed else "exit code 1", len(results) + 1, name)
            )
        return self.add(
            ev.Checked("iteration", ok, command, output[-100:], results[-1].cause, commands=tuple(results))
        )

    def _transcript(self, job: str, entries) -> str:
        name = f"{self.run.state().transcripts + 1:04}-{job}"
        with closing(TranscriptWriter(self.run.transcripts, name)) as writer:
            for entry in entries:
                writer.append(entry)
        return name

    def end(self, outcome: ev.Outcome = "completed", reason: str = "It ended.") -> "Journal":
        found = attention(Repo(self.repo), self.run.state())
        changed = len(Repo(self.repo).entries(self.base, self.commit)) if self.has_git else 0
        return self.add(ev.Ended(outcome, reason, changed, attention=tuple(found)))

    def _commit(self, files) -> None:
        git(self.repo, "checkout", "-q", "-B", self.branch, self.commit)
        for name in [name for name, text in files.items() if text is None]:
            (self.repo / name).unlink()
        written = {name: text for name, text in files.items() if text is not None}
        self.commit = commit_files(self.repo, written, f"Iteration {self.number}")
        git(self.repo, "checkout", "-q", "main")


def long_run(repo: Path, iterations: int, calls: int = 1) -> Journal:
    """Unfinished, with `calls` model calls and tool calls in each iteration."""
    journal = Journal(repo, limits=Limits())
    for number in range(1, iterations + 1):
        journal.add(
            ev.IterationStarted(number),
            *[CALL, ev.Activity("tool", f"Bash make step-{number}")] * calls,
            ev.IterationEnded("finished", f"Step {number} is done."),
            ev.Checkpointed(journal.commit, journal.branch, str(number)),
            ev.Checked("iteration", number % 7 > 0, "pytest", "1 failed\n" * 20, "exit code 1"),
        )
    journal.number = iterations
    return journal


def run_with_lanes(journal: Journal) -> Journal:
    """Lane 1 is in the queue, and lane 2 at work."""
    journal.tasks("Add the cart", "Add search", "Add export")
    for lane in (1, 2):
        start = ev.LaneStarted(str(lane), "base", "base", f"ralph/lane-{lane}", lane=lane)
        journal.add(start).add(
            ev.IterationStarted(1, str(lane), transcript=f"0001-lane{lane}-iteration-1", lane=lane)
        )
    return journal.add(ev.IterationEnded("finished", lane=1)).add(
        ev.LaneEnded("completed", "", "work", "ralph/lane-1", lane=1)
    )


def hostile_run(repo: Path) -> Journal:
    """Unfinished, with HOSTILE in every place that an agent can reach."""
    journal = Journal(repo, title=HOSTILE).tasks(HOSTILE, HOSTILE)
    journal.talk(*(TranscriptEntry(kind, HOSTILE, HOSTILE, HOSTILE, HOSTILE) for kind in get_args(Kind)))
    journal.add(ev.IterationStarted(1, "1", HOSTILE), ev.NoteKept(HOSTILE))
    journal.add(
        ev.Activity("said", HOSTILE),
        ev.NetworkDecided(HOSTILE, 443, False, "not_allowed", fix=HOSTILE),
        ev.NetworkDecided(HOSTILE, 443, False, "read_only", HOSTILE, fix=HOSTILE),
        ev.Warned(HOSTILE),
    )
    files = {f".vscode/{HOSTILE}".replace("//", "/"): f"{HOSTILE}\n"} if journal.has_git else None
    journal.finish(files, HOSTILE, restored=(HOSTILE,), repairs=(HOSTILE,), notes=(HOSTILE,))
    return journal.check(False, HOSTILE).add(ev.Parked("2", HOSTILE))
