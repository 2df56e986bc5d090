"""Merges every source of settings and policy, and lists what the repository needs trust for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ralph_sandbox.config import locations, sources
from ralph_sandbox.config.claude_rules import read_claude_rules
from ralph_sandbox.config.policy import RESTRICTIONS, Key, Policy, PolicyEntry
from ralph_sandbox.config.policy_files import load_policy
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.config.sources import Source
from ralph_sandbox.config.trust_requests import TrustRequest, image_parts, policy_requests, setting_requests
from ralph_sandbox.workspace.rules import glob_from


@dataclass(frozen=True)
class MergedSources:
    """The configuration as it will be if the user accepts every trust request."""

    settings: Settings
    policy: Policy
    explicit: frozenset[str]  # the settings given for this run alone: by a flag, a variable or a batch file
    requests: tuple[TrustRequest, ...]
    warnings: tuple[str, ...]
    overrides: tuple[dict[str, Any], ...]  # the sources of `explicit`, strongest first


def merge_sources(folder: Path, flags: Mapping[str, object], job: tuple[Source, ...] = ()) -> MergedSources:
    """Reads and merges the sources for the project in `folder`. `job` is a batch file's, strongest first."""
    warnings = sources.check_variables()
    explicit = [sources.from_flags(flags), *job, sources.from_variables()]
    repo, user, proxy = sources.from_repo(folder), sources.from_user(), sources.from_host_proxy()
    outer = sources.from_outer_folders(folder)
    claude = read_claude_rules(folder)
    names = frozenset(name for source in explicit for name in source.settings.model_fields_set)

    of_user = entries_of(user)
    of_outer = [entry for source in outer for entry in entries_of(source) if entry.key in RESTRICTIONS]
    of_repo = [*claude.entries, *of_outer, *entries_of(repo)]
    if "policy" in names:
        of_repo = [entry for entry in of_repo if not entry.by_policy or entry.key in RESTRICTIONS]
    of_explicit = [entries_of(source) for source in reversed(explicit)]
    policy = Policy()
    for source, entries in zip(
        (user, repo, *reversed(explicit)), (of_user, of_repo, *of_explicit), strict=True
    ):
        policy = overlay(policy, source, entries)
    if policy.read_only and _lifts_read_only(repo):
        warnings.append(
            f"{repo.where('read_only')}: a repository cannot switch read_only off. Use --no-read-only."
        )
    policy = policy.extended(list(_hidden_in_subfolders(policy, folder)))

    protected = Settings(protect=tuple(glob for source in outer for glob in source.settings.protect))
    settings = sources.merge([*explicit, repo, sources.from_settings(protected), user, proxy])
    # Always a subset of `all_trust_requests`, so after `trust` no run has to ask, whatever its flags.
    requests = (
        *policy_requests(of_repo, of_user, settings, [entry for entries in of_explicit for entry in entries]),
        *setting_requests(repo, user.settings, names.union(*map(image_parts, explicit))),
    )
    overrides = tuple(map(sources.to_stored, explicit))
    return MergedSources(settings, policy, names, requests, (*warnings, *claude.warnings), overrides)


def all_trust_requests(folder: Path, claude_settings: bool = True) -> list[TrustRequest]:
    """What the repository asks for beyond the user's own file, with no flag or variable."""
    repo, user = sources.from_repo(folder), sources.from_user()
    entries = [*(read_claude_rules(folder).entries if claude_settings else ()), *entries_of(repo)]
    return [
        *policy_requests(entries, entries_of(user), user.settings),
        *setting_requests(repo, user.settings),
    ]


def overlay(policy: Policy, source: Source, entries: Sequence[PolicyEntry]) -> Policy:
    """Adds a stronger source's entries. Only the user can switch read-only off: a repository cannot."""
    policy = policy.overlaid(entries)
    return policy.without(Key.READ_ONLY) if _lifts_read_only(source) and not source.repo_root else policy


def _lifts_read_only(source: Source) -> bool:
    return source.gives("read_only") and not source.settings.read_only


def entries_of(source: Source) -> list[PolicyEntry]:
    return [*_policies(source), *_network(source)]


def _hidden_in_subfolders(policy: Policy, folder: Path) -> Iterator[PolicyEntry]:
    """Repeats a policy's hidden paths under the project's folder, since they may be meant from there."""
    for step in locations.up_to_root(folder, locations.enclosing_root(folder))[:-1]:
        for entry in policy.entries:
            if entry.key is Key.HIDDEN and entry.by_policy and "/" in entry.value.rstrip("/"):
                yield replace(entry, value=glob_from(locations.from_root(step), entry.value))


def _policies(source: Source) -> Iterator[PolicyEntry]:
    for reference in source.settings.policy if source.gives("policy") else ():
        yield from load_policy(reference, source.folder, source.where("policy"), source.repo_root)


def _network(source: Source) -> Iterator[PolicyEntry]:
    if source.settings.read_only:
        yield PolicyEntry(Key.READ_ONLY, "true", source.where("read_only"))
    for key, name in ((Key.ALLOW, "allow"), (Key.DENY, "deny")):
        if hosts := getattr(source.settings, name):
            where = source.where(name)
            yield from (PolicyEntry(key, host, where) for host in hosts)
