"""A repository's Read and Edit denials mean here what they mean to the bare CLI, which is the judge."""

import json
from dataclasses import replace

import pytest

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.config.claude_rules import read_claude_rules
from ralph_sandbox.config.policy import Policy
from ralph_sandbox.demo.script import Say, Tool
from ralph_sandbox.workspace.rules import PathRules
from tests.support.repos import make_repo

FORMS = (
    "{}/**",
    "./{}/**",
    "/{}/**",
    "./{}",
    "/{}",
    "{}/",
    "{}/*",
    "{}/x/**",
    "{}/**/*.txt",
    "{}*/**",
    "../{}",
)
OTHERS = ("./.env", "*.pem", "!open.pem", "UPPER/**")
PATHS = [
    *(f"{above}d{number}_/x/k.txt" for number in range(len(FORMS)) for above in ("", "api/")),
    *(".env", "api/.env", "shut.pem", "open.pem", "d0_/open.pem", "upper/k", "plain.txt"),
]


class Bare(Claude):
    def job(self, turn):
        job = super().job(turn)
        return replace(job, argv=tuple("user,project" if word == "user" else word for word in job.argv))


def settings(tool, folder):
    patterns = [*(form.format(f"d{number}_") for number, form in enumerate(FORMS)), *OTHERS]
    denials = {"permissions": {"deny": [f"{tool}({pattern})" for pattern in patterns]}}
    return {f"{folder}.claude/settings.json": json.dumps(denials)}


def denied(play, tool, paths, **turn):
    extra = {"content": "new"} if tool == "Write" else {}
    steps = (Tool(tool, {"file_path": f"/workspace/{path}", **extra}) for path in paths)
    results = play(*steps, Say("ok"), **turn).tool_results
    found = {path for path, result in zip(paths, results, strict=True) if result.is_error}
    assert 10 < len(found) < len(paths) - 5
    return found


def policy_of(tmp_path, files, folder):
    root = make_repo(tmp_path / "repo", {**files, f"{folder}README": ""})
    return Policy(tuple(read_claude_rules(root / folder).entries))


@pytest.mark.parametrize("folder", ["", "app/"])
def test_the_files_that_are_hidden_are_those_that_the_cli_refuses_to_read(play, tmp_path, folder):
    files, paths = settings("Read", folder), [folder + path for path in PATHS]
    hidden = PathRules(hidden=policy_of(tmp_path, files, folder).withheld()).hidden_paths
    files |= dict.fromkeys(paths, "content")
    by_cli = denied(play, "Read", paths, agent=Bare(), files=files, folder=folder.rstrip("/"))
    assert {path for path in paths if path in hidden} == by_cli


def test_the_same_writes_are_refused_even_from_a_folder_further_down(play, tmp_path):
    files = settings("Edit", "")
    by_cli = denied(play, "Write", PATHS, agent=Bare(), files=files)
    assert denied(play, "Write", PATHS, deny_rules=policy_of(tmp_path / "a", files, "").claude_deny) == by_cli
    rules = policy_of(tmp_path / "b", files, "api/").claude_deny
    further_down = denied(play, "Write", PATHS, deny_rules=rules, files={"api/README": ""}, folder="api")
    assert further_down - {"open.pem"} == by_cli  # the CLI has no exceptions to an absolute rule


def test_a_policys_own_rule_starts_at_the_workspace(play):
    write = Tool("Write", {"file_path": "/workspace/src/new.py", "content": "new"})
    assert play(write, Say("ok"), deny_rules=("Edit(/src/**)",)).tool_results[0].is_error
