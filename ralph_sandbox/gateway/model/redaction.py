"""Removes the credential and custom header values from replies: some servers quote a key that they reject."""

import json
import re
from collections import deque

# Local model servers take any word as a key, and that word must survive in the model's answers.
MIN_SECRET = 16
# A custom header's value may be an everyday word, such as a team's name. So it is removed from errors only,
# unless the header's name marks it as a secret, and a very short one is left alone.
MIN_HEADER_VALUE = 6
_SECRET_HEADER = re.compile("key|token|secret|auth|cookie|password|signature")

KEPT_CREDENTIALS = 3  # a reply that is under way may quote one that has since been renewed


class Redactor:
    def __init__(self) -> None:
        # Each secret, and whether successful replies lose it too.
        self._credentials: deque[dict[str, bool]] = deque(maxlen=KEPT_CREDENTIALS)
        self._header_values: dict[str, bool] = {}
        self._spellings: list[tuple[bytes, bool]] = []

    def add_credential(self, *parts: str) -> None:
        secrets = {part: len(part.encode()) >= MIN_SECRET for part in parts}
        if secrets not in self._credentials:
            self._credentials.append(secrets)
            self._list_spellings()

    def add_header(self, name: str, value: str) -> None:
        for part in (value, value.rpartition(" ")[2]):  # also without a scheme such as Bearer
            if len(part) >= MIN_HEADER_VALUE:
                always = len(part) >= MIN_SECRET and bool(_SECRET_HEADER.search(name.lower()))
                self._header_values[part] = always or self._header_values.get(part, False)
        self._list_spellings()

    def redact(self, data: bytes, *, error: bool = False) -> bytes:
        for spelling, always in self._spellings:
            if error or always:
                data = data.replace(spelling, b"[redacted]")
        return data

    def _list_spellings(self) -> None:
        found = {
            (spelling, always)
            for secrets in (*self._credentials, self._header_values)
            for secret, always in secrets.items()
            for spelling in _spellings(secret)
        }
        self._spellings = sorted(found, key=lambda each: -len(each[0]))  # one may contain another


def _spellings(secret: str) -> set[bytes]:
    escaped = json.dumps(secret)[1:-1].encode()
    return {secret.encode(), escaped, escaped.replace(b"/", b"\\/")} - {b""}
