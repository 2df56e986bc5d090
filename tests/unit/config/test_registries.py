import tomllib

import pytest

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.config.load import load_config
from ralph_sandbox.config.policy import Key
from ralph_sandbox.config.registries import learn, memory
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.names import HOST_ALIAS
from ralph_sandbox.host.apt import AptMirror
from ralph_sandbox.run import container_specs
from tests.support.mirror import serve_mirror

NPMRC = """\
; the company's
registry = "https://me:canary@npm.corp.test:8443/all/"
@team:registry=https://${TEAM_HOST}/npm/
//npm.corp.test:8443/:_authToken=canary
"""


def handed_over(config):
    sandbox_spec = container_specs.sandbox_spec(config, "run", "image")
    return {**sandbox_spec.env, **sandbox_spec.files}


@pytest.fixture
def index(monkeypatch, world):
    with serve_mirror() as mirror:
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:canary@127.0.0.1:{mirror.port}/simple")
        yield mirror


@pytest.mark.parametrize("name", ["npm", "pip", "apt"])
def test_the_registry_presets_name_no_host(name):
    preset = tomllib.loads((asset_dir("policies") / f"{name}.toml").read_text())
    assert preset["network"] == {"registries": [name]}


def test_npm_takes_the_users_and_the_systems_registries_and_no_login(world, monkeypatch):
    monkeypatch.setenv("TEAM_HOST", "team.test")
    (world.home / "system-npmrc").write_text("registry=https://old.test/\n@all:registry=http://all.test/")
    (world.home / ".npmrc").write_text(NPMRC)
    world.repo("registry=https://theirs.test/\n@x:registry=https://theirs.test/", ".npmrc")
    config = world.load(policy=("npm",))
    assert config.policy.values(Key.ALLOW) == ("npm.corp.test:8443", "all.test:80", "team.test")
    assert config.policy.values(Key.PRIVATE) == ("npm.corp.test:8443", "all.test:80", "team.test:443")
    assert handed_over(config)[".npmrc"].splitlines() == [
        "registry=https://npm.corp.test:8443/all/",
        "@all:registry=http://all.test/",
        "@team:registry=https://team.test/npm/",
    ]
    assert "canary" not in str(handed_over(config))


def test_a_registry_that_needs_escapes_reaches_the_sandbox_whole(world):
    (world.home / ".npmrc").write_text(r"registry=https://npm.test/a\;b/")
    assert handed_over(world.load(policy=("npm",)))[".npmrc"] == 'registry="https://npm.test/a;b/"\n'


def test_without_the_preset_the_sandbox_learns_nothing_of_the_users_registry(world):
    (world.home / ".npmrc").write_text(NPMRC)
    assert handed_over(world.load()) == {}


