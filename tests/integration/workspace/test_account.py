"""At each checkpoint, every file is on the branch, ignored, a dependency, or named.

The judge shares nothing with the keeper: it lists the disk itself, asks the host's `git check-ignore`, and
takes the generator's word for what is a dependency. `ACCOUNT_SEEDS=100:200 make test-thorough` tries others.
"""

import json
import os
import re
import tempfile
from pathlib import Path

import pytest

from ralph_sandbox.core.text import one_line
from ralph_sandbox.workspace.git import Git, nul_joined
from ralph_sandbox.workspace.local import committed
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import git, make_repo, write_files
from tests.support.trees import LIMIT, SECRET, USERS_HIDDEN, Trees, quoted

SEEDS = range(*map(int, os.environ.get("ACCOUNT_SEEDS", "0:4").split(":")))
ROUNDS = 25
LISTING = r"""python3 -S -X utf8 - <<'END'
import hashlib, json, os
ids, rules = {}, {}
for parent, folders, names in os.walk("."):
    folders[:] = [name for name in folders if f"{parent}/{name}" != "./.git"]
    for path in (f"{parent}/{name}"[2:] for name in (*folders, *names)):
        if os.path.islink(path) or os.path.isfile(path):
            data = os.fsencode(os.readlink(path)) if os.path.islink(path) else open(path, "rb").read()
            ids[path] = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
            if path.endswith(".gitignore"):
                rules[path] = data.decode()
made = os.fsdecode(open("/tmp/dependencies", "rb").read())
print(json.dumps([ids, rules, [path.removeprefix("/workspace/") for path in made.split("\0")]]))
END"""
# Not a rule of the project's or the agent's, so it excuses nothing.
BLANKET = re.compile(r"# Created by venv.*\n\*\n")


class Disk:
    def __init__(self, run):
        self.ids, self._rules, dependencies = json.loads(run.agent(LISTING))
        self.dependencies = set(dependencies)

    def ignored(self, paths):
        with tempfile.TemporaryDirectory() as folder:
            rules = {path: BLANKET.sub("", text) for path, text in self._rules.items()}
            judge = Git(make_repo(Path(folder), rules, commit=False))
            asked = nul_joined(f"./{path}" for path in paths)
            found = judge.attempt("check-ignore", "--no-index", "-z", "--stdin", stdin=asked)
        assert found.returncode < 2, found.stderr
        return {path[2:] for path in os.fsdecode(found.stdout).split("\0")[:-1]}


def naming(path, texts):
    """The path, or the folder of it, that one of these texts names."""
    folders = (path[: slash.end()] for slash in re.finditer("/", path))
    for name in (*folders, path):
        shown = re.escape(one_line(f" {name[:100]}|")[:-1])
        if any(re.search(f"[:,] ?{shown} ?(,|\\.( |$)| and )", text) for text in texts):
            return name
    return None


def judge(run, trees, before, point):
    """Returns what was left out and named."""
    after = Disk(run)
    branch = {path: blob for path, (_, blob) in committed(Repo(run.root), point.commit).items()}
    missing = {path for path, blob in before.ids.items() if branch.get(path) != blob}
    stranded = [note for note in point.notes if note.startswith("Not in the checkpoint")]
    assert point.stranded == bool(stranded)
    left_out, ignored = set(), after.ignored(missing)
    for path in missing - before.dependencies:
        if one_line(path) in point.restored:
            assert trees.rules["protect"] or trees.rules["scope"]
        elif BLANKET.match(before._rules.get(path, "")):
            continue
        else:
            assert after.ids.get(path) == before.ids[path], f"{path!r} is gone from the disk"
            if name := naming(path, stranded):
                left_out.add(name)
            elif name := naming(path, point.notes):
                assert path in {*USERS_HIDDEN, "given.pem"}, f"{path!r} would go with the volume"
                left_out.add(name)
            else:
                given = path == "given.pem" and run.agent("cat given.pem") == "user"
                assert given or (path in ignored and path not in branch), f"{path!r} is not accounted for"
    assert branch.keys() - after.ids.keys() <= USERS_HIDDEN, "a deleted file is still on the branch"
    return left_out


def assert_a_check_is_undone(run, trees):
    commit, script = run.iterate().commit, "\n".join(trees.doings())
    print(f"A check:\n{readable(script)}")
    run.workspace.begin_check()
    run.agent(f"set +e\n{script}\ntrue")
    if trees.chance.random() < 0.2:
        run.workspace.close()  # its successor must know what to undo
    run.workspace.discard()
    point = run.iterate()
    assert (point.commit, point.stranded, point.restored) == (commit, False, ())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.sample("0")
def test_every_file_is_accounted_for(start, tmp_path, monkeypatch, seed):
    monkeypatch.setenv("SOME_TOKEN", SECRET)
    trees = Trees(seed)
    root = make_repo(tmp_path / "repo", trees.tracked, commit=False)
    git(root, "add", "-f", ".")
    git(root, "commit", "-qm", "Start")
    write_files(root, trees.untracked)
    run = start(root, limit=LIMIT, **trees.rules)
    run.agent("touch /tmp/dependencies")
    for number in range(ROUNDS):
        script = "\n".join(trees.doings())
        print(f"ACCOUNT_SEEDS={seed}:{seed + 1}, round {number}, {trees.rules}:\n{readable(script)}")
        run.agent(f"set +e\n{script}\ntrue")
        if trees.chance.random() < 0.05:
            run.workspace.close()
        before, point = Disk(run), run.iterate()
        print(point)
        for name in judge(run, trees, before, point):
            run.agent(f"rm -rf {quoted(f'./{name}')}")
        if trees.chance.random() < 0.25:
            assert_a_check_is_undone(run, trees)
    assert SECRET.encode() not in Git(root).run("cat-file", "--batch-all-objects", "--batch")
    run.crash()


def readable(script):
    return re.sub(r"(\\x..)+", lambda found: ascii(bytes.fromhex(found[0].replace("\\x", "")))[2:-1], script)
