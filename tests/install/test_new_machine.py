"""`make demo` as the first thing typed, on a machine with only Python, git and make.

The machine is a container with just enough rights to run the Docker that it installs. It has no init
system, no python3-venv and no container registry, and it is given this host's package mirrors.
"""

import io
import os
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from docker.types import Mount

from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.engines.docker.images import DockerImageStore
from ralph_sandbox.host.mirrors import mirror_files
from ralph_sandbox.images import layers
from ralph_sandbox.images.base import find_base
from ralph_sandbox.images.builder import Builder
from tests.support.repos import git

pytestmark = pytest.mark.timeout(1800)

ROOT = Path(__file__).parents[2]
SETTLE_IN = """
cd /home/sam
useradd --home-dir /home/sam sam
echo 'sam ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/sam
cp host/apt.conf /etc/apt/apt.conf.d/00host
cp host/auth.conf /etc/apt/auth.conf
cp host/ca.pem /usr/local/share/ca-certificates/host.crt
update-ca-certificates
findmnt -rno TARGET -t cgroup,cgroup2 | xargs -n1 mount -o remount,bind,rw
# An engine cannot hand out cgroup v2 controllers from a group that has processes in it.
cd /sys/fs/cgroup
if [ -f cgroup.controllers ]; then
    mkdir init
    for pid in $(cat cgroup.procs); do echo $pid >init/cgroup.procs || true; done
    sed 's/[^ ]*/+&/g' cgroup.controllers >cgroup.subtree_control
fi
"""
LOG_IN = """
. /home/sam/host/env
export PIP_CERT=/etc/ssl/certs/ca-certificates.crt npm_config_userconfig=/home/sam/host/npmrc
export RALPH_BASE_IMAGE=bootstrap
cd /home/sam/checkout
"""
# Answers each question of `make demo` at a terminal.
SAY_YES = """python3 -c '
import os, pty, sys
def read(terminal):
    data = os.read(terminal, 65536)
    if b"[y/N]" in data:
        os.write(terminal, b"y\\n")
    return data
sys.exit(bool(pty.spawn(["make", "demo"], read)))'"""
SET_UP = ("Installing ralph-sandbox", "docker.io", "Building a base image", "Building Claude Code")


def _files() -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
            if (ROOT / name).exists():
                archive.add(ROOT / name, f"sam/checkout/{name}")
        for name, data in mirror_files("").items():
            member = tarfile.TarInfo(f"sam/host/{name}")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def machine(images):
    """Runs a command as a user, and returns its exit code and output."""
    with closing(connect()) as client:
        client.api.timeout = 1800
        store = DockerImageStore(client.api)
        base = find_base(store, os.environ["RALPH_BASE_IMAGE"])
        layer = layers.packages_layer(layers.python_layer(base), ("git", "make", "sudo"))
        container = client.containers.create(
            Builder(store, print).ensure(layer),
            entrypoint=["sleep", "1800"],
            init=True,
            cap_add=["SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE"],
            security_opt=["seccomp=unconfined", "apparmor=unconfined"],
            mounts=[Mount(f"/var/lib/{name}", None) for name in ("docker", "containerd")],
            # On the host's network, the new engine would delete the host engine's bridge.
            network_mode="bridge" if client.networks.list(names=["bridge"]) else "host",
        )

        def run(user, command, prelude=LOG_IN):
            code, output = container.exec_run(["sh", "-ec", prelude + command], user=user)
            return code, output.decode(errors="replace")

        try:
            container.start()
            container.put_archive("/home", _files())
            code, output = run("root", SETTLE_IN, prelude="")
            assert code == 0, output
            yield run
        finally:
            container.remove(v=True, force=True)


def assert_demo_sets_up_once(machine, user, first_command):
    code, first = machine(user, first_command)
    assert code == 0, first
    assert [step for step in SET_UP if step not in first] == []
    code, second = machine(user, "make demo ARGS=--json")
    assert code == 0, second
    assert '"outcome": "completed"' in second
    assert [step for step in (*SET_UP, "apt-get", "Building the") if step in second] == []


def test_root_needs_only_the_one_command(machine):
    assert_demo_sets_up_once(machine, "root", "make demo")


def test_another_user_is_given_the_commands_or_asked_at_a_terminal(machine):
    machine("root", "chown -R sam: /home/sam")
    code, output = machine("sam", "make demo")
    assert code == 2
    assert "sudo env DEBIAN_FRONTEND=noninteractive apt-get install" in output
    assert machine("sam", "test -e .venv")[0] == 1
    assert_demo_sets_up_once(machine, "sam", SAY_YES)
