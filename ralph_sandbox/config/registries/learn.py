"""Turns a policy's `registries` into hosts: from this machine's tools, or else from the sandbox image's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ralph_sandbox.config.logins import Login
from ralph_sandbox.config.policy import Key, Policy, PolicyEntry
from ralph_sandbox.config.registries import npm, pip
from ralph_sandbox.config.registries.file_hosts import ask_index
from ralph_sandbox.config.registries.memory import recall, remember
from ralph_sandbox.config.registries.urls import by_alias, learnt, opening, target_of
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.core.text import one_line
from ralph_sandbox.host.apt import find_mirror

_APT_SOURCE = "this machine's apt sources"
_OS_RELEASE = '. /etc/os-release; echo "$ID $VERSION_CODENAME"'
_APT_SOURCES = "apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)'"


def unsettled(policy: Policy) -> list[str]:
    """The registries that the policy asks for, but whose address is not known yet."""
    known = {
        "npm": any(line.startswith("registry=") for line in policy.values(Key.NPM_REGISTRY)),
        "pip": policy.values(Key.PIP_INDEX),
        "apt": policy.values(Key.APT_SOURCE),
    }
    return [name for name in policy.values(Key.REGISTRIES) if not known[name]]


@dataclass
class Learner:
    settings: Settings
    offline: bool = False  # do not contact a pip index; use only its cached answer
    logins: Sequence[Login] = ()
    warnings: list[str] = field(default_factory=list)

    def from_host(self, policy: Policy) -> Iterator[PolicyEntry]:
        wanted = unsettled(policy)
        if "npm" in wanted:
            yield from npm.npm_entries()
        if "pip" in wanted:
            for kind, url, source in pip.pip_indexes():
                yield from self._index(kind, url, source)
        if "apt" in wanted and (mirror := find_mirror()):
            for url in mirror.archives.values():
                yield from opening(url, _APT_SOURCE)

    def from_image(self, policy: Policy, shell: Callable[[str], str]) -> Iterator[PolicyEntry]:
        """Yields the entries that the image's own tools name. `shell` runs a command in the image."""
        wanted = unsettled(policy)
        if "npm" in wanted:
            yield from npm.registry_entries(
                "registry", shell("npm config get registry").strip(), "the image's npm"
            )
        if "pip" in wanted and target_of(url := pip.index_in(shell(f"python3 {' '.join(pip.HELP)}"))):
            yield from self._index(Key.PIP_INDEX, url, "the image's pip")
        if "apt" in wanted:
            yield from _apt_entries(shell(f"{_OS_RELEASE}; {_APT_SOURCES} 'Identifier: Packages'"))

    def _index(self, kind: Key, url: str, source: str) -> Iterator[PolicyEntry]:
        yield from pip.index_entries(kind, url, source)
        for origin in self._file_hosts(url):
            yield from opening(origin, f"linked from the index of {source}")

    def _file_hosts(self, index: str) -> list[str]:
        if (known := recall(index, stale=self.offline)) is not None:
            return known
        name = urlsplit(index).netloc
        if self.offline:
            self.warnings.append(f"The pip index {name} has not been asked yet which host has its files.")
            return []
        try:
            origins = ask_index(index, self.settings, self.logins)
        except OSError as error:
            if (known := recall(index, stale=True)) is None:
                wants_login = str(error).endswith(" 401") and not self.settings.registry_logins
                hint = "To use your pip's login, run with --registry-logins. " if wants_login else ""
                self.warnings.append(
                    f"Could not ask the pip index {name} which host has its files ({one_line(str(error))}). "
                    f"{hint}If a download is denied, --allow its host."
                )
            return known or []
        remember(index, origins)
        return origins


def _apt_entries(answer: str) -> Iterator[PolicyEntry]:
    """Entries for apt. The host's mirror is used if the image is the same distribution, in any release."""
    release, *rows = answer.split("\n")
    distribution, _, codename = release.partition(" ")
    mirror = find_mirror()
    source = "the image's apt sources"
    if mirror and mirror.distribution == distribution:
        source, rows = (
            _APT_SOURCE,
            [row.removeprefix("deb ") for row in mirror.sources(codename).splitlines()],
        )
    for url, _, rest in (row.partition(" ") for row in dict.fromkeys(rows)):
        if target_of(url):
            yield learnt(Key.APT_SOURCE, f"deb {by_alias(url)} {rest}", source)
            yield from opening(url, source)
