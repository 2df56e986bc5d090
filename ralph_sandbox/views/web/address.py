"""The token and the port of `watch --web`. They are kept, so that an open tab recovers after a restart."""

import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from ralph_sandbox.store.files import read_json, write_json
from ralph_sandbox.store.runs import Store


@dataclass(frozen=True)
class Address:
    token: str
    port: int = 0


def last_address(store: Store, control: bool, renew: bool) -> Address:
    """The address that was used last, or a new one. Control has its own, so a read-only one stays so."""
    stored = read_json(_file(store, control))
    token, port = stored.get("token"), stored.get("port")
    if renew or not (isinstance(token, str) and isinstance(port, int)):
        return Address(secrets.token_urlsafe(24))
    return Address(token, port)


def remember(store: Store, control: bool, address: Address) -> None:
    write_json(_file(store, control), asdict(address))  # in a folder that only the user can open


def _file(store: Store, control: bool) -> Path:
    return store.root / "web" / ("control.json" if control else "read.json")
