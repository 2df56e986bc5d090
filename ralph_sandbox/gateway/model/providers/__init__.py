"""The model APIs that the gateway speaks, one package each."""

from ...protocol import Configure
from ..provider import Provider
from .anthropic.provider import AnthropicProvider


def choose_provider(configure: Configure) -> Provider:
    return AnthropicProvider(configure)
