import os

import pytest

from ralph_sandbox.host import apt, mirrors, package_settings

PEM = "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n"


@pytest.fixture(autouse=True)
def bare_host(programs, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.lower().startswith(("npm_config_", "pip_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("npm_config_globalconfig", os.devnull)
    monkeypatch.setattr(mirrors, "LOCAL_CA_DIRS", (tmp_path / "ca",))
    monkeypatch.setattr(apt, "APT_DIR", tmp_path)
    monkeypatch.setattr(apt, "distribution", lambda: ("debian", "bookworm"))


def apt_knows(programs, *rows, after_update=True):
    guard = "" if after_update else 'case "$*" in *--no-release-info*) ;; *) exit 0 ;; esac\n'
    programs.add("apt-get", guard + "\n".join(f"echo '{row}'" for row in rows))


def test_the_hosts_mirror_serves_the_images_suite_and_third_parties_are_left_out(programs):
    apt_knows(
        programs,
        "https://vendor.test/|bookworm|Vendor|/etc/apt/sources.list.d/vendor.list:1",
        "https://mirror.test/debian/|bookworm|Debian|/etc/apt/sources.list:1",
        "https://mirror.test/security/|bookworm-security|Debian|/etc/apt/sources.list:2",
    )
    assert apt.find_mirror().sources("trixie").splitlines() == [
        "deb https://mirror.test/debian/ trixie main",
        "deb https://mirror.test/security/ trixie-security main",
    ]


def test_the_mirror_is_found_before_the_first_update_and_through_a_mirror_list(programs, tmp_path):
    (tmp_path / "list").write_text("# ours\nhttps://near.test/debian\tpriority:1\n")
    row = f"mirror+file:{tmp_path}/list/|bookworm|$(ORIGIN)|/etc/apt/sources.list.d/debian.sources:1"
    apt_knows(programs, row, after_update=False)
    assert apt.find_mirror().sources("trixie") == "deb https://near.test/debian trixie main\n"


def test_apt_logins_move_out_of_the_sources_and_only_the_mirrors_are_taken(programs, tmp_path):
    apt_knows(programs, "https://sam:p%40ss@mirror.test/|bookworm|Debian|/etc/apt/sources.list:1")
    (tmp_path / "auth.conf").write_text(
        "machine other.test login a password b\nmachine mirror.test\nlogin c\n"
    )
    mirror = apt.find_mirror()
    assert mirror.sources("trixie") == "deb https://mirror.test/ trixie main\n"
    assert (
        mirror.logins()
        == "machine https://mirror.test login sam password p@ss\nmachine mirror.test login c\n"
    )


@pytest.mark.parametrize("written", ["https://npm.test/", ' "https://npm.test/"', "https://npm.test/ ; ours"])
def test_only_the_login_for_the_npm_registry_in_use_is_borrowed(tmp_path, written):
    lines = [f"registry={written}", "//npm.test/:_authToken=ours==", "//other.test/:_authToken=theirs"]
    (tmp_path / ".npmrc").write_text("\r\n".join(lines))
    assert mirrors.mirror_files("")["npmrc"] == b"registry=https://npm.test/\n//npm.test/:_authToken=ours==\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [("[global]\nindex_url = https://pip.test/", {"PIP_INDEX_URL": "https://pip.test/"}), ("broken", {})],
)
def test_pips_index_is_found_on_a_host_that_has_no_pip(tmp_path, monkeypatch, text, expected):
    (tmp_path / "pip.conf").write_text(text)
    monkeypatch.setattr(package_settings, "_pip_files", lambda: [tmp_path / "pip.conf"])
    assert mirrors.pip_variables() == expected


def test_certificates_are_borrowed_once_each_and_without_their_keys(tmp_path):
    (tmp_path / "ca").mkdir()
    key = "-----BEGIN PRIVATE KEY-----\nsecret\n-----END PRIVATE KEY-----\n"
    (tmp_path / "ca" / "company.crt").write_text(PEM.format("one") + key + PEM.format("two"))
    assert mirrors.certificates(PEM.format("two")) == [PEM.format("two"), PEM.format("one")]


def test_a_dockerfile_gets_only_mirrors_that_need_no_login(monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.test/simple")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", "https://sam:canary@extra.test/simple")
    monkeypatch.setenv("npm_config_registry", "https://npm.test/")
    assert mirrors.dockerfile_settings("")[0] == {
        "PIP_INDEX_URL": "https://pip.test/simple",
        "NPM_CONFIG_REGISTRY": "https://npm.test/",
    }


def test_a_broken_file_costs_a_build_only_its_own_settings(tmp_path, monkeypatch):
    (tmp_path / "broken").write_bytes(b"# caf\xe9\n")
    (tmp_path / "pip.conf").write_text("[global]\nextra-index-url = https://extra.test/")
    (tmp_path / ".npmrc").write_text("registry=https://npm.test/")
    monkeypatch.setattr(package_settings, "_pip_files", lambda: [tmp_path / "broken", tmp_path / "pip.conf"])
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.test/")
    monkeypatch.setenv("npm_config_globalconfig", str(tmp_path / "broken"))
    assert mirrors.dockerfile_settings("")[0] == {
        "PIP_INDEX_URL": "https://pip.test/",
        "PIP_EXTRA_INDEX_URL": "https://extra.test/",
        "NPM_CONFIG_REGISTRY": "https://npm.test/",
    }


@pytest.mark.parametrize("name", ["x" * 300, "~no-such-user/file"], ids=["refused", "no home"])
def test_a_file_that_cannot_be_looked_at_is_passed_over(monkeypatch, name):
    """A name that is too long fails as a closed folder does, and does so for root too."""
    for variable in ("npm_config_userconfig", "PIP_CONFIG_FILE"):
        monkeypatch.setenv(variable, name)
    monkeypatch.setenv("npm_config_registry", "https://npm.test/")
    monkeypatch.setenv("PIP_INDEX_URL", "https://pip.test/")
    assert mirrors.mirror_files("")["npmrc"] == b"registry=https://npm.test/\n"
    assert mirrors.pip_variables()["PIP_INDEX_URL"] == "https://pip.test/"


@pytest.mark.parametrize(
    ("written", "borrowed"),
    [
        ('"a#b;c=="', '"a#b;c=="'),
        ('"a #b"', '"a #b"'),
        ("'a;b'", '"a;b"'),
        (r"a\#b\;c", '"a#b;c"'),
        (r'"one\ntwo"', r'"one\ntwo"'),
        ("token;comment", "token"),
    ],
)
def test_a_borrowed_login_means_to_npm_what_it_meant_on_the_host(tmp_path, written, borrowed):
    (tmp_path / ".npmrc").write_text(f"registry=https://npm.test/\n//npm.test/:_authToken={written}\n")
    lines = mirrors.mirror_files("")["npmrc"].decode().splitlines()
    assert lines[1:] == [f"//npm.test/:_authToken={borrowed}"]


def test_a_login_in_a_variable_keeps_the_case_of_its_name(monkeypatch):
    monkeypatch.setenv("NPM_CONFIG_REGISTRY", "https://npm.test/")
    monkeypatch.setenv("npm_config_//npm.test/:_authToken", "ours")
    assert mirrors.mirror_files("")["npmrc"].endswith(b"\n//npm.test/:_authToken=ours\n")
