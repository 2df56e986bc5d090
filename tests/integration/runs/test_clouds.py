"""The real Claude Code in each cloud's own mode, with the clouds' real libraries, against scripted clouds."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Delegate, Fail, Hang, Say, Tokens
from tests.support.clouds import CLOUDS, MODELS, REGION, Issuer, ScriptedCloud
from tests.support.stored import stored_text
from tests.support.waiting import eventually

TASK = "Work. Done when it works."
DONE = Say("<promise>COMPLETE</promise>")
CALL_COST = (100 * 4 + 20 * 20) / 1e6  # of the default `Tokens`, at the listed price of `MODELS`
each_cloud = pytest.mark.parametrize("api", CLOUDS)


@pytest.fixture
def cloud(ralph, tmp_path):
    with ExitStack() as stack:

        def start(api, *script, lifetime=3600):
            issuer = stack.enter_context(Issuer(tmp_path, lifetime))
            made = stack.enter_context(
                ScriptedCloud(api, stack.enter_context(ScriptedModel(*script)), issuer)
            )
            ralph.env = {**made.variables, **issuer.variables(api), "ANTHROPIC_MODEL": MODELS[api][0]}
            return made

        yield start


def costs(ralph):
    return [call.cost_usd for call in ralph.events(ev.ModelCalled)]


@each_cloud
@pytest.mark.sample("foundry")
def test_throttling_waits_and_the_cap_stops_the_iteration_at_the_clouds_price(ralph, cloud, api):
    dear = Bash("echo work > file", usage=Tokens(input=249_995, output=1))  # one dollar
    throttled = [Fail(429, "Too many requests."), Fail(429, in_stream=True)]
    made = cloud(api, [Bash("true"), *throttled, dear, Bash("touch too-late"), DONE])
    done = ralph("run", TASK, "--max-cost", "0.9", "--json")

    assert done.json["outcome"] == "max_cost", done.stderr
    assert [costs(ralph)[0], costs(ralph)[-1]] == pytest.approx([CALL_COST * MODELS[api][1], MODELS[api][1]])
    assert "Too many requests" in ralph.events(ev.Waiting)[0].reason
    assert (len(made.calls), len(made.model.prompts)) == (4, 1)
    assert all(call.accepted for call in made.calls)
    assert (done.json["denied"], done.json["warnings"]) == ([], [])


@each_cloud
@pytest.mark.sample("bedrock", "vertex")
def test_a_turn_outlasts_its_tokens_and_none_is_anywhere_to_be_found(ralph, cloud, docker_api, api):
    everything = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rs canary ~ /tmp /run /workspace"
    look = Bash(f"({everything}) | tr '\\0' '\\n' | grep -aE 'placeholder|canary[/]' | sort -u")

    def script(prompt, number):
        first = made.calls[-1].token
        eventually(lambda: made.issuer.tokens[-1].value != first, "a renewal that no rejection caused")
        eventually(lambda: not made.issuer.current(first), "the first call's token to expire")
        return [look, Hang()]

    made = cloud(api, script, lifetime=6)
    started = ralph.start("run", "Look around.", "--debug")
    eventually(lambda: made.model.tool_results)
    containers = docker_api.containers(all=True, filters={"label": f"ralph-sandbox.run={ralph.run.id}"})
    inspected = json.dumps([docker_api.inspect_container(container) for container in containers])
    started.process.terminate()
    done = started.wait()

    assert (made.calls[-1].accepted, len(made.model.prompts)) == (True, 1)
    assert "placeholder" in made.model.tool_results[0]
    for text in (made.model.tool_results[0], inspected, done.stdout, done.stderr, stored_text(ralph.run)):
        assert "canary/" not in text


@pytest.mark.parametrize("api", ["bedrock", "vertex"])
@pytest.mark.sample("bedrock")
def test_a_revoked_token_is_renewed_while_the_call_waits(ralph, cloud, api):
    def script(prompt, number):
        made.issuer.revoke()
        return [Bash("true"), DONE]

    made = cloud(api, script)
    done = ralph("run", TASK, "--json")
    assert (done.json["outcome"], done.json["iterations"]) == ("completed", 1), done.stderr
    assert [call.accepted for call in made.calls] == [True, False, True]


def test_an_issuer_that_is_down_is_waited_for(ralph, cloud):
    def script(prompt, number):
        made.issuer.revoke()
        made.issuer.status = 503
        return [Bash("true"), DONE]

    made = cloud("bedrock", script)
    started = ralph.start("run", TASK, "--json")
    assert "no login for Amazon Bedrock" in ralph.until(ev.Waiting)[0].reason
    made.issuer.status = 200
    assert (started.wait().json["outcome"], len(made.model.prompts)) == ("completed", 1)


def test_a_login_that_has_ended_stops_the_run_and_only_that_cloud_resumes_it(ralph, cloud):
    def script(prompt, number):
        if number > 1:
            return [DONE]
        made.issuer.revoke()
        made.issuer.status = 400
        return [Bash("touch work"), DONE]

    made = cloud("bedrock", script)
    done = ralph("run", TASK)
    assert (done.code, "aws sso login" in done.stdout + done.stderr) == (1, True), done

    made.issuer.status = 200
    elsewhere = {
        "CLAUDE_CODE_USE_BEDROCK": "",
        "ANTHROPIC_API_KEY": "k",
        "ANTHROPIC_BASE_URL": made.model.url,
    }
    refused = ralph("resume", env=elsewhere)
    assert (refused.code, "The run calls Amazon Bedrock" in refused.stderr) == (2, True)
    moved = ralph("resume", env={"AWS_REGION": "us-east-1"})
    assert (moved.code, f"The run called Amazon Bedrock, {REGION}" in moved.stderr) == (2, True)
    assert ralph("resume", "--detach").code == 0
    assert ralph.until(ev.Ended, 2)[-1].outcome == "completed"


def test_a_profile_from_claude_codes_settings_file_with_an_arn_and_a_subagent(ralph, cloud):
    arn = f"arn:aws:bedrock:{REGION}:123456789012:application-inference-profile/night"
    made = cloud("bedrock", [Delegate("Help.", [Say("Helped.")], model="haiku"), DONE])
    settings = {
        "env": {**ralph.env, "ANTHROPIC_MODEL": "claude-opus-5-5"},
        "modelOverrides": {"claude-opus-5-5": arn},
    }
    Path(os.environ["CLAUDE_CONFIG_DIR"], "settings.json").write_text(json.dumps(settings))
    ralph.env = {}
    done = ralph("run", TASK, "--json")

    assert (done.json["outcome"], done.json["warnings"]) == ("completed", []), done.stderr
    first, helper, _ = (request.model for request in made.model.requests)
    assert (first, helper.startswith("eu.anthropic.claude-haiku")) == (arn, True)
    assert costs(ralph)[0] == pytest.approx(CALL_COST * 1.1)


@each_cloud
@pytest.mark.sample("mantle")
def test_doctor_makes_one_call_and_names_a_failure(ralph, cloud, api):
    made = cloud(api, [Say("OK")], [Fail(403, "Not for you.")])
    check = ralph("doctor", "--live", "--json").json["checks"][-1]
    assert (check["status"], len(made.calls)) == ("ok", 1), check
    assert check["facts"]["cost_usd"] == pytest.approx(CALL_COST * MODELS[api][1])
    done = ralph("doctor", "--live")
    assert (done.code, "Not for you." in done.stdout, "ANTHROPIC_API_KEY" in done.stdout) == (1, True, False)
