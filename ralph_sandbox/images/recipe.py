"""What goes into the images, and the images that come out."""

from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_BASE = "debian:trixie-slim"
BOOTSTRAP = "bootstrap"
# Each toolchain's conda-forge packages. The version is that of the first; all their programs go on the path.
TOOLCHAINS = {
    "node": ("nodejs",),
    "python": ("python", "pip"),
    "go": ("go", "_go_select * cgo"),
    "rust": ("rust",),
    "java": ("openjdk", "maven"),
    "ruby": ("ruby",),
    "php": ("php",),
}


@dataclass(frozen=True)
class Recipe:
    base: str | None = None
    """The user's base image, or `bootstrap`. The gateway is always built on this one."""
    project_base: str | None = None
    """The project's base image, for the sandbox only."""
    apt: tuple[str, ...] = ()
    tools: tuple[tuple[str, str], ...] = ()
    """Each toolchain's name and version."""
    dockerfile: Path | None = None
    """Builds the project's base image; it wins over `project_base`."""
    agent_install: str | None = field(default=None, repr=False)
    """A shell step run as root."""
    extra_ca: str = field(default="", repr=False)
    """PEM certificates that builds, the sandbox and the gateway trust."""


@dataclass(frozen=True)
class Images:
    """Image ids (`sha256:...`), and the tags that name them by the hash of their inputs."""

    sandbox: str
    gateway: str
    sandbox_tag: str
    gateway_tag: str
