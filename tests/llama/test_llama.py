"""The product against a Messages API that we did not write. `make test-llama` runs it."""

import pytest

from ralph_sandbox.config import locations
from ralph_sandbox.core import events as ev
from ralph_sandbox.engines.docker.engine import DockerEngine
from tests.llama.server import serving
from tests.support.command import Command
from tests.support.repos import make_repo, write_files

pytestmark = pytest.mark.timeout(3600)  # with the downloads


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("llama") / "log") as started:
        yield started


@pytest.fixture
def ralph(server, tmp_path):
    command = Command(make_repo(tmp_path / "project", {"README.md": "A project.\n"}), tmp_path)
    command.use(server)
    command.env["ANTHROPIC_MODEL"] = "smollm2"
    write_files(locations.user_dir(), {"config.toml": "[prices.smollm2]\ninput = 1\noutput = 2"})
    yield command
    command.stop()
    for run in command.runs:
        DockerEngine().remove_volumes(run.id)


def compare(label, server, before, fresh, cached, written):
    evaluated, predicted = (now - then for now, then in zip(server.totals(), before, strict=True))
    theirs = evaluated, server.last_context() - (predicted - 1) - evaluated, predicted
    print(
        f"\n{label}, tokens in, from the cache and out: ours {fresh, cached, written}, llama.cpp's {theirs}"
    )
    assert (fresh, cached, written) == theirs


def test_doctor_counts_its_call_as_the_server_does(ralph, server):
    before = server.totals()
    done = ralph("doctor", "--live", "--json")
    assert done.code == 0, done.stdout
    facts = done.json["checks"][-1]["facts"]
    assert facts["answered_by"] == "smollm2"
    compare(
        "doctor --live",
        server,
        before,
        *(facts[f"{kind}_tokens"] for kind in ("input", "cache_read", "output")),
    )


def test_doctor_names_the_key_that_the_server_rejects(ralph):
    done = ralph("doctor", "--live", env={"ANTHROPIC_API_KEY": "another-key"})
    assert (done.code, "rejected ANTHROPIC_API_KEY" in done.stdout) == (1, True), done.stdout


def test_an_iteration_completes_and_is_counted_as_the_server_counts_it(ralph, server):
    for label in ("An iteration", "The same again"):
        before = server.totals()
        started = ralph.start("run", "Say hello.", "--max-iterations", 1, "--json")
        started.process.wait()  # a slow machine outlasts the usual patience
        done = started.wait()
        assert (done.code, done.json["outcome"]) == (0, "completed"), done.stderr
        (call,) = ralph.events(ev.ModelCalled)
        compare(label, server, before, call.input_tokens, call.cache_read_tokens, call.output_tokens)
    assert call.cache_read_tokens > call.input_tokens
