"""Finds, pulls or bootstraps a base image."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.errors import APIError, DockerException

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.host.apt import find_mirror, reachability_settings
from ralph_sandbox.host.system import announce, distribution, failure_of, install_commands, run_as_root
from ralph_sandbox.images.builder import Builder, build_failure, image_id
from ralph_sandbox.images.layers import script
from ralph_sandbox.images.recipe import BOOTSTRAP, DEFAULT_BASE

DEBIAN_SUITE = "trixie"
UBUNTU_SUITE = "noble"
_UBUNTU_WITH_OLD_PYTHON = ("focal", "jammy")


def find_base(api: APIClient, name: str | None) -> str | None:
    if name == BOOTSTRAP:
        return image_id(api, bootstrap_tag())
    if name:
        return image_id(api, name)
    return image_id(api, DEFAULT_BASE) or image_id(api, bootstrap_tag())


def ensure_base(builder: Builder, name: str | None) -> str:
    if found := find_base(builder.api, name):
        return found
    if name != BOOTSTRAP:
        try:
            return _pull(builder, name or DEFAULT_BASE)
        except InfrastructureError as error:
            # Only the default has a stand-in: an image that the user named is never swapped for another.
            if name:
                raise
            builder.progress(error.cause)
    title = "a base image from this machine's apt mirror"
    return builder.once(bootstrap_tag(), title, lambda: _bootstrap(builder))


def _pull(builder: Builder, name: str) -> str:
    try:
        with announce(builder.progress, f"Pulling {name}"):
            errors = [event["error"] for event in _pull_events(builder, name) if "error" in event]
    except APIError as error:
        errors = [str(error.explanation)]
    if found := image_id(builder.api, name):
        return found
    raise InfrastructureError(
        f"Could not pull {name}: {' '.join(errors).rstrip('.')}.",
        "Check the name and `docker login`. RALPH_BASE_IMAGE=bootstrap needs no registry.",
    )


def _pull_events(builder: Builder, name: str) -> Iterable[dict[str, Any]]:
    pull: Callable[..., Iterable[dict[str, Any]]] = partial(builder.api.pull, name, stream=True, decode=True)
    try:
        return pull()
    except APIError:
        raise
    except DockerException as error:  # a credential helper that is gone, or whose keyring is locked
        builder.progress(f"Pulling with no login. {error}")
        return pull(auth_config={})


def _suite() -> str:
    host = distribution()
    if host is None or host[0] == "debian":
        return DEBIAN_SUITE
    return UBUNTU_SUITE if host[1] in _UBUNTU_WITH_OLD_PYTHON else host[1]


def bootstrap_tag() -> str:
    return f"ralph-sandbox-base:{_suite()}-{hashlib.sha256(script('bootstrap.sh')).hexdigest()[:16]}"


def _bootstrap(builder: Builder) -> None:
    mirror = find_mirror()
    if mirror is None:
        raise InfrastructureError(
            "This machine has no Debian or Ubuntu apt mirror to build a base image from.",
            "Set RALPH_BASE_IMAGE to a Debian or Ubuntu image that the engine has or can pull.",
        )
    _ensure_tools(builder)
    with tempfile.TemporaryDirectory(prefix="ralph-sandbox-base-") as name:
        folder = Path(name)
        (folder / "sources.list").write_text(mirror.sources(_suite()))
        (folder / "apt.conf").write_text(reachability_settings())
        (folder / "auth.conf").write_text(mirror.logins())
        if output := failure_of(["sh", str(asset_dir("docker") / "bootstrap.sh"), _suite(), name]):
            raise build_failure("the base image", output.splitlines())
        repository, tag = bootstrap_tag().split(":")
        with (folder / "base.tar").open("rb") as archive:
            builder.api.import_image_from_data(archive, repository, tag)


def _ensure_tools(builder: Builder) -> None:
    # Anyone but root builds in a user namespace.
    tools = {"mmdebstrap": "mmdebstrap"} | ({} if os.geteuid() == 0 else {"newuidmap": "uidmap"})
    if missing := [package for program, package in tools.items() if not shutil.which(program)]:
        need = f"Building a base image needs {' and '.join(missing)}."
        run_as_root(need, install_commands(missing), builder.progress, builder.ask)
