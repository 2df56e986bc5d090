import pytest

from ralph_sandbox.launch.build_spec import interview_spec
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
