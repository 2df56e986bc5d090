"""What is shown of a command's output, and what is made of its failure."""

import pytest

from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.tallies import Host
from ralph_sandbox.launch.build_spec import build_spec
from ralph_sandbox.run.advice import advise
from ralph_sandbox.run.check_output import FIRST_LINES, CheckOutput
from ralph_sandbox.workspace.repo import Repo
from tests.support.repos import make_repo


def followed(lines, whole=False):
    shown = []
    output = CheckOutput(shown.append, whole)
    for line in lines:
        output.add(line)
    output.flush()
    return output, shown


def test_the_first_error_outlasts_a_long_stack_trace_and_is_no_warning_or_name():
    harmless = [
        "npm warn deprecated error-ex@1.0.0",
        "Collecting exceptiongroup",
        "tests/test_error.py ...",
        "0 failed",
        "        except KeyError:",
        "E                       [ 14%]",
        "note.test.ts (9 tests | 4 failed)",
    ]
    output, _ = followed(
        [*harmless, "TypeError: x is not a function", *["    at frame (file.js:1:1)"] * 5000]
    )
    assert output.first_error.startswith("TypeError: x is not a function\n    at frame")
    assert "TypeError" not in output.end


def test_a_flood_is_thinned_for_the_journal_and_says_so_but_is_whole_for_a_rehearsal():
    lines = list(map(str, range(1000)))
    (thinned,), (whole,) = followed(lines)[1], followed(lines, whole=True)[1]
    assert (thinned.text.split(), thinned.skipped) == (lines[-FIRST_LINES:], 1000 - FIRST_LINES)
    assert (whole.text.split(), whole.skipped) == (lines, 0)


def test_colours_and_progress_bars_leave_only_their_last_text():
    assert followed(["10%\r50%\r\x1b[32m100%\x1b[0m\r"])[1] == [ev.CheckPrinted("100%")]


@pytest.fixture
def advice(tmp_path):
    repo = Repo(make_repo(tmp_path, {"a": ""}))
    spec = build_spec(repo, load_config(repo.root, {}), "Work.", repo.root, service=ModelService())

    def about(*lines, cause="exit code 1", denied=()):
        failure = ev.Checked("setup", False, "make", cause=cause)
        return advise(spec, repo.head(), failure, followed(lines)[0].clues, denied)

    return about


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("sh: 1: mvn: not found", 'tools = { java = "latest" }'),
        ("/bin/bash: line 2: vitest: command not found", "Have `setup` install it"),
        ("ERROR: Package 'shop' requires a different Python: 3.13.5 not in '>=3.14'", "another version"),
        ("ERR_PNPM_UNSUPPORTED_ENGINE Unsupported environment", "another version"),
        ("x.c:1:10: fatal error: libpq-fe.h: No such file or directory", "system library for libpq-fe.h"),
        ("Error: connect ECONNREFUSED 127.0.0.1:5432", "[services]"),
        ("E  assert {'http://': 'http://127.0.0.1:18471'} == {}", "env -u HTTP_PROXY"),
        ("YN0028: The lockfile would have been created by this install", "keep the lock file"),
        ("OSError: [Errno 101] Network is unreachable", "leave out the tests that need the internet"),
        ("[ERR_PNPM_FETCH_404] Not Found - 404", "Your registry lacks"),
        ("E: Could not open lock file /var/lib/dpkg/lock-frontend", "no root"),
    ],
)
def test_a_known_failure_gets_its_cure(advice, line, cure):
    (said,) = advice("Building...", line)
    assert cure in said


def test_an_ordinary_failing_test_gets_no_guess(advice):
    assert advice("FAILED tests/test_sum.py::test_total - assert 3 == 4") == []


def test_a_denied_host_is_answered_with_the_preset_that_lists_it(advice):
    hosts = [
        Host(name, 443, verdict="not_allowed", fix=f"--allow {name}") for name in ("github.com", "a.test")
    ]
    preset, other = advice(denied=hosts)
    assert ('"github"' in preset, other.endswith("--allow a.test")) == (True, True)
