import pytest

from ralph_sandbox.launch.build_spec import interview_spec, run_spec
from tests.support.repos import make_repo


@pytest.mark.parametrize(
    ("flags", "variable", "expected"),
    [({}, "", (20, 0)), ({}, "5", (5, 0)), ({"max_iterations": "7", "max_stalls": "4"}, "5", (7, 4))],
)
def test_an_interview_has_limits_of_its_own_unless_others_are_typed(
    tmp_path, monkeypatch, flags, variable, expected
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("RALPH_MAX_ITERATIONS", variable)
    limits = interview_spec(
        make_repo(tmp_path / "repo", {"a": ""}), "A pantry", flags, lambda question: None
    ).limits
    assert (limits.max_iterations, limits.max_stalls or 0) == expected


@pytest.fixture
def under_a_policy(tmp_path, monkeypatch):
    """The warnings about models of a run that may call only Sonnet and one of OpenAI's."""
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    policy, repo = tmp_path / "models.toml", make_repo(tmp_path / "repo", {"a": ""})
    policy.write_text('[model]\nallow = ["claude-sonnet-*", "gpt-5.5"]\ndeny = ["claude-sonnet-4*"]')

    def warnings(**flags):
        spec = run_spec(repo, "Work.", {"policy": [str(policy)], **flags})
        return [warning for warning in spec.warnings if "policy refuses" in warning]

    return warnings


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({}, "claude-opus-5-6, and the policy refuses calls to that model. It allows claude-sonnet-*, gpt"),
        ({"model": "claude-sonnet-4-6[1m]"}, "sonnet-4-6, and the policy refuses calls to that model. Ano"),
        ({"model": "sonnet", "review": True, "review_model": "opus"}, "`review_model` or --review-model."),
        ({"agent": "codex", "model": "gpt-5.5-pro"}, "started with gpt-5.5-pro"),
    ],
)
def test_a_model_that_the_policy_forbids_is_named_at_the_start(under_a_policy, flags, said):
    (warning,) = under_a_policy(**flags)
    assert said in warning


@pytest.mark.parametrize(
    "flags",
    [
        {"model": "sonnet[1M]"},
        {"model": "sonnet", "review": True, "review_agent": "codex", "review_model": "gpt-5.5"},
        {"agent": "opencode", "model": "anthropic/claude-sonnet-5-6"},
    ],
)
def test_an_allowed_model_gets_no_warning_however_it_is_spelled(under_a_policy, flags):
    assert under_a_policy(**flags) == []
