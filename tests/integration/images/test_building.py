"""Builds that are new on every run, so each is a tiny layer on one that exists."""

import io
import socket
import tarfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.images import base as bases
from ralph_sandbox.images import layers
from ralph_sandbox.images.builder import Builder
from ralph_sandbox.images.ensure import MARK_EVERY, ensure_images
from ralph_sandbox.images.recipe import Recipe


@pytest.fixture
def name(api):
    """For a test's own layers, which are removed after it."""
    name = f"test{uuid.uuid4().hex[:8]}"
    yield name
    for image in api.images(filters={"reference": f"ralph-sandbox-{name}"}):
        for tag in image["RepoTags"]:
            api.remove_image(tag)


@pytest.fixture
def step(images, name):
    def step(script):
        files = {"step.sh": script.encode(), "with-mirrors.sh": layers.script("steps/with-mirrors.sh")}
        return layers.Layer(name, "the test's layer", images.gateway, "step", files)

    return step


@pytest.fixture
def dead_registry():
    """A port that this test holds and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}/debian:slim"


def builder(store, said=None):
    return Builder(store, print if said is None else said.append)


def test_builders_that_start_together_build_once_and_agree(store, step):
    layer, said = step("date +%N >/built"), []
    with ThreadPoolExecutor(3) as pool:
        ids = set(pool.map(lambda _: builder(store, said).ensure(layer), range(3)))
    assert len(ids) == 1
    assert said.count("Building the test's layer...") == 1


def test_a_step_can_use_the_mirrors_logins_and_the_image_keeps_none(
    store, api, step, shell, tmp_path, monkeypatch
):
    (tmp_path / "npmrc").write_text("//npm.test/:_authToken=canary-npm\n")
    monkeypatch.setenv("npm_config_userconfig", str(tmp_path / "npmrc"))
    monkeypatch.setenv("npm_config_registry", "https://npm.test/")
    monkeypatch.setenv("PIP_INDEX_URL", "https://sam:canary-pip@pip.test/simple")
    monkeypatch.setenv("https_proxy", "http://sam:canary-proxy@proxy.test")
    seen = 'printf "%s\\n" "$PIP_INDEX_URL" "$https_proxy" | cat - "$NPM_CONFIG_USERCONFIG" | grep -c canary'
    image = builder(store).ensure(step(f'{seen} >/seen; echo "$PIP_INDEX_URL" >~/.log'))
    search = "grep -rlE 'canary-(npm|pip|proxy)' /etc /root /home /run /var /opt 2>/dev/null || true"
    assert shell(image, f"cat /seen; {search}", user="0:0") == "3"
    assert "canary" not in repr((api.history(image), api.inspect_image(image)))


def test_a_failed_step_shows_its_output_and_leaves_nothing(store, api, step, name):
    with pytest.raises(InfrastructureError, match="the test's layer:\n  no such tool"):
        builder(store).ensure(step("echo no such tool >&2; exit 3"))
    assert api.images(filters={"reference": f"ralph-sandbox-{name}"}) == []
    assert api.containers(all=True, filters={"name": name}) == []


def test_when_the_default_base_cannot_be_pulled_one_is_bootstrapped(store, dead_registry, monkeypatch):
    expected = bases.ensure_base(builder(store), print, "bootstrap")
    monkeypatch.setattr(bases, "DEFAULT_BASE", dead_registry)
    monkeypatch.setattr(bases, "find_base", lambda store, name: None)
    said = []
    assert bases.ensure_base(builder(store, said), print, None) == expected
    assert said[1].startswith(f"Could not pull {dead_registry}")


def test_a_base_that_the_user_named_is_never_swapped_for_another(engine, images, dead_registry):
    with pytest.raises(InfrastructureError, match=f"Could not pull {dead_registry}"):
        ensure_images(engine, Recipe(base=dead_registry), print)


@pytest.mark.filterwarnings("ignore:docker-credential-gone")
def test_a_broken_credential_helper_stops_no_build_or_pull(store, api, images, name, dead_registry, tmp_path):
    (tmp_path / "config.json").write_text('{"credsStore": "gone"}')
    api.reload_config(str(tmp_path / "config.json"))
    files = {"Dockerfile": b"ARG RALPH_BASE\nFROM $RALPH_BASE\nENV BUILT=1"}
    assert builder(store).ensure(layers.Layer(name, "the test's layer", images.gateway, "project", files))
    with pytest.raises(InfrastructureError, match="connection refused"):
        bases.ensure_base(builder(store), print, dead_registry)


def test_only_our_images_that_went_unused_are_removed(store, api, name):
    repository, empty = f"ralph-sandbox-{name}", io.BytesIO()
    tarfile.open(fileobj=empty, mode="w").close()
    unused, used, foreign = "0" * 16, "1" * 16, "latest"
    for tag in (unused, used, foreign):
        api.import_image_from_data(empty.getvalue(), repository, tag, changes=[f"ENV TAG={tag}"])
    since = store.last_used(f"{repository}:{foreign}") + timedelta(microseconds=1)
    assert abs(datetime.now(UTC) - since) < MARK_EVERY
    store.mark_used([f"{repository}:{used}"])
    store.remove_unused(repository, since)
    left = {tag for image in api.images(filters={"reference": repository}) for tag in image["RepoTags"]}
    assert left == {f"{repository}:{used}", f"{repository}:{foreign}"}
