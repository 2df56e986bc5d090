"""The pip indexes of the user and the system, as a policy's entries."""

import re
import sys
from collections.abc import Iterator

from ralph_sandbox.config.policy import Key, PolicyEntry
from ralph_sandbox.config.registries.memory import recall, remember
from ralph_sandbox.config.registries.urls import for_sandbox, learnt, opening, target_of, without_login
from ralph_sandbox.host.package_settings import pip_settings
from ralph_sandbox.host.system import output_of

HELP = ("-m", "pip", "--isolated", "download", "--help")
_KEYS = {"index-url": Key.PIP_INDEX, "extra-index-url": Key.PIP_EXTRA_INDEX}
_DEFAULT = "pip's default"


def pip_indexes() -> Iterator[tuple[Key, str, str]]:
    """The kind, the URL without its login, and the source of each index."""
    found = {key: (value, source) for key, value, source in pip_settings() if key in _KEYS and value.strip()}
    index = found.pop("index-url", None) or (_default_index(), _DEFAULT)
    for key, (urls, source) in {"index-url": index, **found}.items():
        yield from ((_KEYS[key], without_login(url), source) for url in urls.split() if target_of(url))


def index_entries(kind: Key, url: str, source: str) -> Iterator[PolicyEntry]:
    yield learnt(kind, for_sandbox(url), source)
    yield from opening(url, source)


def index_in(help_text: str) -> str:
    """pip has no command that prints its default index, but its help names it."""
    found = re.search(r"--index-url<url>.*?\(default:?(https?://[^)]+)\)", "".join(help_text.split()))
    return found[1] if found else ""


def _default_index() -> str:
    if known := recall(_DEFAULT):
        return known[0]
    url = index_in(output_of(sys.executable, *HELP) or output_of("python3", *HELP))
    if not target_of(url):
        return ""
    remember(_DEFAULT, [without_login(url)])
    return url
