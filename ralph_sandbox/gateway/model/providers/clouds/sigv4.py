"""Signs a POST with AWS Signature Version 4. No I/O."""

import hmac
import time
from hashlib import sha256
from urllib.parse import quote

from ....protocol import Secret
from ...provider import Outgoing

_ALGORITHM = "AWS4-HMAC-SHA256"


def signed_headers(keys: Secret, call: Outgoing, region: str, service: str) -> dict[bytes, bytes]:
    """Returns the headers that authorise the call. Its query must be empty or one plain `name=value`."""
    moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(call.time))
    headers = {"host": call.host.decode(), "x-amz-date": moment}  # in the order of their names
    if keys.session_token:
        headers["x-amz-security-token"] = keys.session_token
    path, _, query = call.path.decode().partition("?")
    names = ";".join(headers)
    listed = "".join(f"{name}:{value}\n" for name, value in headers.items())
    # The path is already percent-encoded, and is encoded once more.
    request = "\n".join(["POST", quote(path), query, listed, names, sha256(call.body).hexdigest()])
    scope = (moment[:8], region, service, "aws4_request")
    text = "\n".join([_ALGORITHM, moment, "/".join(scope), sha256(request.encode()).hexdigest()])
    digest = f"AWS4{keys.value}".encode()
    for part in (*scope, text):
        digest = hmac.digest(digest, part.encode(), "sha256")
    headers["authorization"] = (
        f"{_ALGORITHM} Credential={keys.key_id}/{'/'.join(scope)}, SignedHeaders={names}, "
        f"Signature={digest.hex()}"
    )
    return {name.encode(): value.encode() for name, value in headers.items()}
