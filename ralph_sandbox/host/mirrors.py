"""The host's mirrors, proxy and certificates, in the form that an image build needs.

A broken settings file does not stop a build, which may not need its tool.
"""

import os
import shlex
import ssl
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from ralph_sandbox.core.text import certificates_in, decode_leniently, split_lines
from ralph_sandbox.host.apt import find_mirror, reachability_settings
from ralph_sandbox.host.package_settings import (
    PIP_INDEXES,
    Setting,
    npm_settings,
    npmrc_line,
    pip_settings,
    pip_variable,
)

LOCAL_CA_DIRS = (Path("/usr/local/share/ca-certificates"), Path("/etc/pki/ca-trust/source/anchors"))


def certificates(extra_ca: str) -> list[str]:
    """The CA certificates that this host or its user added, without any private keys in the same files."""
    texts = [extra_ca]
    for path in sorted(path for folder in LOCAL_CA_DIRS for path in folder.rglob("*")):
        with suppress(OSError):
            texts.append(_pem_text(path))
    return list(dict.fromkeys(pem for text in texts for pem in certificates_in(text)))


def _pem_text(path: Path) -> str:
    return "\n".join(split_lines(decode_leniently(path.read_bytes())))


def proxy_variables() -> dict[str, str]:
    variables: dict[str, str] = {}
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        if value := os.environ.get(name) or os.environ.get(name.upper()):
            variables |= {name: value, name.upper(): value}
    return variables


def mirror_files(extra_ca: str) -> dict[str, bytes]:
    """The files that docker/steps/with-mirrors.sh reads. They may hold credentials."""
    variables = proxy_variables() | pip_variables()
    files = {
        "env": "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items()),
        "ca.pem": _ca_bundle(extra_ca),
        "npmrc": "".join(npmrc_line(key, value) for key, value in _npm_registry().items()),
        "apt.conf": reachability_settings(),
        "auth.conf": "",
    }
    if mirror := find_mirror():
        files |= {f"{mirror.distribution}.list": mirror.sources("@SUITE@"), "auth.conf": mirror.logins()}
    return {name: text.encode() for name, text in files.items()}


def dockerfile_settings(extra_ca: str) -> tuple[dict[str, str], bytes]:
    """The build arguments and CA bundle for a project's Dockerfile.

    An argument shows in the image's history, so a mirror that needs a login is left out. The host's apt
    mirror is not passed on: apt uses the image's own sources.
    """
    variables = pip_variables()
    if len(npm := _npm_registry()) == 1:
        variables["NPM_CONFIG_REGISTRY"] = npm["registry"]
    # A token may sit in the query as well as before the host.
    public = {name: value for name, value in variables.items() if not set(value) & set("@?")}
    return public, _ca_bundle(extra_ca).encode()


def _ca_bundle(extra_ca: str) -> str:
    """The added certificates and the system's. A slim base image has none, but its mirror may need them."""
    path = ssl.get_default_verify_paths().cafile
    return "".join([*certificates(extra_ca), *(certificates_in(_pem_text(Path(path))) if path else ())])


def pip_variables() -> dict[str, str]:
    settings = _effective(pip_settings(lenient=True))
    # A folder on the host means nothing in a container.
    found = {key: filter(_is_web, settings.get(key, "").split()) for key in PIP_INDEXES}
    return {pip_variable(key): value for key, urls in found.items() if (value := " ".join(urls))}


def _npm_registry() -> dict[str, str]:
    """The host's registry, and the user's login for that registry alone."""
    settings = _effective(npm_settings(lenient=True))
    registry = settings.get("registry", "")
    if not _is_web(registry):
        return {}
    logins = [key for key in settings if key.startswith(f"//{urlsplit(registry).netloc}/")]
    return {key: settings[key] for key in ("registry", *logins)}


def _effective(settings: Iterable[Setting]) -> dict[str, str]:
    return {key: value for key, value, _ in settings if value.strip()}


def _is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))
