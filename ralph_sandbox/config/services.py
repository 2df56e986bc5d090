"""A model service: the API that it speaks, its address, and the credential for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ralph_sandbox.config.credentials import BASE_URL, DEFAULT_UPSTREAM, Credential, read_key, upstream
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.protocol import Api

NO_CREDENTIAL = Credential("api_key", "", "")
OPENAI_KEY, OPENAI_URL = "OPENAI_API_KEY", "OPENAI_BASE_URL"
SERVICE_NAMES: Mapping[Api, str] = {
    "anthropic": "Anthropic's API",
    "foundry": "Microsoft Foundry",
    "mantle": "Amazon Bedrock Mantle",
    "bedrock": "Amazon Bedrock",
    "vertex": "Google Vertex AI",
    "openai": "OpenAI's API",
}


@dataclass(frozen=True)
class ModelService:
    upstream: str = DEFAULT_UPSTREAM
    credential: Credential = NO_CREDENTIAL
    api: Api = "anthropic"
    url_variable: str = BASE_URL  # what the user sets to change `upstream`
    region: str = ""
    project: str = ""
    named_models: Mapping[str, str] = field(default_factory=dict)  # as in the gateway's `Service`
    # Returns a new credential, for a service whose own ones expire. It raises LoginError.
    renew: Callable[[], Credential] | None = field(default=None, repr=False)
    login_files: Mapping[str, str] = field(default_factory=dict)  # the variables that name one, and its path

    @property
    def description(self) -> str:
        """Where the calls go. A resumed run must find the same."""
        place = (SERVICE_NAMES[self.api], self.project, self.region)
        return f"{', '.join(filter(None, place))}, at {urlsplit(self.upstream).hostname}"

    @property
    def host(self) -> str:
        return urlsplit(self.upstream).netloc


def find_openai(env: Mapping[str, str]) -> ModelService:
    if not (key := read_key(env, OPENAI_KEY)):
        raise UsageError(
            f"No credential for Codex: {OPENAI_KEY} is not set.",
            "Export an API key. A ChatGPT login cannot be used, since it would have to enter the sandbox.",
        )
    url = upstream(env, OPENAI_URL, "https://api.openai.com/v1")
    return ModelService(url, Credential("auth_token", key, OPENAI_KEY), "openai", OPENAI_URL)
