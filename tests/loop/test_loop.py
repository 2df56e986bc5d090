"""The loop performs and records what `decide` asks for. The engine is a fake; git and the keeper are real."""

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.gateway.protocol import ModelFailure
from ralph_sandbox.run.agent_turn import AgentTurn, make_turn
from ralph_sandbox.run.transcriber import Transcriber
from tests.support.fake_run import DONE, says, writes
from tests.support.repos import git


def test_each_iteration_is_checkpointed_until_the_agent_claims_completion(fake_run):
    run = fake_run(writes("a"), writes("b", DONE))
    assert run.loop() == "completed"
    assert git(run.root, "log", "--format=%s", f"main..{run.state.branch}") == "Iteration 2\nIteration 1"
    assert run.on_branch() == ["README", "a", "b"]
    assert git(run.root, "status", "--porcelain") == ""


def test_a_failed_check_refuses_the_claim_and_its_output_goes_to_the_next_iteration(fake_run):
    run = fake_run(writes("a", DONE), writes("b", DONE), verify="test -e b || { echo b is missing; false; }")
    assert run.loop() == "completed"
    assert [(check.stage, check.ok) for check in run.of(ev.Checked)] == [
        ("baseline", False),
        ("iteration", False),
        ("iteration", True),
        ("clean", True),
    ]
    assert "claim of completion was refused" in run.engine.prompts[1]
    assert "b is missing" in run.engine.prompts[1]


def test_what_the_set_up_writes_is_kept_and_what_a_check_writes_is_not(fake_run):
    run = fake_run(writes("a"), says(DONE), setup="touch lock", verify="touch output")
    assert run.loop() == "completed"
    assert run.on_branch() == ["README", "a", "lock"]


def test_only_the_agent_gets_a_placeholder_and_it_is_new_each_time(fake_run):
    run = fake_run(says("Not yet."), says(DONE), verify="true")
    run.loop()
    baseline, first, second, clean = run.engine.gateway.placeholders
    assert (baseline, clean) == (None, None)
    assert len({first, second, None}) == 3


def test_the_gateways_figures_end_the_run_and_the_last_work_is_kept(fake_run):
    run = fake_run(writes("a", cost=0.6), writes("b", cost=0.6), max_cost=1)
    assert run.loop() == "max_cost"
    assert run.on_branch() == ["README", "a", "b"]


def test_a_silent_agent_is_ended_and_its_files_are_kept(fake_run):
    run = fake_run(writes("a", None), says(DONE), idle_timeout=0.2)
    assert run.loop() == "completed"
    assert [end.ending for end in run.of(ev.IterationEnded)] == ["timed_out", "finished"]
    assert run.on_branch() == ["README", "a"]


def test_a_cancel_cuts_the_iteration_and_keeps_its_files(fake_run):
    def cancelled(agent):
        agent.write("a", "x")
        run.directory.request("cancel_now")

    run = fake_run(cancelled)
    assert run.loop() == "cancelled"
    assert run.on_branch() == ["README", "a"]


def test_a_note_reaches_the_next_iteration_only(fake_run):
    def steered(agent):
        run.directory.request("steer", "Mind the parser.")
        return "Not yet."

    run = fake_run(steered, writes("a"), says(DONE))
    run.loop()
    assert ["Mind the parser." in prompt for prompt in run.engine.prompts] == [False, True, False]


def test_a_usage_limit_is_waited_out_and_uses_no_iteration(fake_run):
    def limited(agent):
        agent.gateway.report(ModelFailure("usage_limit", "Later.", 429, retry_after=0.1))

    run = fake_run(limited, says(DONE), max_iterations=1)
    assert run.loop() == "completed"
    assert [start.number for start in run.of(ev.IterationStarted)] == [1, 1]
    assert "usage limit" in run.of(ev.Waiting)[0].reason


def test_a_blocked_task_is_parked_and_the_next_is_assigned(fake_run):
    turns = says("<blocked>No key.</blocked>"), writes("TODO.md", text="- [ ] One\n- [x] Two\n")
    run = fake_run(*turns, task="TODO.md", files={"TODO.md": "- [ ] One\n- [ ] Two\n"})
    assert run.loop() == "blocked"
    assert [parked.reason for parked in run.of(ev.Parked)] == ["No key."]
    assert "Your task in this iteration: Two" in run.engine.prompts[1]


def test_the_next_controller_recovers_the_files_of_an_iteration_that_a_fault_cut(fake_run):
    def gateway_dies(agent):
        agent.write("a", "x")
        agent.gateway.kill()

    run = fake_run(gateway_dies, says(DONE))
    with pytest.raises(InfrastructureError, match="gateway stopped"):
        run.loop()
    assert run.on_branch() == ["README"]
    assert run.loop() == "completed"
    assert run.on_branch() == ["README", "a"]
    assert run.state.used_iterations == 1


def test_an_agent_turn_can_take_another_prompt_on_a_clean_checkout_and_leave_no_trace(fake_run):
    def reviewer(agent):
        agent.write("scribble", "x")
        return f"{agent.prompt} {(agent.workspace / 'a').read_text()}"

    def review(containers, recorder):
        turn = make_turn(run.spec, run.spec.agent, recorder.state.terms, "I found:", "")
        with containers.clean_checkout() as clean, Transcriber(recorder, "0-review", {}) as transcript:
            agent = AgentTurn(run.spec.agent, turn, containers, recorder, lambda: None, transcript)
            results.append(agent.run(clean))
        assert containers.workspace.checkpoint("Nothing").commit == recorder.state.commit

    run, results = fake_run(writes("a", DONE, "the work"), reviewer), []
    run.loop(then=review)
    assert [(result.ending, result.text) for result in results] == [("finished", "I found: the work")]
    assert len(run.of(ev.IterationStarted)) == 1
