from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files, git


def test_a_run_in_a_folder_uses_its_files_works_there_and_keeps_to_its_scope(ralph, repo, script):
    files = {
        "ralph.toml": 'verify = "false"',
        "RALPH_TASK.md": "- [ ] Tidy the top folder\n",
        "shared/lib.txt": "library\n",
        "my api/ralph.toml": 'setup = "pwd > where.txt"\nverify = "test -f route.txt"\nscope = "."',
        "my api/RALPH_TASK.md": "- [ ] Add a health route\n",
    }
    commit_files(repo, files)
    model = script(
        [
            Bash("cat ../shared/lib.txt; echo mine > ../shared/lib.txt; touch ../stray.txt route.txt"),
            Say("Half."),
        ],
        [Bash("sed -i 's/\\[ \\]/[x]/' RALPH_TASK.md"), Say("Done.")],
    )
    ralph.repo = repo / "my api"

    summary = ralph("run", "--json").json

    assert (summary["outcome"], summary["verified"], summary["iterations"]) == ("completed", True, 2)
    assert model.tool_results[0] == "library"
    assert "Add a health route" in model.prompts[0]
    assert ("shared/lib.txt" in model.prompts[1], "stray.txt" in model.prompts[1]) == (True, True)
    changed = git(repo, "diff", "--name-only", "main", summary["branch"]).splitlines()
    assert changed == ["my api/RALPH_TASK.md", "my api/route.txt", "my api/where.txt"]
    assert git(repo, "show", f"{summary['branch']}:my api/where.txt") == "/workspace/my api"
