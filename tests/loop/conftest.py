import pytest

from tests.support.fake_run import FakeRun


@pytest.fixture
def fake_run(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    return lambda *turns, task="Work.", files=None, **settings: FakeRun(
        tmp_path, turns, task, files or {}, settings
    )
