"""Checks from `docker info` whether a run can work on an engine, and says how to fix one where it cannot."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError

Info = Mapping[str, Any]  # the reply to `docker info`

_CONTROLLERS = {"CpuCfsQuota": "cpu", "MemoryLimit": "memory", "PidsLimit": "pids"}
# What runc and crun say when they are asked for a limit whose controller they were not given.
_NO_CONTROLLER = re.compile(r"\b(cpu|memory|pids)\.max\b|controller .(cpu|memory|pids). is not available")


def has_option(info: Info, name: str) -> bool:
    return any(option.split(",")[0] == f"name={name}" for option in info.get("SecurityOptions") or ())


def is_podman(info: Info) -> bool:
    return "BuildahVersion" in info


def require_usable(info: Info) -> None:
    if str(info.get("DockerRootDir")).startswith("/var/snap/") and has_option(info, "apparmor"):
        raise InfrastructureError(
            "This Docker is the snap. Its AppArmor profile stops every container that has no-new-privileges, "
            "and no sandbox runs without that.",
            "Replace it: `sudo snap remove docker`, which takes its images and volumes along, then "
            "`sudo apt-get install docker.io`.",
        )
    if has_option(info, "userns"):
        raise InfrastructureError(
            "This Docker has userns-remap on, so it refuses the host's network, which the gateway and the "
            "image builds need.",
            "Point DOCKER_HOST at another engine, such as a rootless one. Or take userns-remap out of "
            "/etc/docker/daemon.json and restart Docker.",
        )
    # Podman reports these fields wrongly, so it is checked when its first container starts.
    missing = [name for key, name in _CONTROLLERS.items() if info.get(key) is False]
    if missing and not is_podman(info):
        raise InfrastructureError(
            f"This engine cannot limit a sandbox. It lacks the cgroup controllers: {', '.join(missing)}.",
            advice_for_limits(info),
        )


def advice_for_limits(info: Info) -> str:
    if not has_option(info, "rootless"):
        return (
            "Enable the cpu, memory and pids controllers in the engine's kernel, or in the container that it "
            "runs in. On a Raspberry Pi, add cgroup_enable=memory to cmdline.txt."
        )
    if str(info.get("CgroupVersion")) != "2":
        return "A rootless engine needs cgroup v2: boot with systemd.unified_cgroup_hierarchy=1."
    if info.get("CgroupDriver") != "systemd":
        return (
            "A rootless engine needs systemd's cgroup driver: install dbus-user-session, log in again, and "
            "start the engine with `systemctl --user`."
        )
    return (
        "Have systemd delegate them: run `sudo systemctl edit user@.service`, write "
        "`Delegate=cpu cpuset io memory pids` under `[Service]`, and reboot."
    )


@contextmanager
def explain_missing_controllers(info: Info) -> Iterator[None]:
    """Adds advice to a start that fails for lack of a cgroup controller. Some engines show that no sooner."""
    try:
        yield
    except InfrastructureError as error:
        if _NO_CONTROLLER.search(error.cause):
            cause = f"The engine lacks a cgroup controller for the sandbox's limits. {error.cause}"
            raise InfrastructureError(cause, advice_for_limits(info)) from error
        raise
