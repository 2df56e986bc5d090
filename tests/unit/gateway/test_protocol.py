from ralph_sandbox.gateway.protocol import ModelFailure, decode


def test_an_older_images_name_for_a_model_failure_is_understood():
    line = b'{"type": "Trouble", "kind": "rate_limit", "message": "Slow.", "status": 429, "retry_after": 2}\n'
    assert decode(line) == ModelFailure("rate_limit", "Slow.", 429, 2)
