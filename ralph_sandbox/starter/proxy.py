"""Keeps the sandbox's proxy away from tests that are themselves about proxies."""

import re

from ralph_sandbox.starter.folder import Folder

_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")
_TEST_FILE = re.compile(r"(?:^|[/._])(?:tests?|spec)[/._].*(?:py|[jt]s)$")
_MENTION = re.compile(r"""["'.](?:https?|no)_proxy\b""", re.IGNORECASE)
_MAX_FILES = 2000


def without_proxy(folder: Folder, notes: list[str]) -> str:
    """An `env -u` prefix for the test command if a test mentions the proxy variables, or else nothing."""
    tests = [path for path in folder.files if _TEST_FILE.search(path)][:_MAX_FILES]
    found = next((path for path in tests if _MENTION.search(folder.raw_text(path))), None)
    if found is None:
        return ""
    notes.append(
        f"{folder.from_root(found)} tests the proxy variables, so the tests run without the sandbox's, "
        "and reach no host. If they need one, remove `env -u ...` from `verify`."
    )
    return "env " + "".join(f"-u {name} " for name in _VARIABLES)
