"""The scripts that ship beside this file, and run in the sandbox or in an image's build."""

import json
from importlib.resources import files

from ralph_sandbox.sandbox.job import isolated_python


def script(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def python_command(name: str, options: object) -> tuple[str, ...]:
    """Runs a script on the image's Python, isolated from the project's packages and Python variables.

    The script travels with the job, so it also works in the older image of a resumed run.
    """
    return (*isolated_python(script(name)), json.dumps(options))
