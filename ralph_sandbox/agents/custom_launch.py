"""Runs in the sandbox: executes the shell command of an agent that the user defined.

PATH begins with folders that a set-up or an agent can write. So each program that the command names is linked
from the image into a folder that goes before them. All other programs stay the project's. So do libraries:
a Python agent should be started with `python3 -I`, or be installed in a virtualenv.

The one argument is the command, as JSON. It needs only Python 3.10's standard library.
"""

import json
import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path


def main() -> None:
    command, project_path = json.loads(sys.argv[1]), os.environ["PATH"]
    # An older image has no such variable, and its own folders come first on PATH.
    image_path = os.environ.get("RALPH_IMAGE_PATH", project_path)
    pinned = Path(os.environ["HOME"], ".agent-programs")
    pinned.mkdir()
    words = set(re.findall(r"[^\s\"'`;&|()<>=]+", command))
    programs = {word: found for word in words if (found := shutil.which(word, path=image_path))}
    for word, program in programs.items():
        if "/" not in word:
            (pinned / word).symlink_to(program)
    for name in set(map(interpreter, programs.values())) - words:
        if name and (found := shutil.which(name, path=image_path)):
            # The agent runs on the image's Node, say, and the commands that it starts get the project's.
            start = f'#!/bin/sh\nPATH={shlex.quote(project_path)} exec {shlex.quote(found)} "$@"\n'
            (pinned / name).write_text(start)
            (pinned / name).chmod(0o755)
    os.environ["PATH"] = f"{pinned}:{project_path}"
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)  # Python ignores them, which the agent would inherit
    os.execv("/bin/sh", ["/bin/sh", "-c", command])


def interpreter(program: str) -> str:
    """The name that a script's `#!/usr/bin/env` line looks up on PATH, if it has one."""
    with suppress(OSError), Path(program).open("rb") as file:
        if found := re.match(rb"#!\s*\S*/env\s+(?:-\S+\s+|\S+=\S*\s+)*([\w.+-]+)", file.readline(256)):
            return found[1].decode()
    return ""


if __name__ == "__main__":
    main()
