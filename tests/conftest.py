"""No test sees the credentials, settings, Claude Code folder or stored runs of whoever runs it."""

import gc
import os
import tempfile
from pathlib import Path

import pytest

from ralph_sandbox.user_claude.settings.names import IN_SHELL, among

gc.set_threshold(10_000)  # fewer searches for cycles, since most objects come from imports

_KEPT = ("RALPH_BASE_IMAGE",)
_OF_OTHER_SERVICES = (
    "OPENAI_*", "CODEX_*", "AWS_*", "BOTO_*", "GOOGLE_*", "GCLOUD_*", "GCE_*", "CLOUDSDK_*", "CLOUD_ML_*",
    "VERTEX_*", "AZURE_*", "IDENTITY_*", "MSI_*", "IMDS_*",
)  # fmt: skip

for _name in list(os.environ):
    if (
        among(_name, (*IN_SHELL, "CLAUDECODE", "RALPH_*", "GH_*", "GITHUB_*", *_OF_OTHER_SERVICES))
        and _name not in _KEPT
    ):
        del os.environ[_name]
os.environ.setdefault("RALPH_BASE_IMAGE", "bootstrap")
if "TEST_CLUSTER" not in os.environ:  # which `make test-cluster` sets, with a kubeconfig of its own
    os.environ["KUBECONFIG"] = f"{os.devnull}/none"
os.environ["TESTCONTAINERS_RYUK_DISABLED"] = "true"
# For fixtures that outlive one test. Nothing can exist under this path.
os.environ["CLAUDE_CONFIG_DIR"] = f"{os.devnull}/claude"
# A cloud's library must find no login of this machine's, and must not ask a metadata service for one.
for _name in (
    "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS",
    "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR",
):  # fmt: skip
    os.environ[_name] = f"{os.devnull}/none"
os.environ["AWS_EC2_METADATA_DISABLED"] = os.environ["NO_GCE_CHECK"] = "true"
os.environ["AZURE_TOKEN_CREDENTIALS"] = "EnvironmentCredential"


@pytest.fixture(autouse=True)
def private_directories(tmp_path_factory, monkeypatch):
    # Not `mktemp`, which lists all earlier folders to number the next one.
    (homes := tmp_path_factory.getbasetemp() / "users").mkdir(exist_ok=True)
    home = Path(tempfile.mkdtemp(dir=homes))
    for kind in ("CONFIG", "STATE", "DATA"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("RALPH_STATE_DIR", str(home / "store"))
    (home / "claude").mkdir()
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home / "claude"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Marks as `thorough` the cases that a test's `sample` mark does not name by the start of their id."""
    named, found = set(), set()
    for item in items:
        if sample := item.get_closest_marker("sample"):
            named |= {(item.originalname, start) for start in sample.args}
            found |= {
                (item.originalname, start) for start in sample.args if item.callspec.id.startswith(start)
            }
            if not item.callspec.id.startswith(sample.args):
                item.add_marker("thorough")
    if named - found and not any("[" in argument for argument in config.args):
        raise pytest.UsageError(
            f"These samples name no case, so `make test` would lose them: {named - found}"
        )


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk every test and module again
