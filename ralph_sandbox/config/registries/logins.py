"""The logins that the user's own npm and pip have for their registries.

Not read: a repo's .npmrc, an npm login with no `//host/` before it, client certificates, a keyring, and the
files of Yarn, uv and Poetry. As in npm and pip, a login goes to every path on its registry's host.
"""

import base64
import netrc
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ralph_sandbox.config.logins import Login
from ralph_sandbox.config.registries.npm import REGISTRY_KEY
from ralph_sandbox.config.registries.urls import by_alias, on_loopback, target_of
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host.package_settings import PIP_INDEXES, UNSET_VARIABLE, npm_settings, pip_settings

_Settings = Mapping[str, tuple[str, str]]  # key: its value, and where that was found
_NPM_LOGIN_KEY = re.compile(r"(//.+):(_authToken|_auth|_password)")


def npm_logins() -> Iterator[Login]:
    """For each registry, npm's login for the nearest path at or above its URL."""
    settings = {key: (value, source) for key, value, source in npm_settings()}
    places = {found[1] for key in settings if (found := _NPM_LOGIN_KEY.fullmatch(key))}
    for key, (url, source) in settings.items():
        if not (REGISTRY_KEY.fullmatch(key) and target_of(url)):
            continue
        above = (place for place in places if _is_at_or_above(place, url))
        if nearest := max(above, key=len, default=None):
            yield _npm_login(url, nearest, settings)
        elif login := _in_url(url, source):
            yield login


def pip_logins() -> Iterator[Login]:
    """For each index, the login in its URL, or else the one that .netrc has for its host."""
    settings = {key: (value, source) for key, value, source in pip_settings() if value.strip()}
    for urls, source in (settings[key] for key in PIP_INDEXES if key in settings):
        for url in filter(target_of, urls.split()):
            written = _in_url(url, source)
            if login := written if written and written.secret else _in_netrc(url) or written:
                yield login


def _login(url: str, source: str, secret: str, user: str | None = None, variable: str = "") -> Login:
    parts, host = urlsplit(url), str(target_of(by_alias(url)))
    plain_http = parts.scheme == "http" and not on_loopback(url)
    return Login(host, source, secret, user, variable, parts.path or "/", plain_http)


def _in_url(url: str, source: str) -> Login | None:
    parts = urlsplit(url)
    if unset := UNSET_VARIABLE.search(parts.netloc):
        return _login(url, source, "", variable=unset[1])
    if not (parts.username or parts.password):
        return None
    return _login(url, source, unquote(parts.password or ""), unquote(parts.username or ""))


def _is_at_or_above(place: str, url: str) -> bool:
    """`place` is a URL without its scheme, as in npm's `//host/path/:_authToken`."""
    parts = urlsplit(url)
    whole = f"{parts.scheme}:{place}"
    if target_of(whole) != target_of(url):
        return False
    return f"{parts.path}/".startswith(urlsplit(whole).path.rstrip("/") + "/")


def _npm_login(url: str, place: str, settings: _Settings) -> Login:
    kind = next(kind for kind in ("_authToken", "_auth", "_password") if f"{place}:{kind}" in settings)
    value, source = settings[f"{place}:{kind}"]
    user = settings.get(f"{place}:username", ("", ""))[0] if kind == "_password" else ""
    if unset := UNSET_VARIABLE.search(value + user):
        return _login(url, source, "", variable=unset[1])
    if kind == "_authToken":
        return _login(url, source, value)
    try:
        text = base64.b64decode(value + "=" * (-len(value) % 4), validate=True).decode()
    except ValueError:
        raise UsageError(f"{source}: {kind} is not base64.", "Log in again with `npm login`.") from None
    if kind == "_auth":
        user, _, text = text.partition(":")
    elif not user:
        raise UsageError(f"{source}: _password has no username beside it.", f"Add {place}:username.")
    return _login(url, source, text, user)


def _in_netrc(url: str) -> Login | None:
    """A `default` entry is not used, since it names no host."""
    path = Path(os.path.expanduser(os.environ.get("NETRC") or "~/.netrc"))  # noqa: PTH111 (pathlib's can raise)
    try:
        hosts = {name.lower(): entry for name, entry in netrc.netrc(path).hosts.items()}
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from None
    except (netrc.NetrcParseError, UnicodeError):
        # Its message quotes a word of the file, which may be a password.
        raise UsageError(
            f"{path} is not a valid .netrc.",
            "Save it as UTF-8 with no byte order mark, in lines of: machine HOST login USER password SECRET",
        ) from None
    user, account, password = hosts.get(urlsplit(url).hostname or "", ("", "", ""))
    return _login(url, str(path), password, user or account or "") if password else None
