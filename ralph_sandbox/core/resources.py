"""A container's resource limits. Policies set them and engines enforce them."""

from dataclasses import dataclass

from ralph_sandbox.core.units import MIB


@dataclass(frozen=True)
class Resources:
    memory: int = 4096 * MIB
    cpus: float = 2.0
    processes: int = 1024
    tmp: int = 1024 * MIB
