import pytest

from ralph_sandbox.run import container_specs


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ('"24"', "24"),
        ("24", "24"),
        ('"latest"', "latest"),
        ('"*"', "*"),
        ('"22.*"', "22.*"),
        ('">= 22.12, < 23"', ">=22.12,<23"),
        ('"22.14.0 | 22"', "22.14.0|22"),
    ],
)
def test_a_version_reaches_the_recipe_after_trust(world, written, read):
    world.repo(f"[image]\ntools = {{ node = {written} }}")
    assert "image.tools.node" in world.refusal()
    assert container_specs.recipe(world.trusted()).tools == (("node", read),)


@pytest.mark.parametrize(
    ("written", "told"),
    [
        ("python = 3.10", "put the version in quotes"),
        ('nodejs = "22"', "did you mean node?"),
        ('pyhton = "3.12"', "did you mean python?"),
        ('elixir = "1"', "image.apt"),
        ("node = true", "give one version"),
        ('node = ["20", "22"]', "give one version"),
        *(
            (f'node = "{text}"', "is not a version")
            for text in ("", "lts/*", "^22", "22 || 24", "22; id", "٢٢")
        ),
    ],
)
def test_a_tool_or_version_that_could_be_misread_is_refused(world, written, told):
    world.repo(f"[image.tools]\n{written}")
    refusal = world.refusal()
    assert told in refusal
    assert "ralph.toml:2" in refusal
