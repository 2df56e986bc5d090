"""Which settings apply to a project in a subfolder, and the `[env]` table."""

import json

import pytest

from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.locations import project_folder
from ralph_sandbox.config.policy import Key
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.launch.build_spec import rehearsal_spec
from ralph_sandbox.launch.diagnosis import diagnose
from ralph_sandbox.run import container_specs
from tests.support.repos import make_repo, write_files

TOP = 'verify = "make all"\nprotect = "/LICENSE"\ndeny = "bad.test"\n'


@pytest.fixture
def root(world):
    return make_repo(world.root, {"ralph.toml": TOP, "api/src/a.py": ""})


def spec_in(folder):
    return rehearsal_spec(folder, None, {}, lambda question: True, None)


def test_a_folders_own_settings_replace_those_above_but_for_what_they_forbid(root):
    write_files(root, {"ralph.toml": TOP + 'allow = "docs.test"', "api/ralph.toml": 'protect = "tests/"'})
    spec = spec_in(root / "api/src")
    policy, protected = spec.config.policy, spec.rules.protected_paths
    assert (spec.config.folder, spec.verify) == ("api", ())
    assert (policy.values(Key.DENY), policy.values(Key.ALLOW)) == (("bad.test",), ())
    assert [path in protected for path in ("LICENSE", "api/tests/a", "web/tests/a")] == [True, True, False]


def test_a_folder_with_only_a_task_list_runs_the_commands_from_above_where_they_were_written(root):
    write_files(root, {"api/RALPH_TASK.md": "- [ ] Add a route\n"})
    spec = spec_in(root / "api")
    assert (spec.task.tasks_path, spec.verify) == ("api/RALPH_TASK.md", ("cd ..; make all",))


def test_a_folder_with_only_a_manifest_is_told_that_the_run_works_further_up(root):
    assert spec_in(root / "api").warnings == ()
    write_files(root, {"api/package.json": "{}"})
    spec = spec_in(root / "api/src")
    assert spec.config.folder == ""
    assert spec.warnings[0].startswith("api has a package.json but no ralph.toml, so this works in the top")


def test_what_any_folder_on_the_way_hides_is_hidden(root):
    files = {
        "api/ralph.toml": 'policy = "own.toml"',
        "api/own.toml": 'sandbox.hidden = ["keys/a"]',
        "api/.claude/settings.json": json.dumps({"permissions": {"deny": ["Read(./b)"]}}),
        "api/src/PROMPT.md": "Work.",
    }
    write_files(root, files)
    hidden = spec_in(root / "api/src").rules.hidden_paths
    assert [path in hidden for path in ("api/keys/a", "keys/a", "api/b", "b")] == [True, True, True, False]


@pytest.mark.parametrize("glob", [".", "src/", "src/**", "api/src/", "/api/src"])
def test_a_typed_scope_never_covers_a_neighbour_by_accident(root, glob):
    write_files(root, {"api/ralph.toml": ""})
    protected = rehearsal_spec(
        root / "api", None, {"scope": glob}, lambda question: True, None
    ).rules.protected_paths
    assert [path in protected for path in ("api/src/a", "web/src/a", "src/a")] == [False, True, True]


def test_trust_in_one_folder_is_no_trust_in_another(root):
    write_files(root, {f"{name}/ralph.toml": 'allow = "docs.test"' for name in ("api", "web")})
    spec_in(root / "api")
    assert load_config(project_folder(root / "api"), {}).policy.values(Key.ALLOW) == ("docs.test",)
    with pytest.raises(UsageError, match=r"web/ralph\.toml:1"):
        load_config(project_folder(root / "web"), {})


def test_an_imported_read_denial_spares_manifests_and_included_files_but_a_policys_does_not(root, world):
    denials = {"permissions": {"deny": ["Read(*.lock)", "Read(./data/**)"]}}
    write_files(root, {".claude/settings.json": json.dumps(denials), "p.toml": 'sandbox.hidden = "uv.lock"'})
    spec = rehearsal_spec(root, None, {"include": "data/a", "policy": "p.toml"}, lambda question: True, None)
    paths = ("yarn.lock", "data/a", "uv.lock", "other.lock", "data/b")
    assert [path in spec.rules.hidden_paths for path in paths] == [False, False, True, True, True]
    assert "Read(//workspace/**/*.lock)" in spec.config.policy.claude_deny


@pytest.mark.parametrize(
    ("files", "status", "said"),
    [
        ({}, "note", "No task was given"),
        ({"prd.json": '{"userStories": ['}, "failed", "prd.json:1"),
        ({"PROMPT.md": " "}, "failed", "PROMPT.md"),
        ({"ralph.toml": 'protect = "../elsewhere"'}, "failed", "not a glob"),
        ({"PRD.md": "- [ ] One\n"}, "ok", "1 open"),
    ],
)
def test_doctor_reports_what_a_run_would_refuse(root, files, status, said):
    write_files(root, files)
    found = next(result for result in diagnose(root, {}) if result.name == "task")
    assert (found.status, said in found.detail) == (status, True), found


def test_variables_keep_their_case_and_merge_by_name(world, monkeypatch):
    world.repo("[env]\nMixedCase = 'a'\nPORT = 8080\nDEBUG = true\n")
    monkeypatch.setenv("RALPH_ENV__PORT", "9")
    env = container_specs.sandbox_spec(world.load(), "run", "image").env
    assert env == {"MixedCase": "a", "PORT": "9", "DEBUG": "true"}


@pytest.mark.parametrize(
    "line", ["PATH = '/x'", "ANTHROPIC_BASE_URL = 'x'", "https_proxy = 'x'", "V = 3.10", "max_cost = 1"]
)
def test_a_variable_that_cannot_be_honoured_is_refused_by_name(world, line):
    world.repo(f"[env]\n{line}\n")
    assert f"ralph.toml:2: env.{line.split()[0]}" in world.refusal()
