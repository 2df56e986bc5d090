"""The `Engine` protocol over one namespace of a cluster. Docker still builds the images."""

import json
import re
import secrets
import shlex
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import ClassVar

from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import InfrastructureError, UsageError
from ralph_sandbox.core.interaction import Progress
from ralph_sandbox.engines.kubernetes import kubeconfig, manifests
from ralph_sandbox.engines.kubernetes.api import CLAIMS, PODS, POLICIES, Api, ClusterApiError
from ralph_sandbox.engines.kubernetes.pods import Pods
from ralph_sandbox.engines.kubernetes.run_pods import RunPods
from ralph_sandbox.engines.kubernetes.watch import PodWatch
from ralph_sandbox.engines.protocol import (
    ROLE_LABEL,
    RUN_LABEL,
    SANDBOX_USER,
    Container,
    ContainerSpec,
    Engine,
    ImageStore,
)

OLDEST_VERSION = (1, 30)  # its streams can be half closed
ABANDONED_AFTER = timedelta(hours=1)  # longer than any pull


class KubernetesEngine:
    # Kept for the whole process, so that the jobs of a batch and the lanes of a run ask only once.
    _digests: ClassVar[dict[tuple[str, ...], list[str]]] = {}
    _with_policy: ClassVar[set[tuple[str | None, str | None]]] = set()

    def __init__(self, cluster: ClusterSpec, notify: Progress, builder: Callable[[], Engine]) -> None:
        connection = kubeconfig.connect(cluster.context)
        namespace = cluster.namespace or connection.namespace
        self._cluster = replace(cluster, context=connection.context, namespace=namespace)
        self._api = Api(connection.client, namespace)
        self._version: str = self._api.version().get("gitVersion", "")
        self._pods = Pods(self._api, self._cluster, notify)
        self._builder = builder
        self._helper_image = ""
        self._runs: dict[str, RunPods] = {}
        self._lock = threading.Lock()

    def describe(self) -> str:
        if tuple(map(int, re.findall(r"\d+", self._version)[:2])) < OLDEST_VERSION:
            raise InfrastructureError(
                f"The cluster runs Kubernetes {self._version}.", "It needs 1.30 or later."
            )
        cluster = self._cluster
        return f"Kubernetes {self._version}, namespace {cluster.namespace}, network = {cluster.network}"

    def memory(self) -> None:
        return None

    def cluster(self) -> ClusterSpec:
        return self._cluster

    def start(self, spec: ContainerSpec) -> Container:
        _require_usual_user(spec.user)
        for mount in spec.mounts:
            if isinstance(mount.source, Path):
                raise _cannot_mount(mount.source)
        assert self._helper_image
        self._ensure_policy()
        return self._run(spec.run_id).start(spec, self._helper_image)

    def images(self) -> AbstractContextManager[ImageStore]:
        try:
            return self._builder().images()
        except InfrastructureError as error:
            step = "Set `registry` under [kubernetes], to use images that were built and pushed elsewhere."
            raise InfrastructureError(f"Docker builds the images. {error.cause}", step) from error

    def find_pushed(self, names: Sequence[str]) -> list[str]:
        """Has a node pull them, so that this process needs no login for the registry, and no way to it."""
        if known := self._digests.get(tuple(names)):
            return known
        self._remove_old_pull_pods()
        owner = f"pull-{secrets.token_hex(4)}"
        pod = manifests.pull_pod(owner, self._cluster, names)
        name = pod["metadata"]["name"]
        with PodWatch(self._api, owner) as watch:

            def pulled() -> list[str]:
                statuses = watch.pod(name).get("status", {}).get("containerStatuses", ())
                found = [
                    each["imageID"].partition("@")[2] for each in sorted(statuses, key=lambda s: s["name"])
                ]
                return found if all(found) else []

            try:
                self._pods.create(pod)
                self._pods.await_start(pod, watch, lambda seconds: watch.wait(pulled, seconds))
                digests = pulled()
            finally:
                self._pods.delete(name, at_once=True)
        found = [f"{tag.rpartition(':')[0]}@{digest}" for tag, digest in zip(names, digests, strict=True)]
        return self._digests.setdefault(tuple(names), found)

    def use_helper_image(self, image: str) -> None:
        self._helper_image = image

    def command_line(self, image: str, volume: str, target: str, command: str) -> str:
        run_id = volume.partition("/")[0].removeprefix("ralph-").rpartition("-files-")[0]
        pod = manifests.reader_pod(run_id, self._cluster, image, volume, target)
        context = ["--context", self._cluster.context] if self._cluster.context else []
        kubectl, name = shlex.join(["kubectl", *context, "-n", self._api.namespace]), pod["metadata"]["name"]
        manifest = shlex.quote(json.dumps(pod, separators=(",", ":")))
        return (
            f"{kubectl} delete --ignore-not-found pod/{name} && echo {manifest} | {kubectl} create -f - && "
            f"{kubectl} wait --for=condition=Ready --timeout=10m pod/{name} && "
            f"{kubectl} exec {name} -- {command}"
        )

    def ensure_volume(self, run_id: str, purpose: str, owner: str = SANDBOX_USER) -> str:
        return self.ensure_volumes(run_id, {purpose: owner})[purpose]

    def ensure_volumes(self, run_id: str, owners: Mapping[str, str]) -> dict[str, str]:
        for owner in owners.values():
            _require_usual_user(owner)
        return self._run(run_id).ensure_volumes(owners)

    def has_volume(self, run_id: str, purpose: str) -> bool:
        return self._run(run_id).has_volume(purpose)

    def remove_volume(self, run_id: str, purpose: str) -> None:
        self._run(run_id).remove_volume(purpose)

    def remove_containers(self, run_id: str) -> None:
        self._run(run_id).remove_containers()

    def remove_volumes(self, run_id: str) -> None:
        self._run(run_id).remove_volumes()

    def run_ids(self) -> set[str]:
        selector = f"{RUN_LABEL},{ROLE_LABEL}!=pull"
        owned = (
            each for kind in (PODS, CLAIMS) for each in self._api.list(kind, labelSelector=selector)["items"]
        )
        found = (each["metadata"] for each in owned)
        return {each["labels"][RUN_LABEL] for each in found if not each.get("deletionTimestamp")}

    def user_owning(self, path: Path) -> str:
        raise _cannot_mount(path)

    def _run(self, run_id: str) -> RunPods:
        with self._lock:
            return self._runs.setdefault(run_id, RunPods(self._pods, run_id))

    def _remove_old_pull_pods(self) -> None:
        """They belong to no run, so `clean` would not know whether one is in use."""
        for pod in self._api.list(PODS, labelSelector=f"{ROLE_LABEL}=pull")["items"]:
            created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
            if datetime.now(UTC) - created > ABANDONED_AFTER:
                self._pods.delete(pod["metadata"]["name"], at_once=True)

    def _ensure_policy(self) -> None:
        place = (self._cluster.context, self._cluster.namespace)
        if self._cluster.network == "policy" and place not in self._with_policy:
            # An administrator may have made one instead. Either way, only the canary shows that it holds.
            with suppress(ClusterApiError):
                self._api.create(POLICIES, manifests.DENY_ALL, "the network policy")
            self._with_policy.add(place)


def _cannot_mount(path: Path) -> UsageError:
    return UsageError(f"A pod cannot mount {path} from this machine.", "Use --engine docker.")


def _require_usual_user(user: str) -> None:
    if user != SANDBOX_USER:
        raise UsageError(f"Pods run as the user {SANDBOX_USER}, and not as {user}.", "Use --engine docker.")
