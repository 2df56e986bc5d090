"""The layers of the sandbox and gateway images. Each is tagged by a hash of its parent and its own inputs.

Slow layers come first and change least, so an edit to a script or to the gateway rebuilds only the top.
Mirrors are not inputs: they change where packages come from, not which. Nor are the packages' versions, so a
layer takes in updates only when it is rebuilt.

The gateway shares the base and Python, nearly all of its size, with the sandbox. The sizes in docs/images.md
are those that `docker images` shows on amd64, with the bootstrapped Debian 13 base.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from ralph_sandbox.assets import PACKAGE_DIR, asset_dir
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.host.mirrors import certificates
from ralph_sandbox.images.dockerfile import Dockerfile, is_from
from ralph_sandbox.images.recipe import TOOLCHAINS, Recipe

SCRIPTS_LABEL = "ralph-sandbox.scripts"
CA_FILE = ".ralph-sandbox-ca.pem"
_CA_PATH = "/etc/ralph-sandbox-ca.pem"
_CA_VARIABLES = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
_APT_CA_FILE = ".ralph-sandbox-apt.conf"
# Follows each FROM of a project's Dockerfile. Unlike ENV, an ARG ends with the build.
_HOST_SETTINGS = (
    f"COPY {CA_FILE} {_CA_PATH}",
    f"COPY {_APT_CA_FILE} /etc/apt/apt.conf.d/00ralph-sandbox-ca",
    "ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL NPM_CONFIG_REGISTRY DEBIAN_FRONTEND=noninteractive "
    + " ".join(f"{name}={_CA_PATH}" for name in _CA_VARIABLES),
)


@dataclass(frozen=True)
class Layer:
    name: str
    title: str
    parent: "Layer | str"  # the layer below, or the id of a base image
    # A step runs `step.sh` with the host's mirrors. For the other kinds, `files` is a build context.
    kind: Literal["step", "dockerfile", "project"]
    files: Mapping[str, bytes] = field(repr=False)
    args: tuple[str, ...] = ()

    @property
    def parent_image(self) -> str:
        return self.parent if isinstance(self.parent, str) else self.parent.tag

    @property
    def stack(self) -> list[str]:
        """This image and all below it."""
        return [self.tag, *([self.parent] if isinstance(self.parent, str) else self.parent.stack)]

    @cached_property
    def tag(self) -> str:
        return f"ralph-sandbox-{self.name}:{digest_of(self.files, (self.parent_image, self.args))}"


def project_layer(dockerfile: Dockerfile, base: str, images: tuple[str, ...]) -> Layer:
    """A project's Dockerfile as a layer. `images`, the ids of its FROM images, make a new pull rebuild it."""
    lines = ["ARG RALPH_BASE"]
    for line in dockerfile.instructions:
        lines += [line, *(_HOST_SETTINGS if is_from(line) else ())]
    context = {
        **dockerfile.files,
        "Dockerfile": "\n".join(lines).encode(),
        _APT_CA_FILE: f'Acquire::https::CAInfo "{_CA_PATH}";\n'.encode(),
    }
    return Layer("project", "the project's Dockerfile", base, "project", context, images)


def python_layer(base: str) -> Layer:
    return _step("python", "Python", base, script("steps/packages.sh"), args=("ca-certificates", "python3"))


def tools_layer(parent: Layer | str) -> Layer:
    helper = _helpers("packages.sh")
    return _step("tools", "git, Node and the other tools", parent, script("steps/tools.sh"), files=helper)


def claude_layer(parent: Layer) -> Layer:
    return _step("claude", "Claude Code", parent, script("steps/claude.sh"))


def packages_layer(parent: Layer, names: tuple[str, ...]) -> Layer:
    names = tuple(sorted(set(names)))
    return _step("packages", ", ".join(names), parent, script("steps/packages.sh"), args=names)


def toolchain_layer(parent: Layer | str, name: str, version: str) -> Layer:
    helpers = _helpers("conda.py", "packages.sh", "node-launchers.sh")
    helpers["own.sh"] = script(f"steps/toolchains/{name}.sh")
    args = (name, version, *TOOLCHAINS[name])
    step = script("steps/toolchain.sh")
    return _step("toolchain", f"{name} {version}", parent, step, args=args, files=helpers)


def sandbox_layer(parent: Layer | str, recipe: Recipe) -> Layer:
    layer = claude_layer(tools_layer(parent))
    helpers = _helpers("node-launchers.sh", "yarn-registry.cjs")
    layer = _step("adapted", "the tools' settings", layer, script("steps/adapt.sh"), files=helpers)
    for name, version in sorted(recipe.tools):
        layer = toolchain_layer(layer, name, version)
    if recipe.apt:
        layer = packages_layer(layer, recipe.apt)
    for install in recipe.agent_installs:
        layer = _step("agent", "the agent", layer, install.encode())
    return scripts_layer(_locked("sandbox", layer, recipe))


