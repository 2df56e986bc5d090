"""No test sees the credentials, settings, Claude Code folder or stored runs of whoever runs it."""

import os

import pytest

from ralph_sandbox.user_claude.settings.names import IN_SHELL, among

_KEPT = ("RALPH_BASE_IMAGE",)

for _name in list(os.environ):
    if among(_name, (*IN_SHELL, "CLAUDECODE", "RALPH_*", "GH_*", "GITHUB_*")) and _name not in _KEPT:
        del os.environ[_name]
os.environ.setdefault("RALPH_BASE_IMAGE", "bootstrap")
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"
# For fixtures that outlive one test. Nothing can exist under this path.
os.environ["CLAUDE_CONFIG_DIR"] = f"{os.devnull}/claude"


@pytest.fixture(autouse=True)
def private_directories(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("user")
    for kind in ("CONFIG", "STATE", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("RALPH_STATE_DIR", str(home / "store"))
    (home / "claude").mkdir()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))
