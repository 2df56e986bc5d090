import shutil

import pytest

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.images import base, layers
from ralph_sandbox.images.recipe import Recipe

PEM = "-----BEGIN CERTIFICATE-----\nabc\n-----END CERTIFICATE-----\n"
EVERYTHING = {"python", "tools", "claude", "adapted", "locked", "sandbox"}


def tags(recipe, root="sha256:base"):
    return set(layers.sandbox_layer(layers.python_layer(root), recipe).stack) - {root}


def names(found):
    return {tag.removeprefix("ralph-sandbox-").partition(":")[0] for tag in found}


@pytest.mark.parametrize(
    ("edited", "rebuilt"),
    [
        ("sandbox/entry.py", {"sandbox"}),
        ("sandbox.Dockerfile", {"sandbox"}),
        ("steps/lockdown.sh", {"locked", "sandbox"}),
        ("steps/claude.sh", {"claude", "adapted", "locked", "sandbox"}),
        ("steps/conda.py", set()),
        ("steps/with-mirrors.sh", EVERYTHING),
        ("gateway.Dockerfile", set()),
        ("sandbox/entry.pyc", set()),
    ],
)
def test_an_edit_rebuilds_its_layer_and_those_above(tmp_path, monkeypatch, edited, rebuilt):
    before = tags(Recipe())
    shutil.copytree(asset_dir("docker"), tmp_path / "docker")
    monkeypatch.setattr(layers, "asset_dir", lambda name: tmp_path / name)
    with (tmp_path / "docker" / edited).open("a") as file:
        file.write("# edited\n")
    assert names(tags(Recipe()) - before) == rebuilt


@pytest.mark.parametrize(
    ("recipe", "rebuilt"),
    [
        (Recipe(apt=("gcc",)), {"packages", "locked", "sandbox"}),
        (Recipe(tools=(("node", "24"),)), {"toolchain", "locked", "sandbox"}),
        (Recipe(agent_installs=("true",)), {"agent", "locked", "sandbox"}),
        (Recipe(extra_ca=PEM), {"locked", "sandbox"}),
    ],
)
def test_a_project_shares_the_slow_layers(recipe, rebuilt):
    assert names(tags(recipe) - tags(Recipe())) == rebuilt


def test_a_new_base_rebuilds_everything():
    assert names(tags(Recipe(), "sha256:newer") - tags(Recipe())) == EVERYTHING


def test_the_order_of_packages_does_not_matter():
    assert tags(Recipe(apt=("gcc", "zip"))) == tags(Recipe(apt=("zip", "gcc", "zip")))


def test_each_version_of_a_toolchain_is_a_layer_whatever_the_order():
    node, python = ("node", "24"), ("python", "3.14")
    assert tags(Recipe(tools=(node, python))) == tags(Recipe(tools=(python, node)))
    assert names(tags(Recipe(tools=(node,))) & tags(Recipe(tools=(node, python)))) >= {"toolchain"}
    assert "toolchain" not in names(tags(Recipe(tools=(node,))) & tags(Recipe(tools=(("node", "22"),))))


def test_nothing_that_a_project_chooses_reaches_the_image_that_holds_the_key():
    chosen = Recipe(project_base="theirs", apt=("gcc",), tools=(("go", "*"),), agent_installs=("true",))
    assert layers.gateway_layer("base", chosen).stack == layers.gateway_layer("base", Recipe()).stack


@pytest.mark.parametrize(
    ("host", "suite"),
    [(("debian", "bookworm"), "trixie"), (("ubuntu", "jammy"), "noble"), (("ubuntu", "plucky"), "plucky")],
)
def test_a_bootstrapped_base_is_one_the_hosts_mirror_has_and_the_gateway_runs_on(monkeypatch, host, suite):
    monkeypatch.setattr(base, "distribution", lambda: host)
    assert base.bootstrap_tag().startswith(f"ralph-sandbox-base:{suite}-")
