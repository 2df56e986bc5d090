"""Policy files: their format, how a name finds one, and how they extend each other."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.config import locations
from ralph_sandbox.config.credentials import CREDENTIAL_VARIABLES
from ralph_sandbox.config.document import Document, read_toml
from ralph_sandbox.config.policy import Key, PolicyEntry
from ralph_sandbox.config.values import (
    COMMA_SEPARATED,
    Count,
    DeniedHost,
    DeniedHosts,
    ExactHosts,
    Hosts,
    Name,
    Names,
    Number,
    Restrictions,
    Size,
    Table,
    Text,
    Texts,
    VariableName,
    hosts_as_keys,
    matching,
)
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest, one_line
from ralph_sandbox.core.units import MIB
from ralph_sandbox.gateway.egress.paths import parse_prefix

_MAX_FILES = 64  # in one chain of `extends`
# A mount at, in or above one of these would hide the workspace, the gateway's sockets or our own programs.
_RESERVED = ("/workspace", "/run", "/var/run", "/opt/ralph", "/cache", "/session", "/proc", "/sys", "/dev")


def _mount_target(text: str) -> str:
    path = PurePosixPath(posixpath.normpath("/" + text.lstrip("/")))
    if not text.startswith("/") or ":" in text:
        raise ValueError(f"{text!r} must be an absolute path with no colon")
    for reserved in map(PurePosixPath, _RESERVED):
        if path.is_relative_to(reserved) or reserved.is_relative_to(path):
            raise ValueError(f"a mount at {path} would cover {reserved}; choose another, such as /mnt/data")
    return str(path)


def _not_a_credential(name: str) -> str:
    if name in CREDENTIAL_VARIABLES:
        raise ValueError(f"{name} stays outside the sandbox: the gateway adds it to the model's calls")
    return name


def _enough_bytes(size: int) -> int:
    if size < MIB:
        raise ValueError(f'{size} bytes is too little; give a unit, as in "4GB"')
    return size


_ModelPattern = Annotated[str, matching(r"[\w.:/@*-]+", "a model's name, or a pattern with *")]
_ModelPatterns = Annotated[tuple[_ModelPattern, ...], COMMA_SEPARATED]
_ServerTool = Literal["web_search", "web_fetch", "code_execution", "mcp", "url_content"]
_Registry = Literal["npm", "pip", "apt"]
_Prefix = Annotated[str, AfterValidator(parse_prefix)]
_Prefixes = Annotated[tuple[_Prefix, ...], COMMA_SEPARATED, Field(min_length=1)]
_Passed = Annotated[VariableName, AfterValidator(_not_a_credential)]


class NetworkTable(Table):
    allow: Hosts = ()
    deny: DeniedHosts = ()
    private: ExactHosts = ()
    public: bool = False
    registries: Annotated[tuple[_Registry, ...], COMMA_SEPARATED] = ()
    read_only: bool = False
    paths: Annotated[dict[DeniedHost, _Prefixes], hosts_as_keys(of_tables=False)] = Field(
        default_factory=dict
    )


class ModelTable(Table):
    # An empty list would have to mean "none" or "all", and either reading would surprise someone.
    allow: Annotated[_ModelPatterns, Field(min_length=1)] | None = None
    deny: _ModelPatterns = ()
    server_tools: Annotated[tuple[_ServerTool, ...], COMMA_SEPARATED] = ()


class ResourcesTable(Table):
    memory: Annotated[Size, AfterValidator(_enough_bytes)] | None = None
    cpus: Number | None = None
    processes: Count | None = None
    tmp: Annotated[Size, AfterValidator(_enough_bytes)] | None = None


class MountTable(Table):
    source: Text
    target: Annotated[str, AfterValidator(_mount_target)]


class SandboxTable(Table):
    hidden: Restrictions = ()
    pass_env: Annotated[tuple[_Passed, ...], COMMA_SEPARATED] = ()
    mounts: tuple[MountTable, ...] = ()
    runtime: Name | None = None


class ClaudeTable(Table):
    deny: Texts = ()


class PolicyFile(Table):
    description: str = ""
    extends: Names = ()
    network: NetworkTable | None = None
    model: ModelTable | None = None
    resources: ResourcesTable | None = None
    sandbox: SandboxTable | None = None
    claude: ClaudeTable | None = None

    def rules(self, folder: Path) -> Iterator[tuple[Key, str]]:
        for key in Key:
            table, _, name = key.partition(".")
            value = getattr(getattr(self, table, None), name, None)
            if not value:
                continue
            if key is Key.MODELS:
                yield key, " ".join(value)
            elif key is Key.PATHS:
                yield from ((key, " ".join((host, *prefixes))) for host, prefixes in value.items())
            elif key is Key.MOUNTS:
                yield from ((key, f"{locations.resolve(folder, m.source)}:{m.target}") for m in value)
            elif isinstance(value, tuple):
                yield from ((key, item) for item in value)
            else:
                yield key, "true" if value is True else f"{value:.15g}" if key is Key.CPUS else str(value)


def named_policies() -> dict[str, Path]:
    """The presets and the user's own, which cannot take a preset's name: `strict` always means strict."""
    folders = (locations.user_dir() / "policies", asset_dir("policies"))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def descriptions() -> dict[str, str]:
    documents = {name: read_toml(path, str(path)) for name, path in sorted(named_policies().items())}
    return {name: found.parse(PolicyFile).description for name, found in documents.items() if found}


def is_policy_path(reference: str) -> bool:
    return "/" in reference or reference.endswith(".toml")


def load_policy(reference: str, folder: Path, asked_at: str, repo: Path | None = None) -> list[PolicyEntry]:
    """The entries of a policy and of all that it extends. `repo` is the repository that asked, if one did."""
    name = Path(reference).name if is_policy_path(reference) else reference
    reader = _Reader(asked_at, repo)
    entries = list(reader.read(reference, folder, asked_at, ()))
    files = _without_presets(sorted(reader.seen))
    return [PolicyEntry(Key.NAME, one_line(name), asked_at, by_policy=True, files=files), *entries]


def _without_presets(paths: Iterable[Path]) -> tuple[str, ...]:
    return tuple(str(path) for path in paths if path.parent != asset_dir("policies").resolve())


@dataclass
class _Reader:
    origin: str
    repo: Path | None
    seen: set[Path] = field(default_factory=set)

    def read(
        self, reference: str, folder: Path, asked_at: str, chain: tuple[Path, ...]
    ) -> Iterator[PolicyEntry]:
        path, document = self._open(reference, folder, asked_at)
        if path in chain:
            circle = " -> ".join(step.name for step in (*chain, path))
            raise UsageError(f"{asked_at}: policies extend each other in a circle: {circle}.", "Remove one.")
        if path in self.seen:
            return
        self.seen.add(path)
        if len(self.seen) > _MAX_FILES:
            raise UsageError(f"{asked_at}: more than {_MAX_FILES} policies extend each other.", "Merge some.")
        policy = document.parse(PolicyFile)
        for parent in policy.extends:
            yield from self.read(parent, path.parent, document.where(["extends"]), (*chain, path))
        is_file = is_policy_path(reference)
        file_hash = hashlib.sha256(document.text.encode()).hexdigest() if self.repo and is_file else ""
        files = _without_presets((*chain, path))
        for key, value in policy.rules(path.parent):
            where = document.where(key.split("."))
            if self.repo and key in (Key.MOUNTS, Key.PASS_ENV):
                raise UsageError(
                    f"{where}: {key} is not a repository's to set, and {self.origin} names this policy.",
                    "Give the policy with --policy, or in your own settings.",
                )
            source = f"{where if is_file else document.name} (from {self.origin})"
            yield PolicyEntry(key, value, source, file_hash, by_policy=True, files=files)

    def _open(self, reference: str, folder: Path, asked_at: str) -> tuple[Path, Document]:
        if is_policy_path(reference):
            path = locations.resolve(folder, reference)
            inside = self.repo and path.is_relative_to(self.repo)
            name = str(path.relative_to(self.repo) if self.repo and inside else path)
        else:
            path, name = _find(reference, asked_at), f"policy {reference}"
        document = read_toml(path, one_line(name, 400))
        if document is None:
            raise UsageError(f"{asked_at}: there is no policy file {one_line(name, 400)}.", "Check the path.")
        return path, document


def _find(name: str, asked_at: str) -> Path:
    known = named_policies()
    if name not in known:
        guess = closest(name.lower(), known)
        choices = f"The policies are {', '.join(sorted(known))}; a file's name ends in .toml."
        raise UsageError(
            f"{asked_at}: there is no policy named {name!r}.", f"Did you mean {guess}?" if guess else choices
        )
    return known[name].resolve()
