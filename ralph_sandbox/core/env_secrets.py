"""Finds the secrets among the values that `pass_env` gives a sandbox, and masks them in text.

The value of a variable named like TOKEN, or the password in a URL, is a secret from 8 characters, or from 16
if it is all letters or all digits. Any other value is one from 16 characters, if it has only letters, digits
and `_+/=.~-`. A path or a time zone is none.

This stops accidents only. An agent can encode a value in another way, or put it in the name of a host.
"""

import base64
import json
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

# Below these lengths a value turns up in other text by chance, and so does a plain word or number.
SHORTEST, SHORTEST_WORD = 8, 16

SECRET_NAME = re.compile(
    r"TOKEN|SECRET|PASS|CREDENTIAL|COOKIE|(?:KEY|AUTH|PWD|\bPAT|_PAT|DSN)S?(?:_|$)", re.I
)
_URL_PASSWORD = re.compile(r"://(?:[^\s:/@]*:([^\s/]+)|([^\s:/@]{16,}))@")
_PATH = re.compile(r"[.~]?(?:/[\w.-]+)*/[a-z_.-]+|[A-Z][a-z]+(?:/[A-Z][A-Za-z_-]+)+")  # or a time zone
_OPAQUE = re.compile(r"\w[\w+/=.~-]{15,}")

Spellings = Mapping[str, str]  # maps each way of writing a secret to its variable's name


def spellings(variables: Mapping[str, str]) -> dict[str, str]:
    """Each secret as plain, JSON, URL and base64 text. Longest first, so that a value is masked whole."""
    found = {
        text: name
        for name, value in variables.items()
        for secret in _secrets(name, value.strip())
        for text in spelt(secret)
    }
    return dict(sorted(found.items(), key=lambda item: -len(item[0])))


def mask(text: str, secrets: Spellings) -> str:
    for value, name in secrets.items():
        text = text.replace(value, f"[${name}]")
    return text


def _secrets(name: str, value: str) -> Iterator[str]:
    for password, token in _URL_PASSWORD.findall(value):
        yield from filter(_is_distinctive, (password or token, unquote(password or token)))
    if _PATH.fullmatch(value):
        return
    if (SECRET_NAME.search(name) and _is_distinctive(value)) or _OPAQUE.fullmatch(value):
        yield value
    if "\n" in value and (SECRET_NAME.search(name) or "PRIVATE KEY" in value):
        # Output is read line by line.
        yield from (line for line in value.split() if _OPAQUE.fullmatch(line.lstrip("+/")))


def _is_distinctive(value: str) -> bool:
    return len(value) >= (SHORTEST_WORD if value.isalpha() or value.isdigit() else SHORTEST)


def spelt(secret: str) -> Iterator[str]:
    """Yields the secret as plain, JSON, URL and base64 text."""
    data = secret.encode(errors="surrogateescape")
    yield from (secret, json.dumps(secret)[1:-1], quote(data, safe=""))
    # In a login such as user:token, base64 may start its groups of three bytes at any of three places.
    for start in range(3):
        encoded = base64.b64encode(data[start : len(data) - (len(data) - start) % 3]).decode()
        if len(encoded) >= SHORTEST:
            yield encoded
