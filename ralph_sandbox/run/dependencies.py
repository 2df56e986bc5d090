"""Keeps what the set-up command downloaded, so that later runs and clean checkouts need not fetch it again.

Only a set-up on the user's own commit fills the cache, before any agent has run. Everything else gets a copy,
so no agent can write to it. Set-up always runs in full, and a dependency that the project no longer
declares is missing, just as it would be with no cache. cache_scripts.py says what an archive holds.

A set-up under `--from` or `--in-place`, or in a `shell` on a run, never fills it. But the user's own commit
takes in their working tree, which after an `--in-place` run holds the agent's changes.
"""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import IO

from ralph_sandbox.core.units import MIB, format_size
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Exit, Mount, Output
from ralph_sandbox.run import cache_scripts
from ralph_sandbox.run.recorder import Recorder
from ralph_sandbox.run.spec import RunSpec
from ralph_sandbox.sandbox.job import CACHE_DIR, WORKSPACE
from ralph_sandbox.sandbox.sandbox import SandboxSpec
from ralph_sandbox.store.dependencies import Archive, Archives
from ralph_sandbox.store.runs import Store
from ralph_sandbox.workspace import local
from ralph_sandbox.workspace.rules import MANIFESTS, Globs

SILENCE_SECONDS = 600
# Beside the manifests, these say where packages come from, or what a set-up command does.
_SHAPING = (*MANIFESTS, ".npmrc", ".yarnrc", ".pnpmfile.cjs", "uv.toml", "tox.ini", "Makefile", "justfile")


class _NotSavedError(Exception):
    """The archive was not stored. Its text, if it has any, is shown to the user."""


class DependencyCache:
    """No sandbox may be running during a call. `stopping` is polled during a copy, and can end it early."""

    def __init__(self, engine: Engine, spec: RunSpec, sandbox_spec: SandboxSpec, recorder: Recorder) -> None:
        self._engine = engine
        self._spec = spec
        self._sandbox = sandbox_spec
        self._recorder = recorder
        self._state = recorder.state
        self._archives = Archives(Store().root)
        terms = recorder.state.terms
        self._project = None if terms.in_place else cache_scripts.npm_project(terms.setup or "", terms.folder)

    def copy_into(self, volume: str, workspace: Sequence[Mount], stopping: Callable[[], object]) -> bool:
        """Replaces the volume's files with the cached ones. False if there are none."""
        archive = self._find()
        if archive is None:
            return False
        container = self._start(cache_scripts.unpack(self._project, archive.size), volume, workspace, True)
        try:
            with self._archives.open(archive) as file:
                while piece := file.read(MIB):
                    if stopping():
                        return False
                    container.send(piece)
            unpacked = container.read(SILENCE_SECONDS) == Exit(0)
        except FileNotFoundError:  # another run has just removed it to make room
            return False
        finally:
            container.remove()
        if not unpacked:
            archive.path.unlink(missing_ok=True)
            self._recorder.warn("The cached dependencies could not be unpacked, so they were thrown away.")
        return unpacked

    def fill_from(self, volume: str, workspace: Sequence[Mount], stopping: Callable[[], object]) -> None:
        """Caches the downloads of a set-up that just passed, unless an agent may have influenced them."""
        state, settings = self._state, self._spec.config.settings
        assert state.seed
        own_commit = state.commit == state.seed.base and not (self._spec.start or state.terms.in_place)
        if settings.no_cache or state.iterations or not own_commit:
            return
        container = self._start(cache_scripts.pack(self._project), volume, workspace, False)
        try:
            with self._archives.adding(self._key, state.seed.head or "", settings.max_cache_size) as file:
                _receive(container, file, settings.max_cache_size, stopping)
        except (_NotSavedError, OSError) as error:
            if str(error):
                self._recorder.warn(f"The dependencies were not cached for later: {error}.")
        finally:
            container.remove()

    def _find(self) -> Archive | None:
        """An archive made at this commit or an ancestor. Another branch's set-up may have run other code."""
        if self._spec.config.settings.no_cache:
            return None
        assert self._state.seed
        repo, base = self._spec.repo, self._state.seed.base
        archives = self._archives.with_key(self._key)
        return next(
            (found for found in archives if not found.commit or repo.contains(base, found.commit)), None
        )

    @cached_property
    def _key(self) -> str:
        """A hash of all that affects the downloads, with the files as they were at the run's start."""
        assert self._state.seed
        spec, sandbox, setup = self._spec, self._sandbox, self._state.terms.setup or ""
        shaping, words = Globs(_SHAPING), re.findall(r"[\w./-]+", setup)
        named = {os.path.normpath(Path(sandbox.folder, word)) for word in words}
        files = local.committed(spec.repo, spec.parent_base or self._state.seed.base)
        env, dotfiles = sorted(sandbox.env.items()), sorted(sandbox.files.items())
        parts = (
            (str(spec.repo.root), sandbox.folder, setup, spec.rules.hidden, spec.rules.include),
            sorted((path, version) for path, version in files.items() if path in shaping or path in named),
            (sandbox.image, sandbox.mounts, sandbox.services, env, dotfiles),
            spec.config.policy.reach,
        )
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

    def _start(self, script: str, volume: str, workspace: Sequence[Mount], writable: bool) -> Container:
        tree = [replace(mount, writable=writable) for mount in workspace if mount.target == WORKSPACE]
        container = ContainerSpec(
            self._sandbox.run_id,
            "cache",
            self._sandbox.image,
            ("/bin/sh", "-c", f"exec 2>/dev/null; {script}"),
            (Mount(volume, CACHE_DIR, writable), *(tree if self._project else ())),
            user=self._sandbox.user,
            runtime=self._sandbox.runtime,
            sockets=False,
        )
        return self._engine.start(container)


def _receive(container: Container, file: IO[bytes], limit: int, stopping: Callable[[], object]) -> None:
    size = 0
    while isinstance(piece := container.read(SILENCE_SECONDS), Output):
        file.write(piece.data)
        if file.tell() > limit:
            raise _NotSavedError(f"they take more than max_cache_size, which is {format_size(limit)}")
        if file.tell() // MIB > size // MIB and stopping():
            raise _NotSavedError
        size = file.tell()
    if piece != Exit(0):
        raise _NotSavedError(f"some of the files in {CACHE_DIR} could not be read")
