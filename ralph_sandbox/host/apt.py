"""The host's apt mirror and the settings needed to reach it. Third-party sources are left out."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ralph_sandbox.core.text import decode_leniently
from ralph_sandbox.host.system import distribution, output_of

APT_DIR = Path("/etc/apt")
_LOGIN = re.compile(r"//[^/]*@")
_REACHABILITY = re.compile(r"Acquire::(Check-Valid-Until|Check-Date|ForceIPv4|https?::Proxy(::\S+)?) ", re.I)


@dataclass(frozen=True)
class AptMirror:
    distribution: str
    codename: str
    # The URL, which may hold a password, for each suffix of the suite: "", "-updates" and "-security".
    archives: dict[str, str] = field(repr=False)

    def sources(self, suite: str) -> str:
        components = "main universe" if self.distribution == "ubuntu" else "main"
        return "".join(
            f"deb {_LOGIN.sub('//', url, count=1)} {suite}{suffix} {components}\n"
            for suffix, url in self.archives.items()
        )

    def logins(self) -> str:
        """An auth.conf with the host's entries for this mirror, and no others."""
        urls = [urlsplit(url) for url in self.archives.values()]
        entries = [
            f"machine {url.scheme}://{url.netloc.rpartition('@')[2]} "
            f"login {unquote(url.username)} password {unquote(url.password or '')}"
            for url in urls
            if url.username
        ]
        for path in [APT_DIR / "auth.conf", *sorted(APT_DIR.glob("auth.conf.d/*.conf"))]:
            with suppress(OSError):
                text = re.sub(r"(?m)^\s*#.*", "", decode_leniently(path.read_bytes()))
                for entry in re.split(r"(?<!\S)machine\s+", text)[1:]:
                    host = urlsplit("//" + entry.split()[0].split("://")[-1]).hostname
                    if any(host == url.hostname for url in urls):
                        entries.append("machine " + " ".join(entry.split()))
        return "".join(f"{entry}\n" for entry in entries)


def find_mirror() -> AptMirror | None:
    host = distribution()
    if host is None:
        return None
    name, codename = host
    archives: dict[str, str] = {}
    for url, suite in _own_sources(name):
        for suffix in ("", "-updates", "-security"):
            if suite in (codename + suffix, "stable" + suffix) and url.startswith(("http://", "https://")):
                archives.setdefault(suffix, url)
    return AptMirror(name, codename, dict(sorted(archives.items()))) if "" in archives else None


def reachability_settings() -> str:
    lines = output_of("apt-config", "dump").splitlines()
    return "".join(f"{line}\n" for line in lines if _REACHABILITY.match(line) and not line.endswith('"";'))


def _own_sources(name: str) -> list[tuple[str, str]]:
    """(URL, suite) of the distribution's archives: found by origin, or by file if apt was never updated."""
    query = ("apt-get", "indextargets", "--format", "$(REPO_URI)|$(RELEASE)|$(ORIGIN)|$(SOURCESENTRY)")
    main = ("Component: main", "Identifier: Packages")
    rows = [line.split("|") for line in output_of(*query, *main).splitlines()]
    own = [row for row in rows if row[2].lower() == name]
    if not own:
        rows = [line.split("|") for line in output_of(*query, "--no-release-info", *main).splitlines()]
        own = [row for row in rows if re.search(rf"/(sources\.list|{name}\.(sources|list)):", row[-1])]
    return [(_first_of_list(row[0]), row[1]) for row in own]


def _first_of_list(url: str) -> str:
    """Resolves a `mirror+file:` URL, as cloud images use, to the first mirror that the file lists."""
    if url.startswith("mirror+file:"):
        with suppress(OSError):
            text = decode_leniently(Path(urlsplit(url).path.rstrip("/")).read_bytes())
            listed = re.search(r"(?m)^https?://\S+", text)
            return listed[0] if listed else url
    return url