def test_pip_reads_its_settings_in_pips_order_and_never_the_repos(world, monkeypatch):
    conf = world.home / "pip.conf"
    conf.write_text(
        "[install]\nindex_url = https://me:canary@pip.test/simple\n[global]\nindex-url = https://old.test/\n"
        "extra-index-url =\n  file:///wheels\n  http://extra.test/simple\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(conf))
    monkeypatch.setattr("sys.prefix", str(world.root / ".venv"))
    world.repo("[install]\nindex-url = https://theirs.test/", ".venv/pip.conf")
    config = load_config(world.root, {"policy": ("pip",)}, offline=True)
    assert config.policy.values(Key.ALLOW) == ("pip.test", "extra.test:80")
    given = handed_over(config)
    assert (given["PIP_INDEX_URL"], given["PIP_TRUSTED_HOST"]) == ("https://pip.test/simple", "extra.test")
    assert "canary" not in str(given)


def test_pip_may_reach_the_hosts_that_its_index_links_and_redirects_to(world, index):
    with serve_mirror() as files, serve_mirror() as store:
        index.pages["/simple/pip/"] = f'<a href="{files.url}/pip-1.whl#sha256=0">pip</a>'.encode()
        files.pages["/pip-1.whl"] = f"{store.url}/blob?signature=canary"
        config = world.load(policy=("pip",))
    assert config.policy.values(Key.ALLOW) == tuple(f"{HOST_ALIAS}:{m.port}" for m in (index, files, store))
    assert index.requests == [("/simple/pip/", None)]
    assert "canary" not in str(config.dump())


def test_an_index_is_asked_once_a_day_and_its_last_answer_outlives_an_outage(world, index, monkeypatch):
    index.pages["/simple/pip/"] = b'<a href="../../files/pip-1.tar.gz">pip</a>'
    first = world.load(policy=("pip",))
    index.requests.clear()
    assert world.load(policy=("pip",)) == first
    assert index.requests == []
    index.pages["/simple/pip/"] = 503
    monkeypatch.setattr(memory, "FRESH_SECONDS", 0)
    assert world.load(policy=("pip",)) == first
    assert len(index.requests) == 1


def test_an_index_that_wants_a_login_warns(world, index):
    index.pages["/simple/pip/"] = 401
    (warning,) = world.load(policy=("pip",)).warnings
    assert "(it answered 401). To use your pip's login, run with --registry-logins." in warning


def test_the_index_is_asked_through_the_users_proxy(world, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "http://pip.test/simple")
    with serve_mirror() as proxy:
        proxy.pages["http://pip.test/simple/pip/"] = b'<a href="http://files.test/pip-1.whl">pip</a>'
        config = world.load(policy=("pip",), proxy=proxy.url)
    assert config.policy.values(Key.ALLOW) == ("pip.test:80", "files.test:80")


@pytest.mark.parametrize("way", ["link", "redirect"])
def test_an_index_elsewhere_cannot_open_a_port_of_this_machine(world, monkeypatch, way):
    monkeypatch.setenv("PIP_INDEX_URL", "http://pip.test/simple")
    with serve_mirror() as proxy:
        local = f"{proxy.url}/pip-1.whl"
        proxy.pages["http://pip.test/simple/pip/"] = (
            f'<a href="{local}">'.encode() if way == "link" else local
        )
        config = world.load(policy=("pip",), proxy=proxy.url)
    assert config.policy.values(Key.ALLOW) == ("pip.test:80",)
    assert len(proxy.requests) == 1


@pytest.mark.parametrize(
    ("release", "line", "hosts"),
    [
        ("debian trixie", "deb http://apt.test/debian trixie main", ("apt.test:80",)),
        ("ubuntu noble", "deb http://own.test/ noble main", ("apt.test:80", "own.test:80")),
    ],
)
def test_apt_uses_the_hosts_mirror_for_the_images_release(world, monkeypatch, release, line, hosts):
    mirror = AptMirror("debian", "bookworm", {"": "http://me:canary@apt.test/debian"})
    monkeypatch.setattr(learn, "find_mirror", lambda: mirror)
    config = world.load(policy=("apt",)).with_image(
        lambda command: f"{release}\nhttp://own.test/ noble main\n"
    )
    assert handed_over(config)[".config/apt/sources.list"] == f"{line}\n"
    assert config.policy.values(Key.ALLOW) == hosts
    assert "canary" not in str(config.dump())


def test_a_host_without_npm_takes_the_images_registry_or_says_what_to_set(world):
    config = world.load(policy=("npm",))
    assert config.with_image(lambda command: "https://npm.test/\n").policy.values(Key.ALLOW) == ("npm.test",)
    with pytest.raises(UsageError, match="neither this machine nor the image names one"):
        config.with_image(lambda command: "")


@pytest.mark.parametrize(
    ("outside", "inside", "ports"),
    [
        ("http://localhost:4873/", "http://localhost:4873/", [4873]),
        ("http://localhost/", f"http://{HOST_ALIAS}/", []),
        ("https://npm.test:4873/", "https://npm.test:4873/", []),
    ],
)
def test_a_loopback_mirror_keeps_its_url_where_the_sandbox_can_serve_its_port(world, outside, inside, ports):
    (world.home / ".npmrc").write_text(f"registry={outside}")
    sandbox_spec = container_specs.sandbox_spec(world.load(policy=("npm",)), "run", "image")
    assert sandbox_spec.files[".npmrc"] == f"registry={inside}\n"
    assert [service.port for service in sandbox_spec.services] == ports


@pytest.mark.parametrize(("more", "downloads"), [((), "manual"), (("github",), None), (("public",), None)])
def test_uv_downloads_a_python_only_where_the_policy_lets_it(world, index, more, downloads):
    assert handed_over(world.load(policy=("pip", *more))).get("UV_PYTHON_DOWNLOADS") == downloads


def test_git_is_sent_to_https_only_for_a_host_that_is_allowed_by_name(world):
    allow = ("forge.test:8443", "forge.test", "ssh.test:22", "*.cdn.test")
    sections = [
        line for line in handed_over(world.load(allow=allow))[".gitconfig"].splitlines() if "[url" in line
    ]
    assert sections == ['[url "https://forge.test/"]']
