"""What goes into the images, and the images that come out."""

from dataclasses import dataclass, field
from pathlib import Path

DEFAULT_BASE = "debian:trixie-slim"
BOOTSTRAP = "bootstrap"
# Each toolchain's conda-forge packages. The version is that of the first; all their programs go on the path.
# In MB, their layers add about: node 170, python 180, go 310, rust 800, java 570, ruby 90 and php 270.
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
    base: str | None = None  # the user's base image, or `bootstrap`; the gateway is always built on it
    project_base: str | None = None  # the project's base image, for the sandbox only
    apt: tuple[str, ...] = ()
    tools: tuple[tuple[str, str], ...] = ()  # each toolchain's name and version
    dockerfile: Path | None = None  # builds the project's base image, in place of `project_base`
    agent_installs: tuple[str, ...] = field(default=(), repr=False)  # shell scripts, run as root
    extra_ca: str = field(default="", repr=False)  # PEM certificates that builds and both images trust


@dataclass(frozen=True)
class Images:
    """What the engine starts (for Docker, `sha256:...`), and tags that are the hash of the images' inputs."""

    sandbox: str
    gateway: str
    sandbox_tag: str
    gateway_tag: str
