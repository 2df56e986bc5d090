"""Reads a project's configuration from its files, variables and flags, and asks for trust."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.config import locations, sources, trust
from ralph_sandbox.config.machine import read_machine
from ralph_sandbox.config.merge import merge_sources
from ralph_sandbox.config.policy import Policy
from ralph_sandbox.config.run_config import (
    Config,
)
from ralph_sandbox.config.sources import Source
from ralph_sandbox.config.trust_requests import TrustRequest
from ralph_sandbox.core.interaction import Confirm


def load_config(
    folder: Path,
    flags: Mapping[str, object],
    ask: Confirm | None = None,
    *,
    job: tuple[Source, ...] = (),
    offline: bool = False,
) -> Config:
    """Loads a project's configuration, asking for trust. `offline`: make no request to a registry."""
    return _read_config(folder, flags, ask, job).finalised(offline)


def reload_config(config: Config, root: Path, flags: Mapping[str, object], ask: Confirm) -> Config:
    """Reads every file of a run again, asking for trust. The run's flags still override the files."""
    earlier = tuple(map(sources.from_stored, config.overrides))
    return config.replaced_by(_read_config(root / config.folder, flags, ask, earlier))


def _read_config(
    folder: Path, flags: Mapping[str, object], ask: Confirm | None, job: tuple[Source, ...]
) -> Config:
    folder = folder.resolve()
    machine = read_machine()
    found = merge_sources(folder, flags, job)
    # Before the question: nobody should be asked to trust what cannot run.
    machine.refuse_forbidden(found.settings, found.policy)
    trust.require(folder, found.requests, ask)
    config = Config(found.settings, found.policy, machine, found.explicit, found.warnings)
    return replace(config, folder=locations.from_root(folder), overrides=found.overrides)


def preview_config(
    root: Path, flags: Mapping[str, object], offline: bool
) -> tuple[Config, list[TrustRequest]]:
    """Loads the configuration for display. Rules that lack trust are left out, and returned."""
    root = root.resolve()
    found = merge_sources(root, flags)
    waiting = trust.untrusted(root, found.requests)
    left_out = {request.entry for request in waiting}
    policy = Policy(tuple(entry for entry in found.policy.entries if entry not in left_out))
    config = Config(found.settings, policy, read_machine(), found.explicit, found.warnings)
    return config.finalised(offline), waiting
