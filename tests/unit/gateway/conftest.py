import pytest

from ralph_sandbox.gateway.model import holding
from tests.support.gateway_harness import PUBLIC, GatewayHarness


@pytest.fixture
def no_holding(monkeypatch):
    """Every failure goes to the client, as it does once the gateway has held the call for long enough."""
    monkeypatch.setattr(holding, "MAX_HOLD", 0)


@pytest.fixture
def gateway():
    with GatewayHarness() as gateway:
        gateway.network.names = {"good.test": [PUBLIC], "other.test": [PUBLIC]}
        yield gateway
    assert gateway.crashes == []