def scripts_layer(parent: Layer | str) -> Layer:
    """The top of a sandbox image: the entry script and the keeper. A label holds their hash."""
    context = _scripts()
    context["Dockerfile"] += f"LABEL {SCRIPTS_LABEL}={digest_of(context)}\n".encode()
    return Layer("sandbox", "the sandbox image", parent, "dockerfile", context)


def scripts_digest() -> str:
    return digest_of(_scripts())


def gateway_layer(base: str, recipe: Recipe) -> Layer:
    h11 = find_spec("h11")
    if h11 is None or h11.origin is None:
        raise InfrastructureError("The h11 package is missing.", "Install ralph-sandbox again.")
    sources = {
        "ralph/ralph_sandbox/__init__.py": (PACKAGE_DIR / "__init__.py").read_bytes(),
        **_sources(PACKAGE_DIR / "gateway", "ralph_sandbox/gateway"),
        **_sources(Path(h11.origin).parent, "h11"),
        **_sources(asset_dir("docker") / "pod", "pod"),
    }
    context = {"Dockerfile": script("gateway.Dockerfile"), "ralph/": b"", **sources}
    locked = _locked("gateway", python_layer(base), recipe)
    return Layer("gateway", "the gateway image", locked, "dockerfile", context)


def controller_layer(gateway_image: str, recipe: Recipe) -> Layer:
    """ralph-sandbox itself, with git and every extra, for a controller that runs in a pod."""
    own = metadata.distribution("ralph-sandbox")
    needs = sorted({line.partition(";")[0].strip() for line in own.requires or () if "'dev'" not in line})
    step = script("steps/controller.sh")
    below = _step(
        "tooling",
        "the controller's tools",
        gateway_image,
        step,
        args=tuple(needs),
        files=_helpers("packages.sh"),
    )
    context = {
        "Dockerfile": script("controller.Dockerfile")
        + f"ENV RALPH_BASE_IMAGE={recipe.base or ''}\n".encode(),
        "app/": b"",
        "app/ralph_sandbox-0.dist-info/METADATA": f"Name: ralph-sandbox\nVersion: {own.version}\n".encode(),
        **files_in(PACKAGE_DIR, "app/ralph_sandbox"),
        **files_in(asset_dir("docker"), "app/ralph_sandbox/_assets/docker"),
        **files_in(asset_dir("policies"), "app/ralph_sandbox/_assets/policies"),
    }
    return Layer("controller", "the controller image", below, "dockerfile", context)


def files_in(folder: Path, target: str) -> dict[str, bytes]:
    """Every file below `folder`, apart from bytecode and an editor's hidden files."""
    paths = (path for path in folder.rglob("[!.]*") if path.is_file() and path.suffix != ".pyc")
    return {f"{target}/{path.relative_to(folder)}": path.read_bytes() for path in paths}


def script(name: str) -> bytes:
    return (asset_dir("docker") / name).read_bytes()


def _helpers(*names: str) -> dict[str, bytes]:
    return {name: script(f"steps/{name}") for name in names}


def _locked(name: str, parent: Layer, recipe: Recipe) -> Layer:
    trusted = {f"{index}.crt": pem.encode() for index, pem in enumerate(certificates(recipe.extra_ca))}
    return _step("locked", f"the {name}'s lockdown", parent, script("steps/lockdown.sh"), files=trusted)


def _scripts() -> dict[str, bytes]:
    docker = asset_dir("docker")
    sources: dict[str, bytes] = {}
    for folder in ("sandbox", "keeper", "pod"):
        sources |= _sources(docker / folder, folder)
    return {"Dockerfile": script("sandbox.Dockerfile"), "ralph/": b"", **sources}


def digest_of(files: Mapping[str, bytes], other_inputs: object = None) -> str:
    digest = hashlib.sha256(repr(other_inputs).encode())
    for name, data in sorted(files.items()):
        digest.update(repr((name, len(data))).encode() + data)
    return digest.hexdigest()[:16]


def _step(
    name: str,
    title: str,
    parent: Layer | str,
    step: bytes,
    *,
    args: tuple[str, ...] = (),
    files: Mapping[str, bytes] | None = None,
) -> Layer:
    scripts = {"step.sh": step, "with-mirrors.sh": script("steps/with-mirrors.sh")}
    return Layer(name, title, parent, "step", {**scripts, **(files or {})}, args)


def _sources(folder: Path, target: str) -> dict[str, bytes]:
    paths = (path for pattern in ("[!.]*.py", "[!.]*.sh") for path in folder.rglob(pattern))
    return {f"ralph/{target}/{path.relative_to(folder)}": path.read_bytes() for path in paths}
