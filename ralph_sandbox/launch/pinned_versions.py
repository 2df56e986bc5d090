"""Tells the user when a repository pins a toolchain version that the sandbox image lacks."""

import re
from collections.abc import Mapping
from pathlib import Path

from ralph_sandbox.config.locations import REPO_FILE
from ralph_sandbox.config.registries.memory import recall, remember
from ralph_sandbox.core.text import one_line
from ralph_sandbox.engines.protocol import ContainerSpec, Engine
from ralph_sandbox.engines.query import query
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.pins import Pin, read_pins
from ralph_sandbox.starter.tools import as_toml, choose
from ralph_sandbox.starter.versions import NUMBER, padded

_VERSION_COMMANDS = {
    "node": "node --version",
    "python": "python3 --version",
    "go": "go version",
    "rust": "rustc --version",
    "java": "java -version",
    "ruby": "ruby --version",
    "php": "php --version",
}
# Prints a line for each installed tool: its name, then its version output.
_SCRIPT = "cd /; " + "; ".join(
    f'if said=$({command} 2>&1); then echo {tool} $(echo "$said" | grep -v "^Picked up" | head -n 1); fi'
    for tool, command in _VERSION_COMMANDS.items()
)


def unmet_pins(
    engine: Engine, run_id: str, image_id: str, root: Path, folder: Path, tools: Mapping[str, str]
) -> list[str]:
    """At most one line, about the pins that the image does not meet. A tool that `tools` sets is left out."""
    pins = [pin for pin in read_pins(Folder(root, root / folder)).found if pin.tool not in tools]
    installed = _installed(engine, run_id, image_id) if pins else None
    if installed is None:
        return []
    unmet: dict[str, Pin] = {}
    for tool in dict.fromkeys(pin.tool for pin in pins):
        own = [pin for pin in pins if pin.tool == tool]
        # If the first pin names an exact version, it overrides the others.
        for pin in own[:1] if own[0].wanted.version else own:
            if tool not in installed or not pin.wanted.accepts(installed[tool]):
                unmet.setdefault(tool, pin)
    if not unmet:
        return []
    findings = "; ".join(
        f"{one_line(pin.file)} asks for {tool} {pin.text}, but the image has {installed.get(tool, 'none')}"
        for tool, pin in unmet.items()
    )
    setting = as_toml({**tools, **{tool: choose(tool, pins) for tool in unmet}})
    return [f"{findings}. Set `{setting}` under [image] in {REPO_FILE}."]


def _installed(engine: Engine, run_id: str, image_id: str) -> dict[str, str] | None:
    """Each tool's version in the image. None if the image did not answer."""
    question = f"{image_id} {_SCRIPT}"
    lines = recall(question, stale=True)  # an image with this id never changes
    if lines is None:
        spec = ContainerSpec(run_id, "query", image_id, ("/bin/sh", "-c", _SCRIPT), env={"HOME": "/tmp"})
        answer = query(engine, spec)
        if answer.code != 0:
            return None
        lines = answer.stdout.splitlines()
        remember(question, lines)
    # Java 8 calls itself 1.8.
    found = (re.match(rf"(\w+) \D*(?:(?<=version \")1\.)?({NUMBER})", line) for line in lines)
    return {match[1]: padded(match[2]) for match in found if match}
