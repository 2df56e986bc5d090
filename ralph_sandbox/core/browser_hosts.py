"""The hosts that a browser calls by itself, for updates and the like, while it runs a project's tests.

They are refused like any other. But no test needs them, so they get no advice and are not findings.
"""

import re

EXPLANATION = "A browser calls it in the background, and works without it."

_HOSTS = re.compile(
    r"(?:clients[0-9]*|android\.clients|accounts|mtalk)\.google\.com|[\w.-]+\.gvt[12]\.com"
    r"|(?:update|optimizationguide-pa|content-autofill|safebrowsing|clientservices)\.googleapis\.com"
    r"|[\w.-]+\.services\.mozilla\.com|detectportal\.firefox\.com|aus5\.mozilla\.org"
)


def is_background_host(host: str) -> bool:
    return _HOSTS.fullmatch(host) is not None
