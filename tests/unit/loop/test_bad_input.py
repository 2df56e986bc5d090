"""Each mistake gets one clear message before anything slow: these tests have no engine to reach."""

import os
import sys

import pytest

from ralph_sandbox import api
from ralph_sandbox.cli.main import COMMANDS, main
from ralph_sandbox.store.runs import Store
from tests.support.repos import make_repo, write_files

NAMES = [name for group in COMMANDS.values() for name in group]


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("repo"), {"bad.toml": "[network]\nalow = []\n", "pom.xml": ""})


@pytest.fixture
def ralph(repo, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("DOCKER_HOST", f"unix://{repo}/no.sock")

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["ralph-sandbox", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        return stop.value.code, output.out + output.err

    return call


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("run",), "No task was given"),
        (("run", " \n"), "is empty"),
        (("run", "PROMT.md"), "There is no file PROMT.md"),
        (("run", "Work.", "--max-iteration=3"), "--max-iterations"),
        (("run", "Work.", "--max-time", "soon"), "90s, 30m or 1h30m"),
        (("run", "Work.", "--max-cost", "-1"), "--max-cost"),
        (("run", "Work.", "--completion-promise", ""), "promise"),
        (("run", "Work.", "--policy", "bad.toml"), "allow"),
        (("run", "Work.", "--allow", "*.com"), "*.com"),
        (("run", "Work.", "--agent", "clod"), "claude"),
        (("run", "Work.", "--protect", "../x"), "not a glob"),
        (("run", "Work.", "--branch", "Main"), "main is in its way"),
        (("run", "Work.", "--branch", "main/{id}"), "main is in its way"),
        (("run", "Work.", "--branch", "my fix"), "not a name that git takes"),
        (("run", "Work.", "--junit", "junit.xml"), "--junit needs a check"),
        (("run", "Work.", "--verify", "true", "--junit", "/tmp/junit.xml"), "outside the repository"),
        (("run", "Work.", "--verify", "true", "--junit", "*"), "--junit matches pom.xml"),
        (("run", "Work.", "--verify", "true", "--junit", "."), "every XML file"),
        (("run", "Work.", "--allow-lost-tests", "*"), "does nothing without --junit"),
        (("run", "Work.", "--review-model", "opus"), "does nothing without --review"),
        (("run", "Work.", "--review", "--review-prompt", "reviw.md"), "There is no file reviw.md"),
        (("run", "Work.", "--review", "--review-prompt", "pom.xml"), "--review-prompt pom.xml is empty"),
        (("report", "--json", "--format", "md"), "ask for different things"),
        (("run", "Work.", "--verify", "true", "--holdout", ".."), "go together"),
        (("run", "Work.", "--verify", "true", "--holdout", "no", "--holdout-verify", "true"), "not a folder"),
        (("run", "Work.", "--author", "Ada"), "Name <email>"),
        (("run", "Work.", "--pr"), "no remote named origin"),
        (("run", "Work.", "--notify", "nonsense://secret"), "notification URL number 1"),
        (("run", "Work.", "-C", os.sep), "git init"),
        (("statsu",), "Did you mean 'status'?"),
        (("resume",), "There is no run"),
        (("logs", "nope"), "There is no run 'nope'"),
        (("steer", "one", "two", "three"), "in quotes"),
        (("batch", "jobs.toml"), "There is no batch file"),
        (("clean", "--older-than", "ages"), "not a duration"),
        (("plan",), "nothing to plan from"),
        (("spec", ""), "The idea is empty"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_started(ralph, arguments, expected):
    code, output = ralph(*arguments)
    assert (code, expected in output, "Traceback" in output) == (2, True, False), output
    assert Store().runs() == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"max_cots": 5}, "max_cots is not a known key"),
        ({"max_time": "ages"}, "max_time: "),
        ({"image": {"apt": ["no such"]}}, "image.apt: "),
    ],
)
def test_the_api_names_a_bad_setting_as_a_keyword(repo, settings, expected):
    with pytest.raises(api.UsageError) as refusal:
        api.start("Work.", repo=repo, **settings)
    assert refusal.value.cause.startswith(expected)


def test_the_api_keeps_settings_that_can_be_read_only_once(ralph, repo, monkeypatch):
    specs = []

    def stop(spec, *_):
        specs.append(spec)
        raise InterruptedError

    monkeypatch.setattr("ralph_sandbox.launch.prepare.prepare", stop)
    with pytest.raises(InterruptedError):
        api.start(
            "Work.", repo=repo, verify=iter(["make test"]), deny=iter(["x.test"]), image={"apt": iter(["jq"])}
        )
    settings = specs[0].config.settings
    assert (settings.verify, settings.image.apt) == (("make test",), ("jq",))
    assert [rule.source for rule in specs[0].config.policy.entries if rule.value == "x.test"] == ["--deny"]


def test_a_missing_key_is_reported_before_the_missing_engine(ralph, monkeypatch):
    code, output = ralph("run", "Work.")
    assert (code, "No container engine answers" in output) == (1, True), output
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    code, output = ralph("run", "Work.")
    assert (code, "ANTHROPIC_API_KEY is not set" in output) == (2, True)
    assert Store().runs() == []


@pytest.mark.parametrize("linked", [False, True])
def test_a_repo_cannot_send_a_hidden_file_to_the_model_as_its_prompt(ralph, tmp_path, linked):
    other = make_repo(tmp_path / "other", {"secrets/notes.md": "Private.\n"})
    write_files(tmp_path, {"policy.toml": '[sandbox]\nhidden = ["secrets/"]\n'})
    if linked:
        (other / "PROMPT.md").symlink_to("secrets/notes.md")
    else:
        write_files(other, {"ralph.toml": 'prompt = "secrets/notes.md"\n'})
    code, output = ralph("run", "-C", str(other), "--policy", str(tmp_path / "policy.toml"))
    assert (code, "secrets/notes.md is hidden" in output) == (2, True), output


def test_one_bad_job_is_named_before_any_job_starts(ralph, repo, tmp_path):
    jobs = (
        f'[[job]]\nname = "{n}"\nrepo = "{repo}"\ntask = "{t}"\n' for n, t in (("a", "Work."), ("b", "no.md"))
    )
    write_files(tmp_path, {"jobs.toml": "".join(jobs)})
    code, output = ralph("batch", str(tmp_path / "jobs.toml"))
    assert (code, "Job b: There is no file no.md" in output) == (2, True), output


@pytest.mark.parametrize("name", NAMES)
def test_every_command_is_listed_and_its_help_has_examples(ralph, name):
    assert f"\n  {name} " in ralph("--help")[1]
    code, output = ralph(name, "--help")
    assert (code, "Examples:" in output) == (0, True)


def test_the_shell_completes_commands_and_flags(ralph, monkeypatch):
    assert "_RALPH_SANDBOX_COMPLETE" in ralph("completion", "zsh")[1]
    monkeypatch.setenv("_RALPH_SANDBOX_COMPLETE", "bash_complete")
    for words, expected in (
        ("ralph-sandbox res", "plain,resume"),
        ("ralph-sandbox run --max-co", "--max-cost"),
    ):
        monkeypatch.setenv("COMP_WORDS", words)
        monkeypatch.setenv("COMP_CWORD", str(words.count(" ")))
        assert expected in ralph()[1]
