"""Features that were built apart, in one run."""

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say, Tool
from ralph_sandbox.store.journal import Reader
from tests.support.private_host import serve_private_host, use_private_hosts
from tests.support.repos import commit_files, git, write_files
from tests.support.stored import stored_text
from tests.support.task_agent import TaskAgent, checklist, finish

TOKEN, CANARY = "npm_canary7f3a9c1e5b", "holdout-canary-7c1e"
APPROVE = Tool("StructuredOutput", {"verdict": "approve", "summary": "Read.", "findings": []})
SEARCH = "grep -rsa 'canary-\\?7[cf]' /workspace /cache /home /tmp /run /proc/self/environ"


def test_lanes_with_a_reviewer_a_holdout_the_cache_a_login_and_a_rollback(
    ralph, repo, script, tmp_path, engine
):
    def mend(turn):
        return [Bash("echo mended > mended"), Say("Mended.")]

    def pick(prompt, number):
        return [Bash(look), APPROVE] if "# What to judge" in prompt else agent(prompt, number)

    with serve_private_host("registry.test", tmp_path, f"Bearer {TOKEN}") as registry:
        use_private_hosts([registry], f'[logins."{registry.authority}"]\ntoken_env = "REGISTRY_TOKEN"')
        look = f"curl -sS {registry.url}/whoami; {SEARCH}; true"
        download = f"curl -fsS --create-dirs -o /cache/npm/package {registry.url}/package-0.tgz"
        commit_files(repo, {"PRD.md": checklist("a", "b")})
        write_files(
            tmp_path / "holdout", {"holdout.sh": f"# {CANARY}\ntest -f a.txt -a -f b.txt -a -f mended"}
        )
        agent = TaskAgent(lambda name: [Bash(look), *finish(name)], other=mend)
        model = script(pick)
        ralph.env["REGISTRY_TOKEN"] = TOKEN

        first = ralph(
            *("run", "--parallel", 2, "--review", "--policy", "company", "--json"),
            *(
                "--setup",
                f"test -e /cache/npm/package || {download}",
                "--verify",
                "test -s /cache/npm/package",
            ),
            *("--holdout", tmp_path / "holdout", "--holdout-verify", "sh holdout.sh"),
        )
        assert (first.code, first.json["verified"], agent.turns) == (0, True, {"a": 1, "b": 1, "other": 1}), (
            first
        )
        assert ralph("rollback", "--to", 1, "--yes").code == 0
        second = ralph("resume", "--json")

    assert (second.code, second.json["verified"], second.json["undone"]) == (0, True, [2, 3]), second
    assert sorted(agent.turns.values()) == [1, 2, 2]
    assert [layer["name"] for layer in second.json["layers"]] == ["checks", "holdout", "review"]
    assert [check.ok for check in ralph.events(ev.Checked) if check.stage == "holdout"] == [False, True] * 2
    # Three lanes, each with its reviewer, and two reviews of the final claim had the login. None saw it.
    assert registry.lines == ["GET /package-0.tgz", *["GET /whoami"] * 8]
    assert not [text for text in (*model.tool_results, *model.prompts) if TOKEN in text or CANARY in text]
    assert TOKEN not in stored_text(ralph.run)
    lanes = [Reader(child.journal).read() for child in ralph.run.children()]
    assert [any(isinstance(e, ev.Checked) and e.cached for e in events) for events in lanes] == [True] * 3
    assert not [name for name in engine.run_ids() if name.startswith(ralph.run.id)]
    assert ralph("merge", "--yes").code == 0
    assert {"a.txt", "b.txt", "mended"} < set(git(repo, "ls-files").split())
