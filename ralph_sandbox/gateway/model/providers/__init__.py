"""The model APIs that the gateway speaks.

A provider holds all that depends on one API's paths, headers and bodies. The broker supplies the rest: the
placeholder check, caps, pacing, holding, prices and estimates. To add one:

1. Implement `Provider` in a package here. tests/unit/gateway/test_provider.py has a whole small example.
2. Add its name to `Api` in protocol.py, and its class to `PROVIDERS`.
3. In the controller, make its `ModelService` (config/services.py) and give its prices (config/prices.py).
   The gateway gets them in the commands `Service` and `Secret`, and closes that host to the proxy.
4. Add its format to selftest/model_calls.py.
"""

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
