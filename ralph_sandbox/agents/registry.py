"""Finds an agent by name."""

from collections.abc import Mapping

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.agents.codex import Codex
from ralph_sandbox.agents.opencode import OpenCode
from ralph_sandbox.agents.protocol import Agent
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest

BUILT_IN: Mapping[str, Agent] = {"claude": Claude(), "codex": Codex(), "opencode": OpenCode()}


def find_agent(name: str, custom: Mapping[str, Agent]) -> Agent:
    # Users defined a `codex` of their own before it was built in, and theirs goes on working.
    if name in BUILT_IN and not (name == "codex" and name in custom):
        if name in custom:
            raise UsageError(f"[agents.{name}] has the name of a built-in agent.", "Give yours another name.")
        return BUILT_IN[name]
    if name in custom:
        return custom[name]
    known = list({**BUILT_IN, **custom})
    guess = f"Did you mean {close}? " if (close := closest(name.lower(), known)) else ""
    raise UsageError(
        f"There is no agent called {name!r}.",
        f"{guess}Choose from {', '.join(known)}, or define it under [agents] in your own config file.",
    )
