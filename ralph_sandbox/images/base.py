"""Finds, pulls or bootstraps a base image."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Confirm
from ralph_sandbox.engines.protocol import ImageStore
from ralph_sandbox.host.apt import find_mirror, reachability_settings
from ralph_sandbox.host.system import announce, distribution, failure_of, install_commands, run_as_root
from ralph_sandbox.images.builder import Builder, build_failure
from ralph_sandbox.images.layers import script
from ralph_sandbox.images.recipe import BOOTSTRAP, DEFAULT_BASE

DEBIAN_SUITE = "trixie"
UBUNTU_SUITE = "noble"
_UBUNTU_WITH_OLD_PYTHON = ("focal", "jammy")


def find_base(store: ImageStore, name: str | None) -> str | None:
    if name == BOOTSTRAP:
        return store.find(bootstrap_tag())
    if name:
        return store.find(name)
    return store.find(DEFAULT_BASE) or store.find(bootstrap_tag())


def ensure_base(builder: Builder, ask: Confirm, name: str | None) -> str:
    if found := find_base(builder.store, name):
        return found
    if name != BOOTSTRAP:
        try:
            return _pull(builder, name or DEFAULT_BASE)
        except InfrastructureError as error:
            # Only the default has a fallback: an image that the user named is never swapped for another.
            if name:
                raise
            builder.progress(error.cause)
    title = "a base image from this machine's apt mirror"
    return builder.build_once(bootstrap_tag(), title, lambda: _bootstrap(builder, ask))


def _pull(builder: Builder, name: str) -> str:
    with announce(builder.progress, f"Pulling {name}"):
        errors = builder.store.pull(name, builder.progress)
    if found := builder.store.find(name):
        return found
    raise InfrastructureError(
        f"Could not pull {name}: {' '.join(errors).rstrip('.')}.",
        "Check the name and `docker login`. RALPH_BASE_IMAGE=bootstrap needs no registry.",
    )


def _suite() -> str:
    host = distribution()
    if host is None or host[0] == "debian":
        return DEBIAN_SUITE
    return UBUNTU_SUITE if host[1] in _UBUNTU_WITH_OLD_PYTHON else host[1]


def bootstrap_tag() -> str:
    return f"ralph-sandbox-base:{_suite()}-{hashlib.sha256(script('bootstrap.sh')).hexdigest()[:16]}"


def _bootstrap(builder: Builder, ask: Confirm) -> None:
    mirror = find_mirror()
    if mirror is None:
        raise InfrastructureError(
            "This machine has no Debian or Ubuntu apt mirror to build a base image from.",
            "Set RALPH_BASE_IMAGE to a Debian or Ubuntu image that the engine has or can pull.",
        )
    _ensure_tools(builder, ask)
    with tempfile.TemporaryDirectory(prefix="ralph-sandbox-base-") as name:
        folder = Path(name)
        (folder / "sources.list").write_text(mirror.sources(_suite()))
        (folder / "apt.conf").write_text(reachability_settings())
        (folder / "auth.conf").write_text(mirror.logins())
        if output := failure_of(["sh", str(asset_dir("docker") / "bootstrap.sh"), _suite(), name]):
            raise build_failure("the base image", output.splitlines())
        with (folder / "base.tar").open("rb") as archive:
            builder.store.import_archive(bootstrap_tag(), archive)


def _ensure_tools(builder: Builder, ask: Confirm) -> None:
    # Anyone but root builds in a user namespace.
    tools = {"mmdebstrap": "mmdebstrap"} | ({} if os.geteuid() == 0 else {"newuidmap": "uidmap"})
    if missing := [package for program, package in tools.items() if not shutil.which(program)]:
        need = f"Building a base image needs {' and '.join(missing)}."
        run_as_root(need, install_commands(missing), builder.progress, ask)
