"""Builds Docker's request for a locked-down container, and checks that the engine really applied it.

An engine that lacks a kernel feature drops the limit with only a warning, so every container is read back
between its creation and its start.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ralph_sandbox.engines.docker.requirements import Info, is_podman
from ralph_sandbox.engines.protocol import ROLE_LABEL, RUN_LABEL, ContainerSpec, Mount

HOSTNAME = "sandbox"
CPU_PERIOD = 100_000  # microseconds


def create_request(spec: ContainerSpec, info: Info) -> dict[str, Any]:
    """The body of the engine's "create container" call."""
    limits = spec.resources
    isolated = spec.network == "none"
    # Java and others look up their own host name, and there is no resolver to ask.
    hosts = {HOSTNAME: "127.0.0.1", **spec.hosts} if isolated else spec.hosts
    mounts = (Mount(None, "/tmp", writable=True), *spec.mounts)
    return {
        "Image": spec.image,
        "Entrypoint": list(spec.command[:1]),
        "Cmd": list(spec.command[1:]),
        "Env": [f"{name}={value}" for name, value in spec.env.items()],
        "User": spec.user,
        "WorkingDir": "/",
        "Hostname": HOSTNAME if isolated else "",
        # The container still gets a network namespace of its own. Setting it up takes half of a start.
        "NetworkDisabled": isolated and not spec.sockets,
        "Labels": {RUN_LABEL: spec.run_id, ROLE_LABEL: spec.role},
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",  # nothing inside is worth holding up the engine's shutdown for
        # The engine closes the container's input when its one attached client, the controller, goes away.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "AttachStdout": True,
        "AttachStderr": True,
        "HostConfig": {
            "NetworkMode": spec.network,
            "ExtraHosts": [f"{name}:{address}" for name, address in hosts.items()],
            "ReadonlyRootfs": True,
            "CapDrop": ["ALL"],
            "SecurityOpt": ["no-new-privileges"],
            "IpcMode": "private",
            "Init": not spec.own_init,
            "Memory": limits.memory,
            "MemorySwap": limits.memory,  # no swap, where the kernel accounts for it
            "CpuPeriod": CPU_PERIOD,
            "CpuQuota": _cpu_quota(spec, info),
            "PidsLimit": limits.processes,
            "ShmSize": limits.tmp,
            "Tmpfs": {m.target: _tmpfs_options(m, spec, info) for m in mounts if m.source is None},
            "Mounts": [_mount(m) for m in mounts if m.source is not None],
            "LogConfig": {"Type": "none"},
            "Runtime": spec.runtime or "",
        },
    }


def ignored(spec: ContainerSpec, info: Info, created: Mapping[str, Any]) -> list[str]:
    """The parts of the lockdown that the inspected container lacks."""
    host = created["HostConfig"]
    read_only = {m["Destination"] for m in created["Mounts"] if not m["RW"]}
    applied = {
        "the network mode": host.get("NetworkMode") == spec.network,
        "the read-only root": host.get("ReadonlyRootfs"),
        "the removal of capabilities": _without_capabilities(created),
        "no-new-privileges": any(
            option in ("no-new-privileges", "no-new-privileges:true", "no-new-privileges=true")
            for option in host.get("SecurityOpt") or ()
        ),
        "the init process": spec.own_init or host.get("Init"),
        "the memory limit": host.get("Memory") == spec.resources.memory,
        "the CPU limit": host.get("CpuQuota") == _cpu_quota(spec, info),
        "the process limit": host.get("PidsLimit") == spec.resources.processes,
        "the user": created["Config"].get("User") == spec.user,
        "the runtime": spec.runtime in (None, host.get("Runtime")),
        "a read-only mount": all(
            m.target in read_only for m in spec.mounts if m.source is not None and not m.writable
        ),
    }
    return [part for part, held in applied.items() if not held]


def _without_capabilities(created: Mapping[str, Any]) -> bool:
    if "BoundingCaps" in created:  # Podman's
        return not created["BoundingCaps"]
    host = created["HostConfig"]
    return "ALL" in (host.get("CapDrop") or ()) and not host.get("CapAdd") and not host.get("Privileged")


def _cpu_quota(spec: ContainerSpec, info: Info) -> int:
    return round(min(spec.resources.cpus, info["NCPU"]) * CPU_PERIOD)


def _tmpfs_options(mount: Mount, spec: ContainerSpec, info: Info) -> str:
    uid, _, gid = spec.user.partition(":")
    owner = "U,notmpcopyup" if is_podman(info) else f"uid={uid},gid={gid or uid}"
    access = "rw" if mount.writable else "ro"
    # Builds and test runners execute what they unpack, and the engine's default forbids that.
    return f"{access},exec,nosuid,nodev,size={spec.resources.tmp},{owner}"


def _mount(mount: Mount) -> dict[str, Any]:
    common = {"Source": str(mount.source), "Target": mount.target, "ReadOnly": not mount.writable}
    if isinstance(mount.source, Path):
        # Before Docker 25, a file system mounted below a read-only folder would come along writable.
        return {"Type": "bind", "BindOptions": {"NonRecursive": not mount.writable}, **common}
    # Otherwise an empty volume takes on the owner of the image's folder each time that it is mounted.
    return {"Type": "volume", "VolumeOptions": {"NoCopy": True}, **common}
