"""Has the job's programs trust the run's certificate authority, beside all that they trust already.

The root is read-only, so the bundles are copied into HOME, and each program is pointed at its copy.
"""

import base64
import hashlib
import re
import struct
from pathlib import Path

SYSTEM_BUNDLE = Path("/etc/ssl/certs/ca-certificates.crt")
# OpenSSL, Go, uv and Ruby read the first. The other programs each want their own.
VARIABLES = (
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
    "PIP_CERT", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "DENO_CERT",
)  # fmt: skip
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----")
_JAVA_PASSWORD = "changeit"  # Java's usual one. It guards only a checksum.


def trust(pem: str, env: dict[str, str], cwd: str) -> None:
    """Writes the bundles, and changes `env` to name them."""
    home = Path(env["HOME"])
    folder = home / ".config/ralph"
    folder.mkdir(parents=True, exist_ok=True)
    copies: dict[Path, Path] = {}
    for name in VARIABLES:
        own = Path(cwd, env.get(name, ""))
        source = own if own.is_file() else SYSTEM_BUNDLE
        if source not in copies:
            copies[source] = folder / f"ca-{len(copies)}.pem"
            copies[source].write_bytes(source.read_bytes() + b"\n" + pem.encode())
        env[name] = str(copies[source])

    bundle, store = Path(env["SSL_CERT_FILE"]), folder / "cacerts"
    store.write_bytes(java_store(bundle.read_bytes()))
    # The JVM uses this store in place of the JDK's own.
    options = f"-Djavax.net.ssl.trustStore={store} -Djavax.net.ssl.trustStoreType=JKS"
    env["JAVA_TOOL_OPTIONS"] = f"{env.get('JAVA_TOOL_OPTIONS', '')} {options}".strip()
    append(home / ".wgetrc", f"ca_certificate = {bundle}")
    append(home / ".config/apt/apt.conf", f'Acquire::https::CAInfo "{bundle}";')


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(f"{line}\n")


def java_store(bundle: bytes) -> bytes:
    """The certificates in Java's JKS format. Running `keytool` would add a second to every job."""

    def text(value: str) -> bytes:
        return struct.pack(">H", len(value)) + value.encode()

    certificates = [base64.b64decode(found) for found in _CERTIFICATE.findall(bundle)]
    data = struct.pack(">III", 0xFEEDFEED, 2, len(certificates))  # magic number, version, entries
    for number, certificate in enumerate(certificates):
        # The kind (trusted certificate), alias, date, format and content.
        data += struct.pack(">I", 2) + text(f"ca-{number}") + bytes(8) + text("X.509")
        data += struct.pack(">I", len(certificate)) + certificate
    salt = _JAVA_PASSWORD.encode("utf-16-be") + b"Mighty Aphrodite"  # as the format prescribes
    return data + hashlib.sha1(salt + data, usedforsecurity=False).digest()
