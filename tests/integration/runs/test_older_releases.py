"""A run that an earlier release began, with its own code and images, goes on under today's controller."""

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say
from tests.support.releases import RELEASES, unpack_release
from tests.support.repos import git
from tests.support.waiting import eventually

DONE = Say("<promise>COMPLETE</promise>")


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory, images):
    return unpack_release(request.param, tmp_path_factory.mktemp("release"))


def test_a_killed_run_resumes_on_its_own_images_and_a_refresh_renews_them(
    ralph, repo, script, release, images, docker_api
):
    def images_at_work():
        found = docker_api.containers(filters={"label": f"ralph-sandbox.run={ralph.run.id}"})
        return {container["ImageID"] for container in found}

    seen = []

    def work(prompt, number):
        seen.append(images_at_work())
        if number == 2:  # the older keeper must bring the branch back too
            git(repo, "branch", "-D", f"ralph/{ralph.run.id}")
            git(repo, "gc", "-q", "--prune=now")
        # The pause outlasts two heartbeats, which the older programs must take no harm from.
        return {1: [Bash("touch cut"), Hang()], 2: [Bash("sleep 11; touch second"), DONE]}.get(number, [DONE])

    model = script(work)
    options = ("--setup", "touch ready", "--verify", "test ! -f cut || test -f second")
    started = ralph.start("run", "Work.", *options, env=release)
    eventually(lambda: len(model.requests) == 2 or started.process.poll() is not None, patience=1800)
    started.process.kill()
    assert started.wait().code == -9
    own = set(ralph.run.state().terms.images.values())
    assert own.isdisjoint({images.sandbox, images.gateway})

    resumed = ralph("resume", "--json").json

    assert (resumed["outcome"], resumed["verified"], resumed["iterations"]) == ("completed", True, 1)
    assert {"cut", "second"} <= set(git(repo, "ls-tree", "--name-only", resumed["branch"]).split())
    assert seen == [own, own]
    assert (len(ralph.events(ev.ModelCalled)), ralph.events(ev.Faulted)) == (3, [])
    assert any("lack newer guards" in warning for warning in resumed["warnings"])
    assert any("can drop a new file" in warning for warning in resumed["warnings"])

    # Its gateway would let every write through, so the run does not go on.
    unguarded = ralph("resume", "--allow", "good.test", "--read-only", "--prompt", "Read.", "--json").json
    assert (unguarded["outcome"], len(seen)) == ("failed", 2)
    assert "too old for read-only hosts" in unguarded["reason"]
    assert "resume --refresh" in unguarded["reason"]

    refreshed = ralph("resume", "--refresh", "--prompt", "Once more.", "--json").json

    assert (refreshed["outcome"], seen[2]) == ("completed", {images.sandbox, images.gateway})
    assert not any("lack newer guards" in warning for warning in refreshed["warnings"])
    assert ralph("merge", "--yes").code == 0
