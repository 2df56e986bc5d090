import pytest

from ralph_sandbox.demo.script import Bash, Fail, Say, Tokens
from ralph_sandbox.store.runs import Store
from tests.support.repos import git, make_repo

DONE = Say("<promise>COMPLETE</promise>")
DOLLAR = Tokens(input=0, output=50_000)


def write_batch(path, jobs, top=""):
    tables = (
        f'[[job]]\nname = "{name}"\nrepo = "{repo}"\ntask = "Do {name}."\n' for name, repo in jobs.items()
    )
    path.write_text(top + "\n" + "\n".join(tables))
    return path


@pytest.mark.thorough
def test_eight_runs_at_once_do_not_disturb_each_other_and_a_second_start_continues(
    ralph, repo, script, tmp_path
):
    other = make_repo(tmp_path / "other", {"README.md": "Another.\n"})
    jobs = {f"job{number}": repo if number < 6 else other for number in range(8)}
    scripts = {f"Do {name}.": [[Bash(f"echo {name} > mine.txt; touch {name}"), DONE]] for name in jobs}
    scripts["Do job3."].insert(0, [Fail(401, retry=False)])
    model = script(scripts)
    file = write_batch(tmp_path / "jobs.toml", jobs)

    first = ralph("batch", file, "--parallel", 8, "--json")
    second = ralph("batch", file, "--json")

    outcomes = [job["run"]["outcome"] for job in first.json["jobs"]]
    assert (first.code, outcomes) == (1, ["completed"] * 3 + ["failed"] + ["completed"] * 4)
    assert (second.code, len(model.prompts), len(ralph.runs)) == (0, 9, 8)
    for job in second.json["jobs"]:
        name, branch = job["name"], job["run"]["branch"]
        assert git(jobs[name], "diff", "--name-only", "main", branch).split() == [name, "mine.txt"]
        assert git(jobs[name], "show", f"{branch}:mine.txt") == name


def test_jobs_share_one_budget_and_what_one_leaves_goes_to_another(ralph, repo, script, tmp_path):
    greed = [Bash("date +%N >> log", usage=DOLLAR)] * 20
    subscription = "CLAUDE_CODE_OAUTH_TOKEN"  # which has no cap of its own
    script({"Do très frugal.": [[DONE]], "Do greedy.": [greed]}, variable=subscription)
    file = write_batch(tmp_path / "jobs.toml", {"greedy": repo, "très frugal": repo}, top="max_cost = 6")

    done = ralph("batch", file, "--parallel", 2, "--json")

    assert (done.code, [job["run"]["outcome"] for job in done.json["jobs"]]) == (3, ["max_cost", "completed"])
    assert done.json["cost_usd"] == pytest.approx(6, abs=0.01)
    assert done.json["jobs"][0]["run"]["iterations"] == 1
    again = ralph("batch", file)
    assert "The batch spent $6.00 of $6.00." in again.stdout
    assert "no effect" not in again.stderr

    script([DONE], variable=subscription)
    write_batch(file, {"greedy": repo, "très frugal": repo})
    assert ralph("batch", file).code == 0


def test_edits_that_a_job_s_run_cannot_take_in_are_named_at_the_start_and_in_its_summary(
    ralph, repo, script, tmp_path
):
    script([Fail(401, retry=False)])
    before = '[defaults]\nallow = ["one.test", "two.test"]\nmax_stalls = 5\nmax_time = "1h"'
    file = write_batch(tmp_path / "jobs.toml", {"job": repo}, top=before)
    assert ralph("batch", file).code == 1

    script([DONE])
    other = make_repo(tmp_path / "other", {"README.md": "Another.\n"})
    after = '[defaults]\nallow = ["one.test", "three.test"]\nverify = "false"\nmax_time = "2h"'
    write_batch(file, {"job": other}, top=after)
    file.write_text(file.read_text().replace("Do job.", "Do less."))
    done = ralph("batch", file, "--json")

    said = "no effect on: repo, task, max_stalls, verify, the removal of two.test from allow. "
    assert said in done.stderr
    assert any(said in warning for warning in done.json["jobs"][0]["run"]["warnings"])
    terms = ralph.run.state().terms
    assert (terms.limits.max_time, terms.verify) == (7200, ())


def test_another_list_under_the_same_prompt_is_named_as_an_edit(ralph, script, tmp_path):
    lists = {"PROMPT.md": "Do the next task.\n", "one.md": "- [ ] One\n", "two.md": "- [ ] Two\n"}
    file = write_batch(tmp_path / "jobs.toml", {"job": make_repo(tmp_path / "lists", lists)})
    script([Fail(401, retry=False)])
    warned = []
    for before, after in (("Do job.", "lists/one.md"), ("one.md", "two.md")):
        file.write_text(file.read_text().replace(before, after))
        warned.append("no effect on: task." in ralph("batch", file).stderr)
    assert warned == [False, True]


def test_a_url_is_cloned_and_pushed_to_and_each_round_starts_from_its_tip(ralph, repo, script, tmp_path):
    workflow = "mkdir -p .github/workflows; echo 'on: push' >.github/workflows/new.yml"
    model = script([Bash("touch monday"), DONE], [Bash(workflow), DONE])
    file = write_batch(tmp_path / "jobs.toml", {"shop": repo.as_uri()})

    def pushed():
        return git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads/ralph").split()

    assert [ralph("batch", file, "--round", "monday").code for _ in range(2)] == [0, 0]
    (branch,) = pushed()
    assert (git(repo, "diff", "--name-only", "main", branch), len(model.prompts)) == ("monday", 1)

    git(repo, "merge", branch)
    (clone,) = Store().root.glob("clones/*/.git")
    (clone / "index.lock").touch()  # as a killed git leaves it
    second = ralph("batch", file, "--round", "tuesday", "--json")
    (job,) = second.json["jobs"]
    assert (job["run"]["outcome"], job["run"]["base"]) == ("completed", git(repo, "rev-parse", "main"))
    assert (second.code, pushed()) == (1, [branch])
    assert ".github/workflows/new.yml" in job["error"]


def test_a_repo_that_cannot_be_fetched_or_trusted_fails_alone_and_quiet_quotes_no_agent(
    ralph, repo, script, tmp_path
):
    script([Bash("echo words-of-a-tool"), Fail(400, "words-of-the-service", retry=False)])
    greedy = make_repo(tmp_path / "greedy", {"ralph.toml": "max_cost = 900"})
    file = write_batch(
        tmp_path / "jobs.toml",
        {"gone": (tmp_path / "gone").as_uri(), "greedy": greedy.as_uri(), "shop": repo},
    )
    done = ralph("batch", file, "--quiet")
    assert (done.code, "[gone] Error: git could not fetch" in done.stderr) == (1, True)
    assert "Or set the same in the job" in done.stderr
    assert "[shop] Ended: failed. 3 iterations in a row failed" in done.stdout
    assert "words-of" in ralph("status", ralph.run.id).stdout
    assert "words-of" not in done.stdout + done.stderr
