import json
import tracemalloc

import pytest
from click.testing import CliRunner

from ralph_sandbox import api
from ralph_sandbox.cli.status import command
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.views.overview import start_block
from ralph_sandbox.views.report.write import render
from tests.support.journals import START, Journal


def status(*arguments):
    return CliRunner().invoke(command, arguments, catch_exceptions=False).stdout


def test_an_empty_store_says_how_to_begin():
    assert status().startswith("No runs yet.")
    assert status("--all", "--json") == "[]\n"


def test_runs_are_listed_oldest_first_with_their_repos(tmp_path):
    later = Journal(tmp_path / "a", START + 60).tasks("One", "Two", done=1).iterate().end("stalled").run
    assert status("--all").splitlines() == [
        "RUN                     STATE    ITERATIONS  COST   TASKS  "
        + "REPO".ljust(len(str(tmp_path / "a")))
        + "  TASK",
        f"{later.id}  stalled  1           $0.25  1/2    {tmp_path / 'a'}  Add a parser",
    ]
    earlier = Journal(tmp_path / "b").run
    assert [line.split()[5] for line in status("--all").splitlines()] == [
        "REPO",
        str(tmp_path / "b"),
        str(tmp_path / "a"),
    ]
    summaries = [api.open_run(run.id).summary().to_json() for run in (earlier, later)]
    assert status("--all", "--json") == json.dumps(summaries) + "\n"


def test_without_arguments_it_shows_the_repo_s_latest_run_or_else_the_list(tmp_path):
    Journal(tmp_path)
    latest = Journal(tmp_path, START + 60).run
    assert status("-C", str(tmp_path)).startswith(f"Run {latest.id}: interrupted.")
    (tmp_path / "other").mkdir()
    assert status("-C", str(tmp_path / "other")).startswith("RUN ")


def test_an_agent_that_is_not_metered_is_shown_no_cost_and_no_limit_of_the_gateway_s(tmp_path):
    limits = Limits(max_iterations=3, max_cost=25.0, max_tokens=5000, max_calls_per_hour=7)
    run = Journal(tmp_path, metered=False, limits=limits).run
    assert status("--all").splitlines()[1].split()[3] == "unknown"
    assert "Limits    3 iterations, no cap on cost" in [line.text for line in start_block(run.state())]
    assert "<dd>max_iterations 3</dd>" in render(run, "html")


def test_an_empty_id_is_not_taken_for_the_latest_run(tmp_path):
    Journal(tmp_path)
    with pytest.raises(UsageError, match="There is no run ''"):
        status("", "-C", str(tmp_path))


@pytest.mark.parametrize("flags", [["--all"], ["--all", "--json"]])
def test_a_listing_holds_one_run_at_a_time(tmp_path, capfd, flags):
    runs, weight = 30, 100_000
    for _ in range(runs):
        Journal(tmp_path).add(ev.Warned("x" * weight))
    command.main(flags, standalone_mode=False)  # its imports are not measured
    tracemalloc.start()
    try:
        command.main(flags, standalone_mode=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < runs * weight / 3
