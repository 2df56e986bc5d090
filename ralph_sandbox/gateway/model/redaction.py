"""Removes the credential and custom header values from replies: some servers quote a key that they reject."""

import json
import re

# Local model servers take any word as a key, and that word must survive in the model's answers.
MIN_SECRET = 16
# A custom header's value may be an everyday word, such as a team's name. So it is removed from errors only,
# unless the header's name marks it as a secret, and a very short one is left alone.
MIN_HEADER_VALUE = 6
_SECRET_HEADER = re.compile("key|token|secret|auth|cookie|password|signature")


class Redactor:
    def __init__(self, credential: str) -> None:
        self._secrets: dict[bytes, bool] = {}  # each spelling, and whether successful replies lose it too
        self._add(credential, always=len(credential.encode()) >= MIN_SECRET)

    def add_header(self, name: str, value: str) -> None:
        for part in (value, value.rpartition(" ")[2]):  # also without a scheme such as Bearer
            if len(part) >= MIN_HEADER_VALUE:
                self._add(part, always=len(part) >= MIN_SECRET and bool(_SECRET_HEADER.search(name.lower())))

    def _add(self, secret: str, always: bool) -> None:
        escaped = json.dumps(secret)[1:-1].encode()
        for spelling in {secret.encode(), escaped, escaped.replace(b"/", b"\\/")} - {b""}:
            self._secrets[spelling] = always or self._secrets.get(spelling, False)

    def redact(self, data: bytes, *, error: bool = False) -> bytes:
        for spelling in sorted(self._secrets, key=len, reverse=True):  # one may contain another
            if error or self._secrets[spelling]:
                data = data.replace(spelling, b"[redacted]")
        return data
