"""`resume --refresh` and `run --from`, through to the merge."""

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files, git, write_files

DONE = Say("<promise>COMPLETE</promise>")
TICK = [Bash("sed -i '0,/\\[ \\]/s//[x]/' PRD.md; echo $ERA >> eras.txt"), Say("One is done.")]


def test_resume_names_the_edited_files_and_refresh_takes_them_in_after_trust(ralph, repo, script):
    files = {
        "PRD.md": "- [ ] One\n- [ ] Two\n",
        "PROMPT.md": "Work on PRD.md.",
        "ralph.toml": 'env.ERA = "old"',
    }
    commit_files(repo, files)
    model = script(TICK)
    assert ralph("run", "--max-iterations", 1).code == 3
    edits = {
        "PRD.md": "- [ ] One\n- [ ] Two\n- [ ] Three\n",
        "PROMPT.md": "Work on PRD.md, with care.",
        "ralph.toml": 'env.ERA = "new"\nallow = "docs.example.test"',
    }
    write_files(repo, edits)

    plain = ralph("resume", "--json")
    assert plain.json["warnings"] == [
        f"The run does not use your later edits to PRD.md, PROMPT.md, ralph.toml. {ev.REFRESH_HINT}"
    ]
    untrusted = ralph("resume", "--refresh")
    assert (untrusted.code, "docs.example.test" in untrusted.stderr) == (2, True)
    assert git(repo, "rev-parse", plain.json["branch"]) == plain.json["commit"]

    ralph("trust", "--yes")
    done = ralph("resume", "--refresh", "--max-iterations", 5, "--json")

    assert (done.json["outcome"], done.json["iterations"], done.json["warnings"]) == ("completed", 3, [])
    assert {found["kind"] for found in done.json["attention"]} == {"uncommitted"}
    assert ["with care" in prompt for prompt in model.prompts] == [False, True, True]
    assert "Warning" not in ralph("resume").stderr
    git(repo, "commit", "-qm", "Mine", "PRD.md")
    merged = ralph("merge", "--yes")
    assert merged.code == 0, merged.stderr
    assert (repo / "PRD.md").read_text() == "- [x] One\n- [x] Two\n- [x] Three\n"
    assert (repo / "eras.txt").read_text().split() == ["old", "new", "new"]
    assert git(repo, "status", "--porcelain") == ""
    assert "Warning" not in ralph("resume").stderr


def test_refresh_builds_the_image_that_the_settings_now_ask_for(ralph, repo, script):
    model = script([Bash("hello; date +%N > work.txt"), Say("More remains.")])
    ralph("run", "Work.", "--max-iterations", 1)
    write_files(repo, {"ralph.toml": 'image.apt = ["hello"]'})
    ralph("trust", "--yes")

    ralph("resume", "--refresh", "--max-iterations", 2)

    assert ["Hello, world!" in result for result in model.tool_results] == [False, True]
    assert all("Work." in prompt for prompt in model.prompts)


def test_in_place_an_edit_to_the_settings_stays_on_disk_until_a_refresh_takes_it_in(ralph, repo, script):
    commit_files(repo, {"PRD.md": "- [ ] One\n- [ ] Two\n", "ralph.toml": 'env.ERA = "old"'})
    script(TICK)
    ralph("run", "--in-place", "--max-iterations", 1)
    write_files(repo, {"ralph.toml": 'env.ERA = "new"'})

    assert ev.REFRESH_HINT in ralph("resume").stdout
    done = ralph("resume", "--refresh", "--max-iterations", 2)

    assert (done.code, (repo / "eras.txt").read_text().split()) == (0, ["old", "new"])
    assert "put back" not in done.stdout


def test_a_run_from_anothers_work_is_reviewed_and_merged_with_that_work(ralph, repo, script):
    write_files(repo, {"mine.txt": "uncommitted"})
    script([Bash("mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml"), DONE])
    first = ralph("run", "First.", "--json").json
    write_files(repo, {"later.txt": ""})
    model = script([Bash("ls . .github/workflows; touch second.txt"), DONE])

    second = ralph("run", "Second.", "--from", first["run_id"][-6:], "--json").json

    assert ("ci.yml" in model.tool_results[0], "later.txt" in model.tool_results[0]) == (True, False)
    assert (second["base"], second["files_changed"]) == (first["commit"], 1)
    assert second["warnings"][-1].endswith("without your own version of later.txt.")
    merged = ralph("merge", "--yes")
    assert "Will run in CI" in merged.stdout
    assert f"That includes the work of run {first['run_id']}" in merged.stdout
    assert git(repo, "status", "--porcelain") == "?? later.txt"
    assert (repo / "second.txt").exists()
