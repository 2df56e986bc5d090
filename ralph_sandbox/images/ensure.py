"""The sandbox and gateway images for a recipe: found if they exist, built if not."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial

from docker import APIClient
from docker.errors import DockerException

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.engines.docker.client import CHECK_ENGINE, connect
from ralph_sandbox.images import layers, retention
from ralph_sandbox.images.base import ensure_base, find_base
from ralph_sandbox.images.builder import Builder, image_id, inspect
from ralph_sandbox.images.dockerfile import read_dockerfile
from ralph_sandbox.images.recipe import Images, Recipe

# Committing or importing a large layer on a slow disk far outlasts the client's usual deadline.
REQUEST_SECONDS = 1800


class _NoBaseError(Exception):
    pass


def ensure_images(recipe: Recipe, progress: Progress, ask: Confirm = lambda question: None) -> Images:
    """`ask` is used only if bootstrapping a base needs a package that the user must install with sudo."""
    with _engine() as api:
        builder = Builder(api, progress, ask, recipe.extra_ca)
        sandbox, gateway = _plan(recipe, partial(ensure_base, builder))
        gateway_id = builder.ensure(gateway)  # first: it is quick, and refuses a base that is too old
        images = Images(builder.ensure(sandbox), gateway_id, sandbox.tag, gateway.tag)
        if builder.built or retention.mark_is_due(api, sandbox.tag):
            retention.mark_used(api, {*sandbox.stack, *gateway.stack})
            retention.remove_unused(api, datetime.now(UTC) - retention.KEEP_UNUSED)
        return images


def find_images(recipe: Recipe) -> Images | None:
    """Like `ensure_images`, but never pulls or builds."""

    def existing(name: str | None) -> str:
        if found := find_base(api, name):
            return found
        raise _NoBaseError

    with _engine() as api:
        try:
            tags = [layer.tag for layer in _plan(recipe, existing)]
        except _NoBaseError:
            return None
        sandbox, gateway = (image_id(api, tag) for tag in tags)
        return Images(sandbox, gateway, *tags) if sandbox and gateway else None


def with_current_scripts(image_id: str, progress: Progress) -> str:
    """The id of this sandbox image with today's entry script and keeper. It may be an earlier release's."""
    with _engine() as api:
        labels = inspect(api, image_id)["Config"].get("Labels") or {}
        if labels.get(layers.SCRIPTS_LABEL) == layers.scripts_digest():
            return image_id
        layer = layers.scripts_layer(image_id)
        renewed = Builder(api, progress, lambda question: None, "").ensure(layer)
        retention.mark_used(api, layer.stack)
        return renewed


def has_image(name: str) -> bool:
    with _engine() as api:
        return image_id(api, name) is not None


def _plan(recipe: Recipe, resolve: Callable[[str | None], str]) -> tuple[layers.Layer, layers.Layer]:
    """The sandbox's and the gateway's top layers. `resolve` gives the id of a base image."""
    layers.check_packages(recipe.apt)
    dockerfile = read_dockerfile(recipe.dockerfile) if recipe.dockerfile else None
    base = resolve(recipe.base)
    below: layers.Layer | str
    if dockerfile:
        below = layers.project_layer(dockerfile, base, tuple(map(resolve, dockerfile.images)))
    else:
        below = resolve(recipe.project_base) if recipe.project_base else layers.python_layer(base)
    return layers.sandbox_layer(below, recipe), layers.gateway_layer(base, recipe)


@contextmanager
def _engine() -> Iterator[APIClient]:
    with closing(connect()) as client:
        client.api.timeout = REQUEST_SECONDS
        try:
            yield client.api
        except (DockerException, OSError) as error:
            raise InfrastructureError(f"Could not prepare the images: {error}.", CHECK_ENGINE) from error
