"""The code of earlier releases. It comes from git's history, so a shallow clone lacks it."""

import subprocess
import sys
from pathlib import Path

RELEASES = ["66c3897"]  # oldest first
_ROOT = Path(__file__).parents[2]


def unpack_release(commit: str, folder: Path) -> dict[str, str]:
    """Returns the variables that make `python -P -m ralph_sandbox` that release's command."""
    archive = subprocess.check_output(["git", "archive", commit], cwd=_ROOT)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    env = {"PYTHONPATH": str(folder)}
    asked = [sys.executable, "-P", "-c", "import ralph_sandbox; print(ralph_sandbox.__file__)"]
    assert subprocess.check_output(asked, env=env, text=True).startswith(str(folder))
    return env
