"""Where and how to run on Kubernetes. Settings give it, and the engine follows it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ralph_sandbox.core.units import GIB


@dataclass(frozen=True)
class ClusterSpec:
    """The settings under `[kubernetes]`, which docs/kubernetes.md explains, and `heartbeat_timeout`.

    With no `namespace`, the context's is used. A run keeps the context and namespace that it began with.
    With no `registry`, a run builds with Docker and uses the local tags, which are never pulled: the user
    loads them onto the nodes, as with `kind load docker-image`. There is no setting for tolerations, so pods
    get them only from the cluster's own admission.
    """

    context: str | None = None
    namespace: str | None = None
    registry: str | None = None
    network: Literal["policy", "interface"] = "policy"
    storage_class: str | None = None
    volume_size: int = 30 * GIB
    cpu_request: float = 0.5
    memory_request: int = GIB
    node_selector: Mapping[str, str] = field(default_factory=dict)
    start_timeout: float = 300.0
    heartbeat_timeout: float = 60.0
