"""The names of the clouds' variables. The Makefile reads them too, so this imports no third-party package."""

from collections.abc import Mapping

from ralph_sandbox.gateway.protocol import Api

SWITCHES: Mapping[str, Api] = {
    "CLAUDE_CODE_USE_FOUNDRY": "foundry",
    "CLAUDE_CODE_USE_MANTLE": "mantle",
    "CLAUDE_CODE_USE_BEDROCK": "bedrock",
    "CLAUDE_CODE_USE_VERTEX": "vertex",
}
URL_VARIABLES: Mapping[Api, str] = {
    "foundry": "ANTHROPIC_FOUNDRY_BASE_URL",
    "mantle": "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
}
# Patterns for what Claude Code or the cloud's own library reads to find the service and its login.
CLOUD_VARIABLES: Mapping[Api, tuple[str, ...]] = {
    "foundry": ("ANTHROPIC_FOUNDRY_*", "AZURE_*"),
    "mantle": (URL_VARIABLES["mantle"], "AWS_*"),
    "bedrock": (URL_VARIABLES["bedrock"], "AWS_*"),
    "vertex": ("ANTHROPIC_VERTEX_*", "CLOUD_ML_REGION", "GOOGLE_*", "GCLOUD_PROJECT", "CLOUDSDK_*"),
}


def switch_of(api: Api) -> str:
    return f"CLAUDE_CODE_USE_{api.upper()}"


def skip_login_of(api: Api) -> str:
    """The variable that says that a company's own gateway, in front of the cloud, does the logging in."""
    return f"CLAUDE_CODE_SKIP_{api.upper()}_AUTH"


def is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")
