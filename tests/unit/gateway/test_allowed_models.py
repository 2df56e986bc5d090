import json

import pytest

from ralph_sandbox.gateway.model.allowed_models import is_allowed
from tests.support.gateway_harness import message, reply


@pytest.mark.parametrize(
    "model", ["m", "M-20250101", "other", "mx", "mx:nitro", "m:online", "m@preset/a", "m m"]
)
def test_asking_about_a_model_agrees_with_calling_it(gateway, model):
    gateway.serve_http(8000, reply(message()))
    gateway.start(models=["m*"], denied_models=["mx"])
    served = gateway.call(json.dumps({"model": model}).encode()).status == 200
    assert is_allowed(model, ["m*"], ["mx"]) == served == (model in ("m", "M-20250101"))
