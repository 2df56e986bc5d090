"""The model APIs that the gateway speaks."""

from collections.abc import Callable

from ...protocol import Api, Configure, Service
from ..provider import Provider
from .anthropic.provider import AnthropicProvider
from .clouds.aws import BedrockProvider, MantleProvider
from .clouds.foundry import FoundryProvider
from .clouds.vertex import VertexProvider
from .openai.provider import OpenAIProvider

PROVIDERS: dict[Api, Callable[[Service, Configure], Provider]] = {
    "anthropic": AnthropicProvider,
    "foundry": FoundryProvider,
    "mantle": MantleProvider,
    "bedrock": BedrockProvider,
    "vertex": VertexProvider,
    "openai": OpenAIProvider,
}


def choose_provider(service: Service, policy: Configure) -> Provider:
    return PROVIDERS[service.api](service, policy)
