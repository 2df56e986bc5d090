"""Finds the mirrors of conda-forge that the user or the system has given to conda or mamba.

An environment's own .condarc may be the agent's work, and is never read. Nor are conda's `proxy_servers`
and `ssl_verify`: a build follows HTTPS_PROXY and the `extra_ca` setting.
"""

import netrc
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode

CHANNEL = "conda-forge"
SYSTEM_FOLDERS = (Path("/etc/conda"), Path("/var/lib/conda"))
_NAMES = (".condarc", "condarc", "condarc.d", ".mambarc")


def find_mirrors() -> list[dict[str, str]]:
    """Each mirror's URL and source, in the order to try them. With none, the installer uses its default.

    The first source that names any mirror decides. A broken file is an error, since it may hold the mirror.
    """
    for source, settings in _sources():
        if urls := _urls_in(settings):
            return [{"url": _with_login(url, source), "source": source} for url in urls]
    return []


def _sources() -> Iterator[tuple[str, Mapping[str, object]]]:
    """Yields the name and settings of each source, highest priority first."""
    for tool in ("MAMBA", "CONDA"):
        yield f"{tool}_CHANNELS", {"channels": os.environ.get(f"{tool}_CHANNELS", "").split(",")}
        yield f"{tool}_CHANNEL_ALIAS", {"channel_alias": os.environ.get(f"{tool}_CHANNEL_ALIAS")}
    for path in reversed(_paths()):
        files = []
        with suppress(OSError):  # below a folder that the user may not read
            inside = sorted(path.glob("*.y*ml"), reverse=True) if path.is_dir() else [path]
            files = [(file, file.read_bytes()) for file in inside if file.is_file()]
        for file, data in files:
            yield str(file), _parse(file, data)


def _paths() -> list[Path]:
    """The paths where conda and mamba look for settings, lowest priority first."""
    home, env = Path.home(), os.environ
    config = Path(env.get("XDG_CONFIG_HOME") or home / ".config")
    conda_root = env.get("CONDA_ROOT") or (env.get("CONDA_EXE") and Path(env["CONDA_EXE"]).parent.parent)
    roots = [Path(root) for root in (conda_root, env.get("MAMBA_ROOT_PREFIX")) if root]
    folders = [*SYSTEM_FOLDERS, *roots, config / "conda", home / ".conda"]
    paths = [folder / name for folder in folders for name in _NAMES]
    paths += [home / ".condarc", config / "mamba/.mambarc", home / ".mambarc"]
    return paths + [Path(env[name]) for name in ("CONDARC", "MAMBARC") if env.get(name)]


def _parse(path: Path, data: bytes) -> Mapping[str, object]:
    import yaml  # about 30 ms to import, and few builds need it

    with suppress(yaml.YAMLError):  # its message quotes the line, which may hold a password
        if isinstance(settings := yaml.safe_load(decode(data, str(path))) or {}, dict):
            return settings
    raise UsageError(f"{path} is not a valid conda configuration.", "Correct its YAML, then try again.")


def _urls_in(settings: Mapping[str, object]) -> list[str]:
    def own(key: str) -> list[str]:
        table = settings.get(key)
        return _urls(table.get(CHANNEL)) if isinstance(table, dict) else []

    listed = (*_urls(settings.get("channels")), *_urls(settings.get("default_channels")))
    return (
        own("mirrored_channels")
        or [url for url in own("custom_multichannels") if "/" in url]
        or [url for url in listed if "/" in url and CHANNEL in url.rpartition("/")[2]]
        # conda's manual has the channel's name in this URL, and conda itself adds it.
        or [f"{url.removesuffix(f'/{CHANNEL}')}/{CHANNEL}" for url in own("custom_channels")]
        or [f"{url}/{CHANNEL}" for url in _urls(settings.get("channel_alias"))]
    )


def _urls(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [os.path.expandvars(str(item)).strip().rstrip("/") for item in items if item]


def _with_login(url: str, source: str) -> str:
    """The URL, with its login from ~/.netrc if it has none of its own."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise UsageError(
            f"{source} gives {CHANNEL} a mirror that an image build cannot reach.",
            "Name one with an http:// or https:// URL there, or in CONDA_CHANNEL_ALIAS.",
        )
    with suppress(OSError, netrc.NetrcParseError, UnicodeError):
        login = netrc.netrc(os.environ.get("NETRC")).hosts.get(parts.hostname)
        if login and "@" not in parts.netloc:
            user, password = (quote(part or "", safe="") for part in (login[0], login[2]))
            return parts._replace(netloc=f"{user}:{password}@{parts.netloc}").geturl()
    return url
