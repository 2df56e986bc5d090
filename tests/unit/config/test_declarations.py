"""What is derived from each setting's declaration."""

import re
from dataclasses import fields
from itertools import chain

import click
import pytest
from click.testing import CliRunner
from pydantic import create_model

from ralph_sandbox.cli.main import cli
from ralph_sandbox.config import settings, sources, trust_requests
from ralph_sandbox.config.declaration import Group, Trust, setting
from ralph_sandbox.config.document import Document
from ralph_sandbox.config.merge import all_trust_requests
from ralph_sandbox.config.settings import SETTINGS, Settings
from ralph_sandbox.core.terms import Limits
from tests.settings_table import GENERATED, PAGE, reference

POLICY = "policy allow deny"
SETUP = "setup no-cache verify-timeout"
CHECKS = "completion-promise verify protect scope"
MODEL = "model effort notify"
START = "agent include repo-hooks repo-mcp"
LIMITS = (
    "max-iterations max-cost max-tokens max-time iteration-timeout idle-timeout max-stalls max-context "
    "max-calls-per-hour max-workspace-size min-free-space allow-overage"
)
RUN = f"{POLICY} {SETUP} {CHECKS} {MODEL} {START} {LIMITS} tasks from keep-context in-place"


def options_of(name):
    command = cli.get_command(click.Context(cli), name)
    return {flag: option for option in command.params for flag in option.opts}


def test_the_manuals_reference_is_up_to_date():
    assert GENERATED.search(PAGE.read_text())[0] == reference(), "Type `make docs`."


@pytest.mark.parametrize(
    ("command", "released"),
    [
        ("run", RUN),
        ("check", RUN),
        ("resume", f"{POLICY} {SETUP} {CHECKS} {MODEL} {LIMITS}"),
        ("plan", f"{POLICY} {MODEL} {START} {LIMITS}"),
        ("spec", f"{POLICY} {MODEL} {START} {LIMITS}"),
        ("shell", f"{POLICY} {SETUP} include from"),
        ("selftest", POLICY),
    ],
)
def test_a_command_keeps_the_flags_that_were_released(command, released):
    assert {f"--{name}" for name in released.split()} <= options_of(command).keys()


def test_resume_takes_no_setting_that_is_fixed_at_the_start():
    assert not {"--agent", "--include", "--tasks", "--from", "--in-place"} & options_of("resume").keys()


def test_a_flag_has_its_settings_unit_default_and_form():
    options = options_of("run")
    assert (options["--max-time"].metavar, options["--max-cost"].metavar) == ("TIME", "USD")
    assert re.search(r"\[default: 8h]$", options["--max-time"].help)
    assert (options["--verify"].multiple, options["--setup"].multiple) == (True, False)
    assert options["--repo-hooks"].is_flag


def test_every_limit_in_the_journal_is_a_declared_cap():
    assert {SETTINGS[limit.name].trust for limit in fields(Limits)} == {Trust.TO_RAISE}


def test_a_limit_that_can_be_unset_is_in_the_journal_where_its_ceiling_is_applied():
    unset = {name for name, declared in SETTINGS.items() if declared.ceiling and declared.default is None}
    assert unset <= {limit.name for limit in fields(Limits)}, "Add it to Limits in core/events.py."


def test_a_new_setting_needs_trust_unless_its_declaration_says_otherwise(monkeypatch, tmp_path):
    field = setting(False, "Does something new.", Group.AGENT)
    monkeypatch.setitem(settings.SETTINGS, "novelty", field.metadata[-1])
    extended = create_model("Extended", __base__=Settings, novelty=(bool, field))
    monkeypatch.setattr(trust_requests, "Settings", extended)
    repo = sources.Source(Document("ralph.toml", {}), extended(novelty=True), tmp_path, tmp_path)
    asked = trust_requests.setting_requests(repo, extended())
    assert [(request.key, request.value) for request in asked] == [("novelty", "true")]


def test_what_a_user_trusted_under_the_first_release_is_still_trusted(world):
    world.repo(
        'max_cost = 30\nmax_time = "9h"\nmax_stalls = 0\nmax_workspace_size = "30GB"\nrepo_hooks = true'
    )
    assert {request.key: request.hash[:12] for request in all_trust_requests(world.root)} == {
        "max_cost": "3b6d7a7191d1",
        "max_time": "877d36269c18",
        "max_stalls": "e1995f48d16b",
        "max_workspace_size": "2dfafd6a77a8",
        "repo_hooks": "c7baedc7e2e3",
    }


def test_the_help_of_run_shows_a_dozen_common_flags_first_and_every_other_flag_once_in_a_group():
    sections = CliRunner().invoke(cli, ["run", "--help"]).output.partition("Common options:")[2].split("\n\n")
    common, *others = (re.findall(r"^  (?:-\w, )?(--[\w-]+)", section, re.MULTILINE) for section in sections)
    assert len(common) == 12
    assert "[TASK]" not in "".join(sections)
    assert {"--verify", "--max-cost", "--policy", "--detach"} < set(common)
    assert max(map(len, others)) <= 12
    flags = [flag for flag in options_of("run") if flag.startswith("--")]
    assert sorted(chain(common, *others)) == sorted([*flags, "--help"])
