"""The certificate authority with which a run's gateway answers for inspected hosts.

Lock files pin URLs, so a mirror at another address could not add a login: the gateway must end TLS. The
controller signs, so that the gateway needs no library for certificates.

Only that run's sandboxes trust it, and its key never leaves this process's memory. Import this module only
when it is needed: `cryptography` is slow to load.
"""

import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from ralph_sandbox.gateway.names import as_address

_CLOCK_SKEW = timedelta(days=1)  # a remote engine has its own clock
_LIFETIME = timedelta(days=365)  # browsers refuse much more
_EVERY_ADDRESS = [x509.IPAddress(ip_network(network)) for network in ("0.0.0.0/0", "::/0")]
_KEY_USES = (
    "digital_signature", "content_commitment", "key_encipherment", "data_encipherment", "key_agreement",
    "key_cert_sign", "crl_sign", "encipher_only", "decipher_only",
)  # fmt: skip


class Authority:
    def __init__(self, hosts: Iterable[str] | None) -> None:
        """It is valid for `hosts` and the names below them. None is any name."""
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._host_key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"ralph-sandbox run {secrets.token_hex(4)}")
        builder = self._builder(self._name, self._key, "key_cert_sign", "crl_sign").add_extension(
            x509.BasicConstraints(ca=True, path_length=0), critical=True
        )
        if hosts is not None:
            builder = builder.add_extension(_constraints(sorted(set(hosts))), critical=True)
        self.pem = self._signed(builder)

    def issue(self, host: str) -> str:
        """Returns a key and a certificate for the host, as PEM."""
        address = as_address(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        builder = (
            self._builder(_name("ralph-sandbox gateway"), self._host_key, "digital_signature")
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
        )
        key = self._host_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        return key.decode() + self._signed(builder)

    def _builder(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *uses: str
    ) -> x509.CertificateBuilder:
        """Python 3.13 refuses a certificate that lacks its key's uses or either identifier."""
        now, issuer = datetime.now(UTC), self._key.public_key()
        return (
            x509.CertificateBuilder()
            .issuer_name(self._name)
            .subject_name(subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + _LIFETIME)
            .add_extension(x509.KeyUsage(**{use: use in uses for use in _KEY_USES}), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer), critical=False)
        )

    def _signed(self, builder: x509.CertificateBuilder) -> str:
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


def _name(text: str) -> x509.Name:
    # No common name: some clients hold that to the name constraints too.
    return x509.Name([x509.NameAttribute(NameOID.ORGANIZATION_NAME, text)])


def _constraints(hosts: list[str]) -> x509.NameConstraints:
    """A kind of name that is not listed would be unlimited, so both kinds always are."""
    names = [x509.DNSName(host) for host in hosts if not as_address(host)] or [x509.DNSName("invalid")]
    addresses = [x509.IPAddress(ip_network(host)) for host in hosts if as_address(host)]
    return x509.NameConstraints([*names, *addresses], None if addresses else _EVERY_ADDRESS)
