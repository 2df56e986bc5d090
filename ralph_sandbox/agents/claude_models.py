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
    return name.removesuffix("[1m]").lower() in (*FAMILIES, *ALIASES)


def model_id(name: str | None, variables: Mapping[str, str], subscription: bool = False) -> str:
    """The id that requests carry when the CLI is given `name` and `variables`. None means its default."""
    if name in (None, "default"):
        name = variables.get("ANTHROPIC_DEFAULT_MODEL")
    name = (name or ("sonnet" if subscription else "opus")).removesuffix("[1m]")
    family = ALIASES.get(name.lower(), name.lower())
    if family not in FAMILIES:
        return name
    return variables.get(f"ANTHROPIC_DEFAULT_{family.upper()}_MODEL", FAMILIES[family]).removesuffix("[1m]")
