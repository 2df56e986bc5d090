"""Each cloud's real library, against a scripted token issuer."""

import pickle

import pytest

from ralph_sandbox.config.clouds import login
from ralph_sandbox.core.errors import LoginError
from tests.support.clouds import CLOUDS, REGION, Issuer


@pytest.mark.parametrize("api", sorted({*CLOUDS} - {"mantle"}))
def test_each_library_tells_a_refused_login_from_an_issuer_that_is_down(tmp_path, api):
    with Issuer(tmp_path) as issuer:
        renew = pickle.loads(
            pickle.dumps(login.CloudLogin(api, issuer.variables(api)))
        )  # as for a detached run
        credential, region = renew.first()
        (token,) = issuer.tokens
        assert token.value in (credential.value, credential.session_token)
        assert (credential.expires, region) == (
            pytest.approx(token.expires, abs=60),
            REGION * (api == "bedrock"),
        )
        issuer.status = 400
        with pytest.raises(LoginError, match="invalid_grant") as refused:
            renew()
    with pytest.raises(LoginError) as down:
        renew()
    assert (refused.value.lasting, down.value.lasting) == (True, False)
