"""The run's CA, as OpenSSL judges it."""

import ssl
from contextlib import nullcontext, suppress

import pytest

from ralph_sandbox.sandbox.authority import Authority


def shake_hands(authority, host, folder):
    (folder / "host.pem").write_text(authority.issue(host))
    serving, asking = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.create_default_context(cadata=authority.pem),
    )
    serving.load_cert_chain(folder / "host.pem")
    asking.verify_flags |= ssl.VERIFY_X509_STRICT
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = asking.wrap_bio(down, up, server_hostname=host), serving.wrap_bio(up, down, True)
    for side in (client, server):
        with suppress(ssl.SSLWantReadError):
            side.do_handshake()
    client.do_handshake()


@pytest.mark.parametrize(
    ("names", "host", "accepted"),
    [
        (["a.test"], "a.test", True),
        (["a.test"], f"{'x' * 60}.cdn.a.test", True),
        (["a.test"], "nota.test", False),
        (["a.test"], "192.0.2.1", False),
        (["192.0.2.1"], "192.0.2.1", True),
        (["192.0.2.1"], "2001:db8::1", False),
        (["192.0.2.1"], "a.test", False),
        (None, "any.test", True),
    ],
)
def test_it_is_good_for_its_own_names_only(tmp_path, names, host, accepted):
    with (
        nullcontext() if accepted else pytest.raises(ssl.SSLCertVerificationError, match="subtree violation")
    ):
        shake_hands(Authority(names), host, tmp_path)
