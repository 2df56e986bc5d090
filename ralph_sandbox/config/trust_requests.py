"""Finds what a repository's own files would widen, beyond what the user's settings already give."""

import hashlib
import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from ralph_sandbox.config.declaration import Setting, Trust
from ralph_sandbox.config.document import read_text
from ralph_sandbox.config.find_logins import own_logins
from ralph_sandbox.config.policy import ACCESS, RESOURCES, Key, Policy, PolicyEntry
from ralph_sandbox.config.settings import SETTINGS, Settings
from ralph_sandbox.config.sources import Source
from ralph_sandbox.config.values import show_value
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode_leniently, one_line
from ralph_sandbox.core.units import format_size
from ralph_sandbox.images.dockerfile import read_dockerfile

_HOSTS = (Key.ALLOW, Key.PUBLIC, Key.REGISTRIES)
_MAX_SHOWN_BYTES = 8192  # of a file that a Dockerfile copies: a script, but not a lock file


@dataclass(frozen=True)
class TrustRequest:
    """One thing that a repository asks for, and that the user must accept."""

    key: str
    value: str
    source: str
    exact: str = ""  # also hashed, but not shown: a file's hash, or the value before rounding
    content: str = ""  # the text of a Dockerfile, or of a file that it copies
    entry: PolicyEntry | None = None  # set if the request is for a policy entry, and not a setting
    read_only: bool = False  # the repository asks only to read these hosts, and must ask again to write
    with_login: bool = False  # the sandbox would read there as the user
    paths: tuple[str, ...] = ()  # the repository's own narrowing of hosts, which it must ask again to change

    @property
    def hash(self) -> str:
        terms = (*["read-only"] * self.read_only, *["with a login"] * self.with_login, *self.paths)
        return hashlib.sha256(
            repr((self.key, self.value, self.exact, self.content, *terms)).encode()
        ).hexdigest()

    def is_among(self, accepted: Set[str]) -> bool:
        """A user who accepted more, such as writing to a host, has accepted this."""
        wider = product({self.read_only, False}, {self.with_login, True}, {self.paths, ()})
        return any(
            replace(self, read_only=read_only, with_login=with_login, paths=paths).hash in accepted
            for read_only, with_login, paths in wider
        )

    @property
    def shown(self) -> str:
        notes = ["read-only"] * self.read_only + ["with your login"] * self.with_login
        return f"{self.value} ({', '.join(notes)})" if notes else self.value


def policy_requests(
    repo: Sequence[PolicyEntry],
    user: Sequence[PolicyEntry],
    settings: Settings,
    explicit: Sequence[PolicyEntry] = (),
) -> Iterator[TrustRequest]:
    own = Policy(tuple(user))
    given = {(entry.key, entry.value) for entry in (*user, *explicit)}
    for entry in repo:
        if entry.key in RESOURCES:
            widens = float(entry.value) > own.amount(entry.key)
        elif entry.key is Key.RUNTIME:
            # gVisor is tighter than the engine's default. Of any other change, we cannot tell.
            widens = entry.value != (own.runtime or "runsc")
        else:
            widens = entry.key in ACCESS and (entry.key, entry.value) not in given
        if widens:
            yield TrustRequest(
                str(entry.key),
                entry.shown,
                entry.source,
                entry.value + entry.file_hash,
                entry=entry,
                read_only=entry.key in _HOSTS and Policy(tuple(repo)).read_only,
                paths=Policy(tuple(repo)).values(Key.PATHS) if entry.key in _HOSTS else (),
                with_login=_opens_a_login(entry, settings),
            )


def _opens_a_login(entry: PolicyEntry, settings: Settings) -> bool:
    if entry.key is Key.REGISTRIES:
        return settings.registry_logins and entry.value != "apt"
    rules = Policy((entry,)).rules()
    return any(rules.decide(login.target).allowed for login in own_logins(settings))


def setting_requests(
    repo: Source, user: Settings, overridden: frozenset[str] = frozenset()
) -> Iterator[TrustRequest]:
    """Yields what the repository's settings widen. `overridden` are those that a stronger source replaces."""
    for name, declared in SETTINGS.items():
        if not repo.gives(name) or declared.trust in (Trust.FREE, Trust.AS_POLICY):
            continue
        value, own = getattr(repo.settings, name), getattr(user, name)
        if name == "image":  # a table: a stronger source may replace only a part of it
            yield from (each for each in _image_requests(repo) if each.key not in overridden)
        elif name in overridden:
            continue
        elif isinstance(value, tuple):
            yield from (TrustRequest(name, item, repo.where(name)) for item in value if item not in own)
        elif declared.free_suffixes:
            path = _inside(repo, value, name)
            if path.suffix.lower() not in declared.free_suffixes or ".git" in path.parts:
                yield TrustRequest(name, str(path), repo.where(name))
        elif _widens(declared, value, own):
            yield TrustRequest(name, show_value(Settings, name, value), repo.where(name), repr(value))


def _widens(declared: Setting, value: float, own: float | None) -> bool:
    if declared.trust is Trust.TO_RAISE:
        return (value or math.inf) > ((declared.when_unset if own is None else own) or math.inf)
    if declared.trust is Trust.TO_LOWER:
        return value < (own or 0)
    return bool(value) and value != own


def image_parts(source: Source) -> Iterator[str]:
    """The parts of `[image]` that a source gives, by the keys of their requests."""
    image = source.settings.image
    yield from (f"image.{name}" for name in image.model_fields_set)
    yield from (f"image.tools.{tool}" for tool in image.tools)
    if "dockerfile" in image.model_fields_set:
        yield "image.copies"


def _image_requests(repo: Source) -> Iterator[TrustRequest]:
    image = repo.settings.image
    if image.base:
        yield TrustRequest("image.base", image.base, repo.where("image", "base"))
    yield from (TrustRequest("image.apt", package, repo.where("image", "apt")) for package in image.apt)
    for tool, version in image.tools.items():
        yield TrustRequest(f"image.tools.{tool}", version, repo.where("image", "tools", tool))
    if image.dockerfile:
        where = repo.where("image", "dockerfile")
        name = one_line(str(_inside(repo, image.dockerfile, "image", "dockerfile")))
        content = read_text(Path(image.dockerfile), name)
        if content is None:
            raise UsageError(f"{where}: there is no Dockerfile {name}.", "Check the path.")
        yield TrustRequest("image.dockerfile", name, where, content=content)
        for copied, data in read_dockerfile(Path(image.dockerfile)).files.items():
            shown = decode_leniently(data) if len(data) <= _MAX_SHOWN_BYTES and b"\0" not in data else ""
            value = f"{copied} ({format_size(len(data))})"
            yield TrustRequest("image.copies", value, name, hashlib.sha256(data).hexdigest(), shown)


def _inside(repo: Source, path: str, *location: str) -> Path:
    assert repo.repo_root
    if not Path(path).is_relative_to(repo.repo_root):
        raise UsageError(
            f"{repo.document.subject(location)} leads outside the repository.",
            "A repository's settings can name only its own files.",
        )
    return Path(path).relative_to(repo.repo_root)
