"""Sends the images to a registry, under names that a controller with no Docker can work out for itself.

A local tag is a hash of the base image's id and of this machine's certificates too. A name in a registry is a
hash only of the settings and of this release's files.

The architecture is not part of a name. On a mixed cluster, put `kubernetes.io/arch` in `node_selector`.
"""

from dataclasses import replace

from ralph_sandbox.assets import PACKAGE_DIR, asset_dir
from ralph_sandbox.core.interaction import Progress
from ralph_sandbox.engines.protocol import Engine
from ralph_sandbox.host.system import announce
from ralph_sandbox.images.builder import Builder
from ralph_sandbox.images.dockerfile import read_dockerfile
from ralph_sandbox.images.layers import controller_layer, digest_of, files_in
from ralph_sandbox.images.recipe import Images, Recipe


def names_in_registry(recipe: Recipe, registry: str) -> tuple[str, str]:
    """The sandbox's name and the gateway's. Nothing of a project's is in the second."""
    release = files_in(asset_dir("docker"), "docker") | files_in(PACKAGE_DIR / "gateway", "gateway")
    project = read_dockerfile(recipe.dockerfile) if recipe.dockerfile else None
    own = (replace(recipe, dockerfile=None, apt=tuple(sorted(set(recipe.apt)))), recipe.agent_installs)
    of_dockerfile = project and digest_of(project.files, project.instructions)
    return (
        f"{registry}/ralph-sandbox-sandbox:{digest_of(release, (own, recipe.extra_ca, of_dockerfile))}",
        f"{registry}/ralph-sandbox-gateway:{digest_of(release, (recipe.base, recipe.extra_ca))}",
    )


def push_images(
    engine: Engine, recipe: Recipe, images: Images, registry: str, progress: Progress, with_controller: bool
) -> dict[str, str]:
    """Returns the reference by digest of each image, by its role."""
    sandbox, gateway = names_in_registry(recipe, registry)
    wanted = {"sandbox": (images.sandbox, sandbox), "gateway": (images.gateway, gateway)}
    pushed = {}
    with engine.images() as store:
        if with_controller:
            layer = controller_layer(images.gateway, recipe)
            built = Builder(store, progress, recipe.extra_ca).ensure(layer)
            wanted["controller"] = built, f"{registry}/{layer.tag}"
        for role, (image, name) in wanted.items():
            with announce(progress, f"Pushing {name}"):
                pushed[role] = store.push(image, name)
    return pushed
