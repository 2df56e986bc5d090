"""The names of the clouds' variables. The Makefile reads them too, so this imports no third-party package.

A run needs one of `SWITCHES`. find.py reads the region, the project and any plain key.
"""

from collections.abc import Mapping

from ralph_sandbox.gateway.protocol import Api

SWITCHES: Mapping[str, Api] = {
    "CLAUDE_CODE_USE_FOUNDRY": "foundry",
    "CLAUDE_CODE_USE_MANTLE": "mantle",
    "CLAUDE_CODE_USE_BEDROCK": "bedrock",
    "CLAUDE_CODE_USE_VERTEX": "vertex",
}
# For a private endpoint, or a company's own gateway in front of the cloud.
URL_VARIABLES: Mapping[Api, str] = {
    "foundry": "ANTHROPIC_FOUNDRY_BASE_URL",
    "mantle": "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
    "bedrock": "ANTHROPIC_BEDROCK_BASE_URL",
    "vertex": "ANTHROPIC_VERTEX_BASE_URL",
}
# Patterns for what Claude Code or the cloud's own library reads to find the service and its login.
CLOUD_VARIABLES: Mapping[Api, tuple[str, ...]] = {
    "foundry": ("ANTHROPIC_FOUNDRY_*", "AZURE_*", "REQUESTS_CA_BUNDLE"),
    "mantle": (URL_VARIABLES["mantle"], "AWS_*"),
    "bedrock": (URL_VARIABLES["bedrock"], "AWS_*"),
    "vertex": (
        "ANTHROPIC_VERTEX_*",
        "CLOUD_ML_REGION",
        "GOOGLE_*",
        "GCLOUD_PROJECT",
        "CLOUDSDK_*",
        "REQUESTS_CA_BUNDLE",
    ),
}
ABOUT_CLOUDS = (
    *SWITCHES,
    "CLAUDE_CODE_SKIP_*_AUTH",
    *(name for each in CLOUD_VARIABLES.values() for name in each),
)
# These name a file or folder that holds a login, or a command that fetches one.
LOGIN_FILES = (
    "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR",
    "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE", "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
)  # fmt: skip


def switch_of(api: Api) -> str:
    return f"CLAUDE_CODE_USE_{api.upper()}"


def skip_login_of(api: Api) -> str:
    """The variable that says that a company's own gateway, in front of the cloud, does the logging in."""
    return f"CLAUDE_CODE_SKIP_{api.upper()}_AUTH"


def is_on(value: str) -> bool:
    return value.strip().lower() in ("1", "true", "yes", "on")
