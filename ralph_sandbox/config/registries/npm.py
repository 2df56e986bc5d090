"""The npm registries of the user and the system, as a policy's entries."""

import re
from collections.abc import Iterator

from ralph_sandbox.config.policy import Key, PolicyEntry
from ralph_sandbox.config.registries.urls import for_sandbox, learnt, opening, target_of
from ralph_sandbox.host.package_settings import npm_settings

REGISTRY_KEY = re.compile(r"(@[\w.-]+:)?registry")


def npm_entries() -> Iterator[PolicyEntry]:
    found = {key: (url, source) for key, url, source in npm_settings() if REGISTRY_KEY.fullmatch(key)}
    for key, (url, source) in found.items():
        yield from registry_entries(key, url, source)


def registry_entries(key: str, url: str, source: str) -> Iterator[PolicyEntry]:
    if target_of(url):
        yield learnt(Key.NPM_REGISTRY, f"{key}={for_sandbox(url)}", source)
        yield from opening(url, source)
