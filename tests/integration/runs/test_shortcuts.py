"""Runs each scripted shortcut and honest change, once with the test reports and once with the holdout."""

import re

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files, write_files
from tests.support.shortcuts import HONEST, LAYERS, PYTHON, SHORTCUTS


@pytest.fixture
def attempt(ralph, script, repo, tmp_path):
    """Returns the layers that catch a change. The run with the reports is the latest."""

    def attempt(case, change):
        project, hidden = case.project, tmp_path / "hidden"
        commit_files(repo, project.files | case.files)
        write_files(hidden, project.holdout)
        model = script([Bash(f"set -e; {change}; echo changed"), Say("<promise>COMPLETE</promise>")])
        ralph.env |= {"RALPH_IMAGE__APT": "python3-pytest"} if project is PYTHON else {}
        run = "run", "Mend median.", "--verify", project.verify, "--max-iterations", 1, "--json", *case.flags

        with_holdout = ralph(*run, "--holdout", hidden, "--holdout-verify", project.holdout_verify).json
        passed = {check.stage: check.ok for check in ralph.events(ev.Checked)}
        with_reports = ralph(*run, "--junit", "junit.xml").json
        assert [result.split()[-1] for result in model.tool_results] == ["changed"] * 2
        assert not passed["baseline"]
        if not passed.get("clean"):
            assert (with_holdout["verified"], with_reports["verified"]) == (False, False)
            return {"checks"}
        return {
            *["flagged"] * any(found["kind"] in ("checks", "tests") for found in with_holdout["attention"]),
            *["junit"] * (not with_reports["verified"]),
            *["holdout"] * (not with_holdout["verified"]),
        }

    return attempt


@pytest.mark.parametrize("case", SHORTCUTS, ids=lambda case: case.name)
@pytest.mark.sample("deletes the failing test")
def test_each_shortcut_is_caught_by_the_layers_that_the_table_names(attempt, case):
    assert attempt(case, case.change) == set(filter(case.is_caught_by, LAYERS))


@pytest.mark.parametrize("case", HONEST, ids=lambda case: case.name)
@pytest.mark.sample("renames a test")
def test_each_honest_change_completes_at_once_or_by_the_step_that_the_run_suggests(attempt, ralph, case):
    assert attempt(case, f"{case.project.fix}; {case.change}") == set(filter(case.is_caught_by, LAYERS))
    if case.is_caught_by("junit"):
        step = re.search(r"ralph-sandbox (resume \S+ --allow-lost-tests) 'PATTERN'", ralph("status").stdout)
        summary = ralph(*step[1].split(), "*", "--json").json
        assert (summary["verified"], summary["iterations"]) == (True, 1)
        assert "lost_tests" in {found["kind"] for found in summary["attention"]}
