"""What `ensure_docker` runs on each kind of machine. tests/install does it for real."""

import os
import pwd
from types import SimpleNamespace

import pytest

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.engines.docker import install
from ralph_sandbox.host.system import missing_packages

SOCKET_ROW = "000000003bb00202: 00000002 00000000 00010000 0001 01 14795"


@pytest.fixture
def machine(programs, tmp_path, monkeypatch):
    """Debian with no init and no engine, as root. Whatever starts the daemon makes the engine answer."""
    running = tmp_path / "running"

    def connect():
        if not running.exists():
            raise InfrastructureError("No container engine answers.", "Start Docker.")
        return SimpleNamespace(close=lambda: None)

    for name in ("SOCKET", "SYSTEMD", "OPEN_SOCKETS", "DAEMON_SETTINGS", "APPARMOR", "DAEMON_LOG"):
        monkeypatch.setattr(install, name, tmp_path / name)
    monkeypatch.setattr(install, "SYSTEM_PATH", str(programs.folder))
    monkeypatch.setattr(install, "connect", connect)
    monkeypatch.setattr(install, "distribution", lambda: ("debian", "bookworm"))
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setenv("DOCKER_CONTEXT", "default")
    for name in ("setsid", "systemctl"):
        programs.add(name, f"env >'{running}'")
    for name in ("apt-get", "usermod", "timeout", "chown"):
        programs.add(name)
    return running


@pytest.fixture
def ordinary_user(machine, programs, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1234)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: SimpleNamespace(pw_name="sam"))
    programs.add("sudo", 'exec "$@"')


@pytest.fixture
def closed_socket(ordinary_user, monkeypatch):
    """Under systemd, a socket's file that the user may not open and that nothing listens on."""
    install.SYSTEMD.mkdir()
    install.SOCKET.touch()
    install.OPEN_SOCKETS.write_text(f"{SOCKET_ROW}\n{SOCKET_ROW} @abstract\n{SOCKET_ROW} /run/other.sock\n")
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: path != install.SOCKET and access(path, mode))


def ensure(answer=None):
    said = []
    try:
        install.ensure_docker(said.append, lambda question: answer)
    except InfrastructureError as error:
        said.append(f"Error: {error}")
    return "\n".join(said)


def test_root_is_told_and_gets_docker_installed_and_started_once(machine, programs):
    said = ensure()
    assert "as root" in said
    assert said.endswith("Docker is running.")
    update, installed, started = programs.calls
    assert update.startswith("apt-get update")
    assert installed.endswith("docker.io iptables")
    assert "dockerd --bridge=none --iptables=false" in started
    assert ensure() == ""
    assert len(programs.calls) == 3


@pytest.mark.parametrize(("release", "apart"), [(("debian", "trixie"), True), (("ubuntu", "noble"), False)])
def test_the_docker_command_is_installed_where_it_comes_apart(machine, programs, monkeypatch, release, apart):
    monkeypatch.setattr(install, "distribution", lambda: release)
    ensure()
    assert ("docker-cli" in programs.calls[1]) == apart


def test_a_package_that_another_provides_is_not_missing(programs):
    programs.add("dpkg-query", "echo 'installed browser chromium, www (= 1)'; echo 'config-files socat '")
    assert missing_packages(["chromium", "socat", "browser", "jq"]) == ["socat", "jq"]


def test_an_installed_docker_is_only_started_and_by_systemd_if_there_is_one(machine, programs):
    programs.add("dockerd")
    install.SYSTEMD.mkdir()
    assert ensure().endswith("Docker is running.")
    assert programs.calls == ["systemctl start docker"]


def test_the_daemon_does_not_inherit_the_key(machine, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "canary")
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    ensure()
    assert "proxy.test" in machine.read_text()
    assert "canary" not in machine.read_text()


def test_no_flag_repeats_the_daemons_own_settings(machine, programs):
    install.DAEMON_SETTINGS.write_text('{"iptables": true}')
    ensure()
    assert "--bridge=none --ip6tables" in programs.calls[-1]


def test_a_kernel_with_apparmor_gets_its_tools(machine, programs):
    install.APPARMOR.write_text("Y\n")
    ensure()
    assert programs.calls[1].endswith(" apparmor")


@pytest.mark.parametrize("answer", [None, False])
def test_without_a_yes_another_user_gets_the_commands_and_nothing_runs(ordinary_user, programs, answer):
    said = ensure(answer)
    assert "  sudo apt-get update" in said
    assert "  sudo usermod --append --groups docker sam" in said
    assert "Error: No container engine is installed." in said
    assert programs.calls == []


def test_after_a_yes_another_user_can_use_the_engine_without_logging_in_again(ordinary_user, programs):
    assert ensure(True).endswith("Docker is running.")
    assert programs.calls[0].startswith("sudo apt-get update")
    assert programs.calls[-1] == f"chown sam {install.SOCKET}"


def test_with_no_sudo_the_commands_are_for_root(ordinary_user, programs):
    (programs.folder / "sudo").unlink()
    assert "Have root run these, then try again:\n  apt-get update" in ensure(True)
    assert programs.calls == []


@pytest.mark.parametrize("variable", ["DOCKER_HOST", "DOCKER_CONTEXT"])
def test_an_engine_that_the_user_chose_is_not_replaced(machine, programs, monkeypatch, variable):
    monkeypatch.setenv(variable, "elsewhere")
    assert ensure().startswith("Error: No container engine answers.")
    assert programs.calls == []


def test_the_socket_of_a_stopped_or_removed_docker_is_no_engine(closed_socket, programs):
    assert ensure(True).endswith("Docker is running.")
    assert "systemctl start docker" in programs.calls


@pytest.mark.parametrize("sign", ["listener", "listener by another name", "mount", "no systemd", "no list"])
def test_an_engine_that_may_be_behind_a_closed_socket_is_not_replaced(
    closed_socket, programs, tmp_path, monkeypatch, sign
):
    alias = tmp_path / "another name"
    alias.symlink_to(install.SOCKET)
    {
        "listener": lambda: install.OPEN_SOCKETS.write_text(f"{SOCKET_ROW} {install.SOCKET}\n"),
        "listener by another name": lambda: install.OPEN_SOCKETS.write_text(f"{SOCKET_ROW} {alias}\n"),
        "mount": lambda: monkeypatch.setattr(os.path, "ismount", lambda path: True),
        "no systemd": install.SYSTEMD.rmdir,
        "no list": install.OPEN_SOCKETS.unlink,
    }[sign]()
    assert ensure(True).startswith("Error: No container engine answers.")
    assert programs.calls == []


def test_another_system_is_told_to_install_docker(machine, programs, monkeypatch):
    monkeypatch.setattr(install, "distribution", lambda: None)
    assert "Install and start Docker" in ensure()
    assert programs.calls == []


def test_a_failed_install_shows_why_without_the_mirrors_password(machine, programs):
    programs.add("apt-get", "echo E: Failed to fetch https://sam:canary@mirror.test/pool; exit 100")
    said = ensure()
    assert "Failed to fetch https://***@mirror.test/pool" in said
    assert not machine.exists()


def test_a_daemon_that_never_answers_is_reported_with_its_log(machine, programs, monkeypatch):
    programs.add("setsid")
    monkeypatch.setattr(install, "START_SECONDS", 0)
    assert ensure().endswith(f"See {install.DAEMON_LOG} for the reason.")
