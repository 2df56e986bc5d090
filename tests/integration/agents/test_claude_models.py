"""The model that a run's header names is the one that the pinned CLI asks for."""

from ralph_sandbox.agents.claude_models import ALIASES, FAMILIES, model_id
from ralph_sandbox.agents.protocol import OwnClaude
from ralph_sandbox.demo.script import Say

MAPPED = {"ANTHROPIC_DEFAULT_OPUS_MODEL": "acme/large"}


def test_each_alias_and_variable_leads_to_the_model_that_we_name(play):
    cases = [(name, {}) for name in (None, *FAMILIES, *ALIASES)]
    cases += [("opus[1m]", MAPPED), (None, {**MAPPED, "ANTHROPIC_DEFAULT_MODEL": "acme/small"})]
    for name, variables in cases:
        played = play(Say("Done."), model=name, own_claude=OwnClaude(variables=variables))
        assert played.requests[0].body["model"] == model_id(name, variables), (name, variables)


def test_a_subscription_has_a_default_of_its_own(new_stage):
    with new_stage(credential_kind="oauth") as play:
        assert play(Say("Done.")).requests[0].body["model"] == model_id(None, {}, subscription=True)
