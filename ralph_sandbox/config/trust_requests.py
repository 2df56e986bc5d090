"""Finds what a repository's own files would widen, beyond what the user's settings already give."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ralph_sandbox.config.document import read_text
from ralph_sandbox.config.policy import ACCESS, RESOURCES, Entry, Key, Policy
from ralph_sandbox.config.settings import DEFAULT_MAX_COST, DEFAULT_MAX_ITERATIONS, Settings
from ralph_sandbox.config.sources import Source
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode_leniently, one_line
from ralph_sandbox.core.units import format_cost, format_duration, format_size
from ralph_sandbox.images.dockerfile import read_dockerfile

LIMITS = (
    "max_iterations", "max_cost", "max_tokens", "max_time", "iteration_timeout", "idle_timeout",
    "verify_timeout", "max_stalls", "max_calls_per_hour", "max_context", "max_workspace_size",
)  # fmt: skip
# A repository may set these freely: they tighten, or act inside the sandbox only. Its `allow` and `policy`
# are judged as policy entries. Any other setting, a new one included, needs trust.
_HARMLESS = (
    "completion_promise", "verify", "setup", "protect", "deny", "model", "effort", "keep_context", "services",
    "allow", "policy", "scope", "env", "no_cache",
)  # fmt: skip
# A prompt or task list enters the sandbox even if git ignores it, so `prompt = ".env"` is an included file.
# A `token.txt` would pass for a prompt, but not for a list.
_USUAL_SUFFIXES = {"prompt": (".md",), "tasks": (".md", ".txt", ".json")}
_MAX_SHOWN_BYTES = 8192  # of a file that a Dockerfile copies: a script, but not a lock file
_UNSET = {"max_iterations": DEFAULT_MAX_ITERATIONS, "max_cost": DEFAULT_MAX_COST}


@dataclass(frozen=True)
class TrustRequest:
    """One thing that a repository asks for."""

    key: str
    value: str
    source: str
    exact: str = ""  # what else must stay the same: a file's hash, or the value before rounding
    content: str = ""  # the text of a Dockerfile, or of a file that it copies
    entry: Entry | None = None  # if it is a policy's, and not a setting

    @property
    def hash(self) -> str:
        return hashlib.sha256(repr((self.key, self.value, self.exact, self.content)).encode()).hexdigest()


def show_setting(name: str, value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, int | float):
        return str(value)
    if name == "max_cost":
        return format_cost(value)
    if name.endswith(("_time", "_timeout")):
        return format_duration(value)
    return (
        format_size(int(value))
        if name.endswith(("_size", "_space", "memory", "tmp"))
        else f"{value or 'no limit'}"
    )


def policy_requests(
    repo: Sequence[Entry], user: Sequence[Entry], explicit: Sequence[Entry] = ()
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
                str(entry.key), entry.shown, entry.source, entry.value + entry.file_hash, entry=entry
            )


def setting_requests(
    repo: Source, user: Settings, overridden: frozenset[str] = frozenset()
) -> Iterator[TrustRequest]:
    for name in Settings.model_fields:
        if not repo.gives(name) or name in _HARMLESS:
            continue
        value = getattr(repo.settings, name)
        if name == "image":  # a table: a stronger source may replace only a part of it
            yield from _image_requests(repo)
        elif name in overridden:
            continue
        elif name == "include":
            yield from (
                TrustRequest(name, glob, repo.where(name)) for glob in value if glob not in user.include
            )
        elif name in _USUAL_SUFFIXES:
            path = _inside(repo, value, name)
            if path.suffix.lower() not in _USUAL_SUFFIXES[name] or ".git" in path.parts:
                yield TrustRequest(name, str(path), repo.where(name))
        elif _widens(name, value, getattr(user, name)):
            yield TrustRequest(name, show_setting(name, value), repo.where(name), repr(value))


def _widens(name: str, value: float, own: float | None) -> bool:
    if name in LIMITS:
        return (value or math.inf) > ((_UNSET.get(name) if own is None else own) or math.inf)
    if name == "min_free_space":
        return value < (own or 0)
    return bool(value) and value != own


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
