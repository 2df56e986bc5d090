"""Programs that a set-up or an agent might install under the name of one in the image."""

from ralph_sandbox.sandbox.environment import INSTALL_PATH


def impostors(*names):
    """A shell command that installs them. Each prints "the project's NAME"."""
    folder = INSTALL_PATH[0]
    script = """'#!/bin/sh\\necho "the project'"'"'s ${0##*/}"\\n'"""
    install = f"printf {script} > {folder}/$name && /bin/chmod +x {folder}/$name"
    return f"/bin/mkdir -p {folder} && for name in {' '.join(names)}; do {install}; done"
