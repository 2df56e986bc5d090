"""An import or a snapshot that fails leaves nothing in the user's repository."""

import os
import resource
import tempfile
from contextlib import contextmanager

import pytest

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.workspace.branch import UNPACK_LIMIT, RefusedCommitError, import_pack
from ralph_sandbox.workspace.env_secrets import PassedSecrets
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.snapshot import find_uncommitted, snapshot
from tests.support.repos import commit_files, git, make_repo, write_files

LARGE = os.urandom(200_000).hex()


@contextmanager
def little_room():
    """Git's writes then fail halfway, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def work(repo, files):
    source = repo.root.with_name("source")
    git(repo.root, "clone", "-q", ".", str(source))
    commit = commit_files(source, files)
    with tempfile.TemporaryFile(buffering=0) as pack:
        pack.write(Repo(source).git.run("pack-objects", "--revs", "--stdout", stdin=b"HEAD\n^HEAD^\n"))
        yield pack, commit, repo.head()


@pytest.fixture
def repo(tmp_path):
    return Repo(make_repo(tmp_path / "a:b", {"a.txt": "a\n"}))


def stored(repo):
    return set(repo.common_dir.rglob("*"))


@pytest.mark.parametrize("count", [1, UNPACK_LIMIT])
def test_an_import_that_runs_out_of_room_leaves_nothing_and_can_be_repeated(repo, count):
    with work(repo, {"large": LARGE, **{f"{n}.txt": str(n) for n in range(count)}}) as incoming:
        before = stored(repo)
        with little_room(), pytest.raises(InfrastructureError):
            import_pack(repo, *incoming)
        assert stored(repo) == before
        import_pack(repo, *incoming)
    assert git(repo.root, "show", f"{incoming[1]}:large") == LARGE
    assert "garbage: 0" in git(repo.root, "count-objects", "-v")


def test_a_snapshot_that_runs_out_of_room_leaves_nothing(repo):
    write_files(repo.root, {"large": LARGE, "b.txt": "b"})
    before = stored(repo)
    with little_room(), pytest.raises(InfrastructureError):
        snapshot(repo, repo.head(), find_uncommitted(repo, PathRules()))
    assert stored(repo) == before


def test_the_host_refuses_a_passed_secret_whichever_keeper_sent_it(repo, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "vq7Lx2Rk9-plain")
    with work(repo, {".npmrc": "_authToken=vq7Lx2Rk9-plain\n"}) as incoming:
        before = stored(repo)
        with pytest.raises(RefusedCommitError, match="value of NPM_TOKEN"):
            import_pack(repo, *incoming, PassedSecrets(repo, ("NPM_TOKEN",)))
    assert stored(repo) == before


def test_a_passed_value_that_every_checkpoint_must_hold_refuses_none(repo, monkeypatch):
    """A folder's name is in every tree, and the other value is the author of every checkpoint."""
    commit_files(repo.root, {"billing-service-api/main.py": ""})
    monkeypatch.setenv("SERVICE", "billing-service-api")
    monkeypatch.setenv("DB_PASSWORD", "ralph-sandbox")
    passed = PassedSecrets(repo, ("SERVICE", "DB_PASSWORD"))
    with work(repo, {"b.txt": "b\n"}) as (pack, commit, parent):
        import_pack(repo, pack, commit, parent, passed)
    assert (repo.has(commit), passed.secrets) == (True, {})
