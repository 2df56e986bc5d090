"""Starting and checkpointing in a repository of many files and long history.

The repository is generated and packed, and its files hold about 1.3 kB each. The start's target adds the time
of a small repository's start from the same rounds. The checkpoint is timed by the journal of a real run, from
the iteration's end until the commit is on the user's branch, with 9 samples.

A start packs, indexes and checks out the repository once, as a clone does. After that, a checkpoint costs one
`git status`.
"""

import random
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

from ralph_sandbox.core import events as ev
from ralph_sandbox.workspace import workspace
from ralph_sandbox.workspace.rules import PathRules
from tests.benchmarks.figures import NO_MORE, Figure, Target, at_most, interleave, seconds_of
from tests.benchmarks.runs import openings, our_loop, stepped
from tests.support import workspaces
from tests.support.repos import git, make_repo

PER_FOLDER = 50
LINES = 40
EDITED = "part_0/package_0/module_0.py"
EDIT = f"date +%s%N >> {EDITED}"
CHANGED_OBJECTS = 5  # the commit, three trees and the file


def measure(bench):
    files, commits = bench.size(50_000, 500), bench.size(20_000, 100)
    repo = generate(bench.folder(), files, commits)
    small_loop, large_loop = our_loop(bench, bench.small_repo()), our_loop(bench, repo)
    copies = []

    def clone():
        copies.append(bench.folder())
        return seconds_of("git", "clone", "-q", "--no-local", repo, copies[-1])

    small, large, cloned = interleave(
        bench.size(3, 1), partial(openings, small_loop, 1), partial(openings, large_loop, 1), clone
    )
    target = Target(f"at most 1.5x, plus {small:.2f} s", lambda ours, clone: ours <= 1.5 * clone + small)
    what = f"Command to first model request, {files:,} files and {commits:,} commits"
    yield Figure(what, large, "`git clone --no-local`", cloned, "s", target)

    ours, committed = checkpoints(bench, repo, copies[0])
    yield Figure(
        "Checkpoint of one file there", ours, "`git add -A && git commit`", committed, "s", at_most(3)
    )
    yield Figure(
        "Objects that it sends", objects_sent(bench, repo), "The change", CHANGED_OBJECTS, "", NO_MORE
    )


def checkpoints(bench, repo: Path, copy: Path) -> list[float]:
    def checkpoint():
        turnstile.step(f"sleep 1 && {EDIT}")
        return turnstile.run.events(ev.Checkpointed)[-1].at - turnstile.run.events(ev.IterationEnded)[-1].at

    def commit():
        with (copy / EDITED).open("a") as file:
            file.write(f"{time.time_ns()}\n")
        return seconds_of("sh", "-c", "git add -A && git commit -qm Change", cwd=copy)

    rounds = bench.size(9, 1)
    with stepped(bench, repo, rounds) as turnstile:
        return interleave(rounds, checkpoint, commit)


def objects_sent(bench, repo: Path) -> int:
    """Read from the header of the pack that the controller receives."""

    def note_and_import(repo, pack, *commits):
        pack.seek(8)
        counts.append(int.from_bytes(pack.read(4), "big"))
        import_pack(repo, pack, *commits)

    counts, import_pack = [], workspace.import_pack
    try:
        run = workspaces.Run(
            bench.engine, bench.images.sandbox, bench.id, repo, bench.folder(), PathRules()
        ).start()
        with patch.object(workspace, "import_pack", note_and_import):
            run.iterate(EDIT)
    finally:
        bench.clear(bench.id)
    (count,) = counts
    return count


def generate(path: Path, files: int, commits: int) -> Path:
    """Packed and checked out, as a clone is."""
    make_repo(path, {}, commit=False)
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=b"".join(history(files, commits)), cwd=path, check=True
    )
    git(path, "repack", "-adfq")
    git(path, "reset", "-q", "--hard")
    # Until the index is younger than every file by a second, git reads those files in each status.
    time.sleep(1)
    git(path, "status")
    return path


def history(files: int, commits: int) -> Iterator[bytes]:
    """For `git fast-import`. The first commit adds every file, and each later one edits a line in two."""
    chance = random.Random(0)

    def statement():
        return f"value_{chance.getrandbits(16):x} = compute({chance.getrandbits(32)})\n"

    texts = [[statement() for _ in range(LINES)] for _ in range(files)]
    for number in range(commits):
        yield b"commit refs/heads/main\ncommitter T <t@example.invalid> %d +0000\n" % (1_500_000_000 + number)
        yield _data(f"Change {number}")
        for file in chance.sample(range(files), 2) if number else range(files):
            texts[file][chance.randrange(LINES)] = statement()
            package, module = divmod(file, PER_FOLDER)
            part, package = divmod(package, PER_FOLDER)
            yield f"M 100644 inline part_{part}/package_{package}/module_{module}.py\n".encode()
            yield _data("".join(texts[file]))


def _data(text: str) -> bytes:
    return f"data {len(text)}\n{text}\n".encode()
