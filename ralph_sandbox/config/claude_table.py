"""The `[claude]` table of the user's config file."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from ralph_sandbox.config.values import COMMA_SEPARATED, Names, Table
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest
from ralph_sandbox.workspace.rules import Globs

KINDS = ("instructions", "skills", "agents", "commands", "plugins")


def _word_for_switch(value: object) -> object:
    return ("all" if value else "none") if isinstance(value, bool) else value


def _kinds(words: tuple[str, ...]) -> tuple[str, ...]:
    known = ("all", "none", *KINDS)
    for word in words:
        if word not in known:
            guess = closest(word.lower(), known, 0.65)
            advice = f"did you mean {guess}" if guess else f"choose from {', '.join(known)}"
            raise ValueError(f"{word!r} is nothing that can be loaded; {advice}")
    if "none" in words and len(words) > 1:
        raise ValueError("'none' must stand alone")
    return tuple(kind for kind in KINDS if kind in words or "all" in words)


def _globs(globs: tuple[str, ...]) -> tuple[str, ...]:
    for glob in globs:
        try:
            Globs([glob])
        except UsageError:
            raise ValueError(f"{glob!r} is not a glob in your Claude folder, such as skills/video") from None
    return globs


Kinds = Annotated[tuple[str, ...], COMMA_SEPARATED, BeforeValidator(_word_for_switch), AfterValidator(_kinds)]


class OwnClaudeSettings(Table):
    """None means that the user has not chosen yet, so a run lists what could be loaded."""

    load: Kinds | None = None
    mcp_servers: Names | None = None
    skip: Annotated[Names, AfterValidator(_globs)] = ()  # globs, such as skills/video or plugins/*-lsp
    ignore: Names = ()  # globs of Claude Code's variables and settings, which are then neither used nor named
