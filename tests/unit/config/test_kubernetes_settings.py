"""`[kubernetes]`, what a cluster cannot offer, and the names of images in a registry."""

import pytest

from ralph_sandbox.config.load import reload_config
from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.units import GIB, MIB
from ralph_sandbox.images.registry import names_in_registry
from ralph_sandbox.run.container_specs import recipe

ON_CLUSTER = 'engine = "kubernetes"\n[kubernetes]\n'


def test_values_are_read_as_people_who_know_kubernetes_type_them(world):
    world.user(
        ON_CLUSTER + 'registry = "https://Registry.example.com:5000/team/"\nvolume_size = "50Gi"\n'
        'cpu_request = "500m"\nmemory_request = "256Mi"\nnode_selector = { "example.com/pool" = "agents" }'
    )
    assert world.load().settings.cluster == ClusterSpec(
        registry="Registry.example.com:5000/team",
        volume_size=50 * GIB,
        cpu_request=0.5,
        memory_request=256 * MIB,
        node_selector={"example.com/pool": "agents"},
    )
    assert world.load(engine="docker").settings.cluster is None


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('registry = "team"', "write docker.io/team"),
        ('registry = "bot:hunter2@registry.test/team"', "a host and a path"),
        ('namespace = "a/b"', "the name of a namespace"),
        ('network = "none"', "interface"),
        ('storageclass = "fast"', "storage_class"),
    ],
)
def test_a_mistake_is_named_with_its_line(world, line, said):
    world.user(ON_CLUSTER + line)
    refusal = world.refusal()
    assert ("config.toml:3" in refusal, said in refusal, "hunter2" in refusal) == (True, True, False), refusal


@pytest.mark.parametrize("text", ['engine = "kubernetes"', 'kubernetes.registry = "registry.test/theirs"'])
def test_a_repo_never_chooses_the_cluster_or_the_images(world, text):
    world.repo(text)
    with pytest.raises(UsageError, match=r"ralph\.toml:1"):
        world.trusted()


def test_what_needs_this_machine_is_refused_by_name(world, start):
    (world.home / "mounts.toml").write_text('sandbox.mounts = [{ source = "~/data", target = "/data" }]')
    (world.home / "data").mkdir()
    for flags, named in (
        ({"in_place": True}, "--in-place"),
        ({"policy": [str(world.home / "mounts.toml")]}, f"mounts {world.home}/data"),
        ({"proxy": "http://localhost:3128"}, "The proxy"),
    ):
        world.load(**flags)
        assert named in world.refusal(engine="kubernetes", **flags)
    with pytest.raises(UsageError, match="ANTHROPIC_BASE_URL names this machine's loopback"):
        start({"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}, engine="kubernetes")


def test_a_pushed_images_name_follows_the_projects_image_settings_and_not_its_place(world):
    def names(text):
        world.repo(text)
        return names_in_registry(recipe(world.trusted()), "registry.test/team")

    world.repo("FROM $RALPH_BASE\n", "Dockerfile")
    texts = ("", 'image.apt = ["jq", "bc"]', 'image.tools.node = "24"', 'image.dockerfile = "Dockerfile"')
    sandboxes, gateways = zip(*map(names, texts), strict=True)
    assert (len(set(sandboxes)), len(set(gateways))) == (len(texts), 1)
    assert names('image.apt = ["bc", "jq"]\nverify = "make test"')[0] == sandboxes[1]
    world.root = world.root.rename(world.root.with_name("moved"))
    assert names(texts[3])[0] == sandboxes[3]
    world.repo("FROM $RALPH_BASE\nRUN true\n", "Dockerfile")
    assert names(texts[3])[0] != sandboxes[3]


def test_a_run_on_docker_can_be_refreshed_after_the_user_has_moved_to_a_cluster(world):
    began = world.load(in_place=True)
    world.user(ON_CLUSTER)
    fresh = reload_config(began, world.root, {}, lambda question: None)
    assert (fresh.settings.engine, fresh.settings.in_place) == ("docker", True)
