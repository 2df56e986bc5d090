"""Finds an agent by name."""

import os
from collections.abc import Mapping

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.agents.custom import CommandAgent, CustomAgent
from ralph_sandbox.agents.opencode import OpenCode
from ralph_sandbox.agents.protocol import Agent
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest

BUILT_IN: Mapping[str, Agent] = {"claude": Claude(), "opencode": OpenCode()}


def find_agent(
    name: str, custom: Mapping[str, CustomAgent], environ: Mapping[str, str] = os.environ
) -> Agent:
    """A custom agent's variables go into its own job alone, so a check's sandbox never holds its key."""
    if name in BUILT_IN:
        if name in custom:
            raise UsageError(f"[agents.{name}] has the name of a built-in agent.", "Give yours another name.")
        return BUILT_IN[name]
    if name in custom:
        own = custom[name]
        passed = {variable: environ[variable] for variable in own.env if variable in environ}
        return CommandAgent(own.name, own.install, own.brokered, own.command, passed)
    known = [*BUILT_IN, *custom]
    guess = f"Did you mean {close}? " if (close := closest(name.lower(), known)) else ""
    raise UsageError(
        f"There is no agent called {name!r}.",
        f"{guess}Choose from {', '.join(known)}, or define it under [agents] in your own config file.",
    )
