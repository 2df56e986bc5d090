"""Makes .venv and installs the tests' system packages, each only when it is missing or out of date."""

import fcntl
import hashlib
import os
import sys
import tomllib
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.host.system import (
    announce,
    failure_of,
    install_commands,
    missing_packages,
    output_tail,
    run_as_root,
)

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = str(VENV / "bin" / "python")

Kind = Literal["runtime", "dev"]


def venv_has(kind: Kind) -> bool:
    return os.access(PYTHON, os.X_OK) and _stamp(kind).exists()


def ensure_venv(kind: Kind) -> None:
    if venv_has(kind):
        return
    with (ROOT / "pyproject.toml").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # one make at a time
        if venv_has(kind):
            return
        if not _venv_works():
            _create_venv()
        extra = "[dev]" if kind == "dev" else ""
        with announce(_progress, f"Installing ralph-sandbox{extra} into {VENV}"):
            _run("-m", "pip", "install", "--disable-pip-version-check", "--editable", f"{ROOT}{extra}")
            # pip compiles no editable package, and with PYTHONDONTWRITEBYTECODE nothing else would.
            _run("-m", "compileall", "-q", str(ROOT / "ralph_sandbox"))
        current = {_stamp("runtime"), _stamp(kind)}
        for stamp in set(VENV.glob("installed-*")) - {_stamp("dev")}:
            stamp.unlink()
        for stamp in current:
            stamp.touch()


def ensure_test_packages() -> None:
    lines = (ROOT / "tests" / "apt-packages.txt").read_text().splitlines()
    if missing := missing_packages([name for line in lines for name in line.partition("#")[0].split()]):
        run_as_root(f"The tests need {', '.join(missing)}.", install_commands(missing), _progress, _ask)


def _stamp(kind: Kind) -> Path:
    """The file that marks .venv as current. Its name depends on the dependencies and on `ROOT`."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project.pop("optional-dependencies")
    digest = hashlib.sha256(repr((ROOT, project, extras if kind == "dev" else None)).encode())
    return VENV / f"installed-{kind}-{digest.hexdigest()[:16]}"


def _venv_works() -> bool:
    """False for a .venv that is half made, whose Python is gone, or that was made in another folder."""
    try:
        made_here = str(VENV) in (VENV / "pyvenv.cfg").read_text()
    except OSError:
        return False
    return made_here and failure_of([PYTHON, "-m", "pip", "--version"]) is None


def _create_venv() -> None:
    if find_spec("ensurepip") is None:  # Debian and Ubuntu package it separately
        package = f"python{sys.version_info.major}.{sys.version_info.minor}-venv"
        run_as_root(f"Making .venv needs {package}.", install_commands([package]), _progress, _ask)
    _run("-m", "venv", "--clear", str(VENV), python=sys.executable)


def _run(*args: str, python: str = PYTHON) -> None:
    if output := failure_of([python, *args]):
        raise InfrastructureError(
            f"Could not set up {VENV}:\n{output_tail(output.splitlines())}", "Fix that and run make again."
        )


def _progress(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _ask(question: str) -> bool | None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
