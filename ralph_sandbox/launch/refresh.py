"""Commits the files that `resume --refresh` takes in to the run's branch, where the agent will find them."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.state import State
from ralph_sandbox.launch.inputs import latest_commit, merged_commit
from ralph_sandbox.run.order import Order
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES, carry_over
from ralph_sandbox.workspace import branch, local
from ralph_sandbox.workspace.git import IDENTITY
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.snapshot import named


@dataclass(frozen=True)
class TakenIn:
    user_files: dict[str, str] = field(default_factory=dict)  # as in `Resumed`
    warnings: tuple[str, ...] = ()


def commit_edits(order: Order, state: State, edited: Iterable[str]) -> TakenIn:
    """Ignored and hidden files stay out, as at the start. The task list keeps the run's done marks."""
    repo, list_path = order.repo, order.brief.tasks_path
    if not (state.seed and state.branch and repo.has(state.commit)):
        return TakenIn()
    tip = latest_commit(repo, state)
    theirs = local.committed(repo, tip)
    paths = [
        path
        for path in edited
        if not path.startswith("/")
        and path not in order.rules.hidden_paths
        and (
            path == list_path
            or path in theirs
            or not (repo.ignores(path) or path in order.rules.secret_paths)
        )
    ]
    users = local.on_disk(repo, paths, theirs)
    wanted = dict(users)
    lost: tuple[str, ...] = ()
    if list_path in users and list_path in theirs:
        before = _list_as_last_given(repo, state, list_path)
        runs = repo.read(tip, list_path, MAX_LIST_BYTES) or b""
        data, lost = carry_over(list_path, before, _blob(repo, users[list_path][1]), runs)
        wanted[list_path] = users[list_path][0], repo.git.line("hash-object", "-w", "--stdin", stdin=data)
    if changed := [path for path in paths if wanted.get(path) != theirs.get(path)]:
        _commit(repo, state, tip, changed, wanted)
    return TakenIn({path: " ".join(version) for path, version in users.items()}, lost)


def _list_as_last_given(repo: Repo, state: State, path: str) -> bytes:
    """The version that the user's edits began from. A mark that they took off it stays off."""
    assert state.seed
    if merged := merged_commit(repo, state):
        return repo.read(merged, path, MAX_LIST_BYTES) or b""
    if path in state.user_files:
        return _blob(repo, state.user_files[path].split()[1])
    return repo.read(state.seed.origin_base or state.seed.base, path, MAX_LIST_BYTES) or b""


def _blob(repo: Repo, name: str) -> bytes:
    return repo.blobs([name], MAX_LIST_BYTES, MAX_LIST_BYTES).get(name, b"")


def _commit(repo: Repo, state: State, tip: str, paths: list[str], versions: local.Versions) -> None:
    assert state.branch
    if branch.is_checked_out(repo, state.branch):
        raise UsageError(
            f"{state.branch} is checked out, so your edits to {named(paths)} cannot be committed for you.",
            "Commit them there yourself, or switch to another branch. Then refresh again.",
        )
    with repo.git.with_spare_index() as git:
        git.run("read-tree", tip)
        local.stage(git, paths, versions)
        tree = git.line("write-tree")
    subject = f"Take in the edits to {named(paths)}"
    commit = repo.git.using(**IDENTITY).line("commit-tree", "--no-gpg-sign", "-p", tip, "-m", subject, tree)
    ref, old = f"refs/heads/{state.branch}", repo.tip(state.branch) and tip
    repo.git.run("update-ref", "--no-deref", "-m", "ralph-sandbox", ref, commit, old or "")
