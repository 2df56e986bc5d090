"""From an issue to a pull request, through a whole run."""

import shlex

import pytest

from ralph_sandbox.demo.script import Bash, Say
from tests.support.forge import FORGE_TOKEN, running_forge
from tests.support.journals import TOKEN
from tests.support.repos import git, write_files
from tests.support.stored import stored_text

DONE = Say("Fixed.\n<promise>COMPLETE</promise>")
# Counts the places that hold the token, without holding it itself.
SEARCH = (
    "{ env; cat /proc/*/environ /proc/*/cmdline;"
    " grep -rsah forge-can[a]ry /workspace /home /tmp /run /cache /history; }"
    f" 2>/dev/null | grep -ac '{FORGE_TOKEN[:-1]}[{FORGE_TOKEN[-1]}]'"
)


@pytest.fixture
def forge(tmp_path):
    with running_forge(tmp_path / "forge") as running:
        yield running


def test_an_issue_becomes_a_draft_on_a_named_branch_by_a_named_author_and_no_token_gets_in(
    ralph, script, repo, forge
):
    origin = forge.host_repo(repo)
    git(repo, "remote", "set-url", "origin", f"https://me:{FORGE_TOKEN}@{forge.host}/acme/shop.git")
    for place in (repo, origin):
        git(place, "branch", "-m", "main", "release")
    git(origin, "branch", "main")
    git(origin, "symbolic-ref", "HEAD", "refs/heads/main")
    write_files(repo, {"notes.txt": "Mine.\n"})
    work = "echo a >one && git add one && git commit -qm 'Add one' && echo b >two"
    model = script([Bash(f"echo found $({SEARCH}); {work}"), DONE])
    url = forge.add_issue("Dates are off", "By one day.")
    flags = (
        "--pr",
        "--publish-uncommitted",
        "--branch",
        "fix/dates",
        "--author",
        "Ada L <ada@example.invalid>",
    )
    done = ralph("run", url, *flags, "--verify", f"test $({SEARCH}) = 0", env=forge.env)
    (pull,) = forge.pulls
    assert (done.code, pull["html_url"] in done.stdout) == (0, True), done.stdout + done.stderr
    assert "uncommitted files go onto the run's branch too: notes.txt" in done.stdout
    assert "By one day." in model.requests[0].prompt
    assert "found 0" in model.requests[-1].tool_results[0].text
    assert FORGE_TOKEN not in stored_text(ralph.run)
    assert (pull["title"], pull["head"], pull["base"], pull["draft"]) == (
        "Dates are off",
        "acme:fix/dates",
        "release",
        True,
    )
    assert f"Closes {url}\n" in pull["body"]
    assert "**Verified:** Yes." in pull["body"]
    authors = git(origin, "log", "--format=%an <%ae>", "release..fix/dates").splitlines()
    assert authors == ["Ada L <ada@example.invalid>"] * 3

    forge.issues[1]["body"] = "Edited since."
    model = script([DONE])
    ralph("steer", "Once more.")
    assert ralph("resume", "--refresh", env=forge.env).code == 0
    assert "By one day." in model.requests[0].prompt
    assert (len(forge.pulls), "2 iterations" in pull["body"]) == (1, True)


def test_a_run_does_not_publish_a_secret_and_says_how_to(ralph, script, repo, forge):
    origin = forge.host_repo(repo)
    script([Bash(f"echo {TOKEN} >key.txt"), DONE])
    done = ralph("run", "Work until done.", "--pr", env=forge.env)
    assert (done.code, forge.pulls, git(origin, "branch")) == (0, [], "* main")
    step = done.stdout.rpartition("If that is all right: ralph-sandbox ")[2].splitlines()[0]
    assert (ralph(*shlex.split(step), env=forge.env).code, len(forge.pulls)) == (0, 1)
    assert "did not finish" not in ralph("status").stdout
