import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ralph_sandbox import api
from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Hang, Say, usage_limit
from ralph_sandbox.store.runs import Store
from tests.support.command import eventually
from tests.support.repos import commit_files, git, write_files
from tests.support.sandboxes import container_states
from tests.support.stored import stored_text

DONE = Say("<promise>COMPLETE</promise>")
BUSY = [Bash("date +%N >> log.txt"), Say("More to do.")]


def until_told(prompt, number):
    return [DONE] if "wrap up" in prompt else BUSY


def test_a_detached_run_is_followed_paused_steered_and_resumed(ralph, script):
    model = script(until_told)
    started = ralph.start("run", "Work.", "--max-iterations", 0, "--detach", "--json")
    run_id = started.wait().json["run_id"]
    assert "Warning: The task does not say when it is done" in started.wait().stderr
    with pytest.raises(ProcessLookupError):  # nothing is left in the session that a logout would hang up
        started.signal_group(signal.SIGHUP)
    following = ralph.start("logs", "-f")
    ralph.until(ev.Checkpointed)

    second = ralph("resume", run_id)
    assert (second.code, "already has a controller" in second.stderr) == (2, True)
    assert ralph("pause").code == 0
    ralph.until(ev.Paused)
    calls = len(model.requests)
    assert "it is running" in ralph("clean", "--older-than", "0s").stdout
    assert ralph("steer", "Please wrap up.").code == 0
    (listed,) = ralph("status", "--all", "--json").json
    assert (listed["status"], listed["outcome"], len(model.requests)) == ("paused", None, calls)

    done = ralph("resume", "--json")
    assert (done.code, done.json["run_id"]) == (0, run_id)
    assert model.prompts[-1].startswith("Work.")
    assert f"Run {run_id}: completed" in following.wait().stdout
    assert "already completed" in ralph("resume").stderr


def test_cancel_lets_the_iteration_finish_and_cancel_now_does_not(ralph, repo, script):
    def cancelled_meanwhile(prompt, number):
        ralph.run.request("cancel")
        return [Bash("touch first.txt"), Say("More.")]

    script(cancelled_meanwhile)
    assert ralph("run", "Work.").code == 130
    assert [end.ending for end in ralph.events(ev.IterationEnded)] == ["finished"]

    model = script([Bash("touch second.txt"), Hang()])
    started = ralph.start("resume")
    eventually(lambda: model.tool_results)
    assert "cancelled" in ralph("cancel", "--now").stdout
    assert started.wait().code == 130
    assert git(repo, "diff", "--name-only", "main", f"ralph/{ralph.run.id}").split() == [
        "first.txt",
        "second.txt",
    ]


def test_resume_takes_a_revised_prompt_a_wider_policy_and_the_users_commits(ralph, repo, script, tmp_path):
    commit_files(repo, {"PROMPT.md": "The first prompt.\n"})
    model = script(BUSY, BUSY, [Bash("cat hint.txt log.txt"), DONE])
    branch = ralph("run", "--max-iterations", 1, "--json").json["branch"]
    write_files(repo, {"PROMPT.md": "The second prompt.\n"})
    assert f"edits to PROMPT.md. {ev.REFRESH_HINT}" in ralph("resume", "--max-iterations", 2).stdout
    git(repo, "worktree", "add", "-q", str(tmp_path / "side"), branch)
    mine = commit_files(tmp_path / "side", {"hint.txt": "a hint\n"})
    git(repo, "worktree", "remove", str(tmp_path / "side"))

    flags = ("--max-iterations", 3, "--prompt", "PROMPT.md", "--allow", "wanted.test:8443")
    summary = ralph("resume", *flags, "--json").json

    assert (summary["outcome"], summary["iterations"], summary["branch"]) == ("completed", 3, branch)
    assert model.prompts == ["The first prompt.\n", "The first prompt.\n", "The second prompt.\n"]
    assert "a hint" in model.tool_results[-1]
    assert mine in git(repo, "rev-list", branch)
    assert "wanted.test:8443" in json.dumps(ralph.run.state().terms.policy)


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        server.url = f"json://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_user_is_told_of_a_long_wait_and_of_the_end_in_inert_text(ralph, script, webhook):
    shout = "<!channel> @everyone [click](https://evil.test)"
    script([usage_limit(7200)], [Say(f"<blocked>{shout}</blocked>")], variable="CLAUDE_CODE_OAUTH_TOKEN")
    assert ralph("run", "Work.", "--notify", f"{webhook.url}/secret-token", "--detach").code == 0
    eventually(lambda: webhook.received)
    assert "usage limit" in webhook.received[0]["message"]
    assert ralph("status", "--json").json["status"] == "waiting"
    ralph("cancel", "--now")
    eventually(lambda: len(webhook.received) == 2)

    done = ralph("resume", "--notify", f"{webhook.url}/broken")

    assert (done.code, "could not be sent" in done.stderr) == (4, True)
    last = webhook.received[-1]
    assert "blocked" in last["title"]
    assert "channel" in last["message"]
    assert not any(live in last["message"] for live in ("<!", "@everyone", "](", "://"))
    assert "secret-token" not in stored_text(ralph.run)


@pytest.mark.thorough
def test_new_settings_for_a_paused_run_send_no_news_of_a_cancel(ralph, script, webhook):
    script(until_told)
    ralph("run", "Work.", "--max-iterations", 0, "--notify", webhook.url, "--detach")
    ralph("pause")
    ralph.until(ev.Paused)

    assert ralph("resume", "--prompt", "Please wrap up.", "--notify", webhook.url).code == 0

    assert [news["title"].split(":")[0] for news in webhook.received] == ["ralph-sandbox completed"]


def test_the_python_api_starts_a_run_follows_it_and_gives_its_summary(ralph, repo, script, monkeypatch):
    script(BUSY, [DONE])
    for name, value in ralph.env.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(api.UsageError, match="max_cost"):
        api.start("Work.", repo=repo, max_cots=5)

    run = api.start("Work.", repo=repo, max_iterations=1, max_cost=5)
    events = list(run.events())

    assert (events[0].type, events[-1].type, events[-1].data["outcome"]) == (
        "started",
        "ended",
        "max_iterations",
    )
    with pytest.raises(api.UsageError, match=r"^max_cots is not"):
        api.resume(run.id, max_cots=5)
    assert api.resume(run.id, max_iterations=2).wait().outcome == "completed"
    assert api.open_run(repo=repo).summary().to_json() == ralph("status", "--json").json


def test_clean_removes_the_volumes_of_a_run_that_never_began_and_not_those_of_a_damaged_one(ralph, engine):
    unbegun, damaged = Store().create(), Store().create()
    damaged.journal.write_text("not a journal\n")
    for run in (unbegun, damaged):
        engine.ensure_volume(run.id, "workspace")
    try:
        assert "killed before it began" in ralph("clean").stdout
        assert [engine.has_volume(run.id, "workspace") for run in (unbegun, damaged)] == [False, True]
    finally:
        engine.remove_volumes(damaged.id)


def test_the_next_sandbox_starts_while_the_agent_waits(ralph, script):
    script([Hang()])
    ralph.start("run", "Work.")
    # The gateway, the keeper, the agent's sandbox and the next.
    eventually(lambda: container_states(ralph.run.id) == ["running"] * 4)
    assert not ralph.events(ev.IterationEnded)
