"""Which model the pinned Claude Code asks for. tests/integration/agents checks this against the CLI."""

from collections.abc import Mapping

FAMILIES = {
    "opus": "claude-opus-5-6",
    "sonnet": "claude-sonnet-5-6",
    "haiku": "claude-haiku-5-5",
    "fable": "claude-fable-5-2",
}
ALIASES = {"best": "opus", "opusplan": "sonnet"}  # an unattended run is never in plan mode


def is_alias(name: str) -> bool:
    """Whether `name` is one of the CLI's own words, such as "sonnet", which suit any service."""
    return without_context_size(name).lower() in (*FAMILIES, *ALIASES)


def model_id(name: str | None, variables: Mapping[str, str], subscription: bool = False) -> str:
    """The id that requests carry when the CLI is given `name` and `variables`. None means its default."""
    if name in (None, "default"):
        name = variables.get("ANTHROPIC_DEFAULT_MODEL")
    name = without_context_size(name or ("sonnet" if subscription else "opus"))
    family = ALIASES.get(name.lower(), name.lower())
    if family not in FAMILIES:
        return name
    return without_context_size(variables.get(f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL", FAMILIES[family]))


def without_context_size(name: str) -> str:
    """The name without the suffix that asks for a context of a million tokens."""
    return name.removesuffix("[1m]").removesuffix("[1M]")
