import os

import pytest

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.host import conda
from tests.support.repos import write_files

OURS = "https://mirror.test/conda-forge"


@pytest.fixture(autouse=True)
def bare_host(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("CONDA", "MAMBA", "XDG_CONFIG", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(conda, "SYSTEM_FOLDERS", (tmp_path / "etc",))


def urls():
    return [mirror["url"] for mirror in conda.find_mirrors()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("channels: [conda-forge, defaults, 'https://mirror.test/bioconda']", []),
        ("custom_channels:\nchannel_alias:\nchannels:", []),
        ("channel_alias: https://mirror.test/", [OURS]),
        ("custom_channels: {conda-forge: 'https://mirror.test'}\nchannel_alias: https://other.test", [OURS]),
        (f"custom_channels: {{conda-forge: '{OURS}'}}", [OURS]),
        (f"custom_multichannels: {{conda-forge: ['{OURS}']}}", [OURS]),
        (f"mirrored_channels: {{conda-forge: ['{OURS}', 'https://b.test/c']}}", [OURS, "https://b.test/c"]),
        (f"channels:\n  - defaults\n  - {OURS}-remote/  #!top", [f"{OURS}-remote"]),
        (f"default_channels: ['{OURS}']", [OURS]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_each_way_to_name_a_mirror_is_followed(tmp_path, text, expected, encoding):
    (tmp_path / ".condarc").write_text(text, encoding, newline="\r\n")
    assert urls() == expected


def test_the_strongest_source_decides_and_an_environments_own_file_is_not_read(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDA_EXE", str(tmp_path / "miniforge/bin/conda"))
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "repo/env"))
    write_files(tmp_path, {"repo/env/.condarc": "channel_alias: https://theirs.test"})
    assert urls() == []
    for name in (
        "etc/condarc.d/a.yml",
        "miniforge/.condarc",
        ".config/conda/condarc",
        ".condarc",
        ".mambarc",
    ):
        write_files(tmp_path, {name: "channel_alias: https://mirror.test"})
        assert conda.find_mirrors() == [{"url": OURS, "source": str(tmp_path / name)}]
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", "https://variable.test")
    assert urls() == ["https://variable.test/conda-forge"]


def test_a_login_comes_from_a_variable_or_from_netrc_for_that_host_alone(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(
        "machine mirror.test login me password p@ss\ndefault login a password b\n"
    )
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("TOKEN", "secret")
    listed = [OURS, "https://sam:${TOKEN}@mirror.test/a", "https://other.test/a"]
    (tmp_path / ".condarc").write_text(f"mirrored_channels: {{conda-forge: {listed}}}")
    assert urls() == [
        "https://me:p%40ss@mirror.test/conda-forge",
        "https://sam:secret@mirror.test/a",
        "https://other.test/a",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("channel_alias: [https://me:canary@mirror.test", "is not a valid conda configuration"),
        ("channel_alias=https://me:canary@mirror.test", "is not a valid conda configuration"),
        ("channel_alias: file:///srv/conda", "that an image build cannot reach"),
        ("channel_alias: mirror.test/conda", "that an image build cannot reach"),
        ("channel_alias: $UNSET_MIRROR", "that an image build cannot reach"),
    ],
)
def test_a_mirror_that_cannot_be_followed_is_an_error_and_not_the_public_channel(tmp_path, text, cause):
    (tmp_path / ".condarc").write_text(text)
    with pytest.raises(UsageError, match=rf"\.condarc .*{cause}") as caught:
        urls()
    assert "canary" not in str(caught.value)
