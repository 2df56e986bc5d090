"""The model APIs that the gateway speaks."""

from collections.abc import Callable

from ...protocol import Api, Configure, Service
from ..provider import Provider
from .anthropic.provider import AnthropicProvider
from .openai.provider import OpenAIProvider

PROVIDERS: dict[Api, Callable[[Service, Configure], Provider]] = {
    "anthropic": AnthropicProvider,
    "openai": OpenAIProvider,
}


def choose_provider(service: Service, policy: Configure) -> Provider:
    return PROVIDERS[service.api](service, policy)
