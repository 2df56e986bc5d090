import pytest

from ralph_sandbox.config.machine import Machine
from ralph_sandbox.config.policy import Key, Policy, PolicyEntry
from ralph_sandbox.core import events as ev
from ralph_sandbox.core.env_secrets import spellings
from ralph_sandbox.gateway.protocol import Decision, Unauthorized
from ralph_sandbox.run.network_notes import NetworkNotes
from tests.support.story import Story

FLAG = PolicyEntry(Key.READ_ONLY, "true", "--read-only")
MACHINES = PolicyEntry(Key.READ_ONLY, "true", "the machine's file")
LOGIN = PolicyEntry(Key.LOGIN, "a.test", "your config")
REGISTRY = PolicyEntry(Key.ALLOW, "a.test", ".npmrc:1", learnt=True)


def refusal(detail):
    return Decision("a.test", 443, False, "read_only", detail)


@pytest.mark.parametrize(
    ("entries", "ending"),
    [
        ((FLAG,), "run with: --no-read-only"),
        ((FLAG, LOGIN), "your config makes it read-only."),
        ((FLAG, MACHINES), "the machine's file makes it read-only."),
    ],
)
def test_the_flag_is_suggested_only_where_it_would_help(entries, ending):
    notes = NetworkNotes(Policy(entries), Machine((MACHINES,)))
    assert notes.decided(refusal("PUT /x")).fix.endswith(ending)


def test_a_secret_in_a_refused_path_is_not_recorded():
    notes = NetworkNotes(secrets=spellings({"DB_TOKEN": "canary-0123456789"}))
    assert notes.decided(refusal("PUT /canary-0123456789")).detail == "PUT /[$DB_TOKEN]"


def test_a_post_that_only_reads_is_named_for_what_it_is():
    assert "an audit" in NetworkNotes().decided(refusal("POST /npm/-/npm/v1/security/advisories/bulk")).fix


@pytest.mark.parametrize(
    ("entries", "words"),
    [((REGISTRY,), ["--registry-logins"]), ((REGISTRY, LOGIN), ["still valid"]), ((), [])],
)
def test_a_401_is_worth_a_warning_from_a_registry_or_to_a_login(entries, words):
    warnings = NetworkNotes(Policy(entries)).unauthorized(Unauthorized("a.test", 443))
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


def test_the_agent_is_not_told_that_a_read_only_host_is_closed():
    story = Story().tell(ev.IterationStarted(1, None), NetworkNotes().decided(refusal("PUT /x")))
    story.tell(ev.IterationEnded("finished"), ev.Checkpointed("commit", "ralph/run", "tree"))
    assert "refused a write to a.test" in story.feedback
