"""Builds the pods, the claim and the policy of a run. No I/O."""

import random
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.kubernetes.api import Json
from ralph_sandbox.engines.protocol import (
    ADDRESS_VARIABLE,
    ROLE_LABEL,
    RUN_LABEL,
    ContainerSpec,
    Mount,
)

NETWORK_LABEL = "ralph-sandbox.network"  # none, open or canary: what network policies select
USER = 1000
CLAIM_DIR = "/claim"
STREAMS_DIR = "/run/ralph-streams"
SMALL = Resources(memory=512 * MIB, cpus=1)  # for the engine's own containers
# What each container but the hub asks the scheduler for: the hub reserves for the whole run.
# On a node that is short of CPU or memory, this makes sandboxes the first to be slowed or evicted.
_TOKEN_CPUS, _TOKEN_MEMORY = 0.01, 32 * MIB
_SELINUX_CATEGORIES = 1024

# A policy covers TCP, UDP and SCTP. What happens to other protocols is up to the CNI.
DENY_ALL: Json = {
    "metadata": {"name": "ralph-sandbox-no-network"},
    "spec": {"podSelector": {"matchLabels": {NETWORK_LABEL: "none"}}, "policyTypes": ["Ingress", "Egress"]},
}


@dataclass(frozen=True)
class Place:
    """What the pods of one run share."""

    claim: str
    node: str
    address: str  # the hub's
    helper_image: str


def script(name: str, *arguments: str) -> tuple[str, ...]:
    """The command for one of the programs in docker/pod."""
    return ("/usr/bin/python3", "-E", "-S", "-B", f"/opt/ralph/pod/{name}.py", *arguments)


def new_name(run_id: str, role: str) -> str:
    return f"ralph-{run_id}-{role}-{secrets.token_hex(4)}"


def folder_of(volume: str) -> str:
    """A volume's name is its claim, a slash, and its folder in that."""
    return volume.partition("/")[2]


def claim(run_id: str, cluster: ClusterSpec, annotations: Mapping[str, str]) -> Json:
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": str(cluster.volume_size)}},
    }
    return {
        "metadata": {
            "name": new_name(run_id, "files"),
            "labels": {RUN_LABEL: run_id},
            "annotations": annotations,
        },
        "spec": spec | ({"storageClassName": cluster.storage_class} if cluster.storage_class else {}),
    }


def hub_pod(run_id: str, cluster: ClusterSpec, image: str, claim_name: str) -> Json:
    # Later than the others, which tell the controller better than a broken stream that it was silent.
    command = script("hub", "serve", str(round(cluster.heartbeat_timeout * 1.5)))
    has_canary = cluster.network == "policy"
    cpus, memory = cluster.cpu_request, cluster.memory_request
    container = _container("main", image, command, SMALL) | {
        # The other pods must follow it. So it has to get a node with room for them, or make one appear.
        "resources": {
            "requests": _amounts(cpus, memory),
            "limits": _amounts(max(cpus, SMALL.cpus), max(memory, SMALL.memory)),
        },
        "workingDir": CLAIM_DIR,
        "volumeMounts": [{"name": "claim", "mountPath": CLAIM_DIR}],
        **({"env": [_own_address()]} if has_canary else {}),
    }
    pod = _pod(run_id, "hub", "canary" if has_canary else "none", [container], cluster)
    # Only here, and only once: otherwise the kubelet would change the mode of every file at each start.
    pod["spec"]["securityContext"] |= {"fsGroup": USER, "fsGroupChangePolicy": "OnRootMismatch"}
    pod["spec"]["volumes"] = [_claim_volume(claim_name)]
    pod["spec"]["topologySpreadConstraints"] = [
        {
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": {"matchLabels": {ROLE_LABEL: "hub"}},
        }
    ]
    return pod


def job_pod(spec: ContainerSpec, cluster: ClusterSpec, place: Place, streams: str) -> Json:
    """The pod for one `ContainerSpec`. `streams` is the claim's folder where its streams are handed over."""
    isolated = spec.network == "none"
    command = script("init", "become" if spec.own_init else "run", *spec.command)
    container = _container("main", spec.image, command, spec.resources)
    env: list[Json] = [{"name": name, "value": _literal(value)} for name, value in spec.env.items()]
    if not isolated:
        env.append(_own_address())
    elif cluster.network == "policy":
        env.append({"name": "RALPH_CANARY", "value": place.address})
    scratch = (Mount(None, folder, writable=True) for folder in ("/tmp", "/dev/shm"))
    # Each pod sees only its own streams, or a job could take the next gateway's, and with them the key.
    mounts = (*scratch, Mount(f"{place.claim}/{streams}", STREAMS_DIR), *spec.mounts)
    container["volumeMounts"], volumes = _volumes(mounts, place.claim, spec.resources.tmp)
    container |= {"env": env} if env else {}

    pod = _pod(spec.run_id, spec.role, "none" if isolated else "open", [container], cluster)
    node = {"key": "metadata.name", "operator": "In", "values": [place.node]}
    terms = {"nodeSelectorTerms": [{"matchFields": [node]}]}
    pod["spec"] |= {
        "volumes": volumes,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}},
        **({"runtimeClassName": spec.runtime} if spec.runtime else {}),
    }
    # Java and others look up their own host name.
    hosts = {"sandbox": "127.0.0.1", **spec.hosts} if isolated else spec.hosts
    pod["spec"]["hostAliases"] = [{"ip": address, "hostnames": [name]} for name, address in hosts.items()]
    if isolated:
        pod["spec"] |= {
            "hostname": "sandbox",
            "dnsPolicy": "None",
            "dnsConfig": {"nameservers": ["127.0.0.1"]},
        }
        if cluster.network == "interface":
            pod["spec"]["initContainers"] = [_link_remover(place.helper_image)]
    return pod


