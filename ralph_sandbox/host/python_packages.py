"""Finds an optional Python package, and says how to install it."""

import shlex
import sys
from importlib.util import find_spec


def is_installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:  # its parent package
        return False


def pip_command(package: str) -> str:
    """The command that installs a package into this program's environment. One made by uv has no pip."""
    python, package = shlex.quote(sys.executable), shlex.quote(package)
    if is_installed("pip"):
        return f"{python} -m pip install {package}"
    return f"uv pip install --python {python} {package}"