def pull_pod(run_id: str, cluster: ClusterSpec, images: Sequence[str]) -> Json:
    """A pod that does nothing but make its node look the images up in their registry."""
    containers = [
        _container(f"image-{number}", image, ("true",), SMALL) | {"imagePullPolicy": "Always"}
        for number, image in enumerate(images)
    ]
    return _pod(run_id, "pull", "none", containers, cluster)


def reader_pod(run_id: str, cluster: ClusterSpec, image: str, volume: str, target: str) -> Json:
    """A pod that holds one volume read-only for an hour, for the user's own `kubectl exec`."""
    container = _container("main", image, ("sleep", "3600"), SMALL)
    container["volumeMounts"], volumes = _volumes([Mount(volume, target)], volume.partition("/")[0], 0)
    pod = _pod(run_id, "reader", "none", [container], cluster)
    pod["spec"]["volumes"] = volumes
    return pod


def _pod(run_id: str, role: str, network: str, containers: list[Json], cluster: ClusterSpec) -> Json:
    labels = {RUN_LABEL: run_id, ROLE_LABEL: role, NETWORK_LABEL: network}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": new_name(run_id, role),
            "labels": labels,
            "annotations": {
                "sidecar.istio.io/inject": "false",
                "linkerd.io/inject": "disabled",
                "karpenter.sh/do-not-disrupt": "true",
            },
        },
        "spec": {
            "containers": containers,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "nodeSelector": dict(cluster.node_selector),
            "securityContext": {
                "runAsNonRoot": True,
                "runAsUser": USER,
                "runAsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
                "seLinuxOptions": {"level": _selinux_level(run_id)},
            },
        },
    }


def _selinux_level(run_id: str) -> str:
    """One level for all the pods of a run. With one each, as SELinux nodes would give, they share no file."""
    low, high = sorted(random.Random(run_id).sample(range(_SELINUX_CATEGORIES), 2))
    return f"s0:c{low},c{high}"


def _container(name: str, image: str, command: Sequence[str], limits: Resources) -> Json:
    return {
        "name": name,
        "image": image,
        # A local tag must never be looked up on Docker Hub, where anyone might have it.
        "imagePullPolicy": "IfNotPresent" if "@" in image else "Never",
        "command": [_literal(word) for word in command],
        "workingDir": "/",
        "terminationMessagePath": "/opt/ralph/closed/termination-log",
        "terminationMessagePolicy": "FallbackToLogsOnError",  # the log holds only what our scripts said
        "resources": {
            "limits": _amounts(limits.cpus, limits.memory),
            "requests": _amounts(min(_TOKEN_CPUS, limits.cpus), min(_TOKEN_MEMORY, limits.memory)),
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }


def _link_remover(image: str) -> Json:
    container = _container("remove-links", image, script("remove_links"), SMALL)
    # Only root keeps a capability across exec.
    container["securityContext"] |= {
        "runAsUser": 0,
        "runAsNonRoot": False,
        "capabilities": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
    }
    return container


def _volumes(mounts: Sequence[Mount], claim_name: str, size: int) -> tuple[list[Json], list[Json]]:
    """A container's `volumeMounts`, and its pod's `volumes`.

    Unlike on Docker, the folders in memory are mounted without `nosuid` and `nodev`.
    """
    used, volumes = [], [_claim_volume(claim_name)]
    for number, mount in enumerate(mounts):
        entry: Json = {"mountPath": mount.target} | ({} if mount.writable else {"readOnly": True})
        if mount.source is None:
            volumes.append(
                {"name": f"memory-{number}", "emptyDir": {"medium": "Memory", "sizeLimit": str(size)}}
            )
            used.append({"name": f"memory-{number}", **entry})
        else:
            used.append({"name": "claim", "subPath": folder_of(str(mount.source)), **entry})
    return used, volumes


def _claim_volume(name: str) -> Json:
    return {"name": "claim", "persistentVolumeClaim": {"claimName": name}}


def _own_address() -> Json:
    return {
        "name": ADDRESS_VARIABLE,
        "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}},
    }


def _amounts(cpus: float, memory: int) -> dict[str, str]:
    return {"cpu": f"{max(1, round(cpus * 1000))}m", "memory": str(memory)}


def _literal(text: str) -> str:
    """The kubelet would expand $(NAME), and turn $$ into $."""
    return text.replace("$", "$$")
