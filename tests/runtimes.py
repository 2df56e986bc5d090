"""Repeats tests/integration/contract on other engines and runtimes, each one private and thrown away after.

    python -m tests.runtimes [NAME ...] [-- PYTEST ARGUMENTS]

NAME is non-root, ssh, gvisor or podman. Run it in .venv, as root. It needs the packages runsc, podman,
catatonit and openssh-server, and for `non-root` a Python that other users can run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import docker

from ralph_sandbox.engines.connect import open_engine
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Images, Recipe
from tests.support.daemon import await_engine, copy_images, private_daemon

ROOT = Path(__file__).parent.parent
SOMEONE = "4242"  # a user and a group that own nothing

# Each setting yields the words to put before pytest's command.
Prefix = Iterator[list[str]]


def tool(name: str) -> str:
    return shutil.which(name) or sys.exit(f"{name} is not installed: see the top of tests/runtimes.py.")


def script(path: Path, command: str) -> Path:
    path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    path.chmod(0o755)
    return path


@contextmanager
def gvisor(images: Images, folder: Path) -> Prefix:
    runsc = script(folder / "runsc", f"{tool('runsc')} --network=none --host-uds=open")
    with private_daemon(images, arguments=[f"--add-runtime=runsc={runsc}"]) as daemon:
        yield ["env", f"DOCKER_HOST={daemon.url}", "CONTRACT_RUNTIME=runsc"]


@contextmanager
def podman(images: Images, folder: Path) -> Prefix:
    url = f"unix://{folder}/podman.sock"
    places = [f"--{name}={folder / name}" for name in ("root", "runroot", "tmpdir")]
    service = [tool("podman"), *places, "--cgroup-manager=cgroupfs", "system", "service", "--time=0", url]
    settings = folder / "containers.conf"
    # Left alone it asks for limits above those that some machines give even to root.
    settings.write_text(
        '[containers]\ndefault_ulimits = ["nofile=4096:4096", "nproc=8192:8192"]\n'
        '[engine]\nruntime = "runc"\n'
    )
    command = ["env", f"CONTAINERS_CONF={settings}", f"TMPDIR={folder}", "unshare", "--mount", *service]
    # Its monitor leaves a file named `oom` in the working directory.
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            client = partial(docker.DockerClient, url, timeout=600)
            await_engine(client, (folder / "log").read_text)
            with closing(client()) as target:
                copy_images(images, target)
            yield ["env", f"DOCKER_HOST={url}"]
        finally:
            process.terminate()


@contextmanager
def non_root(images: Images, folder: Path) -> Prefix:
    shutil.chown(folder, int(SOMEONE), int(SOMEONE))
    with private_daemon(images) as daemon:
        socket = Path(daemon.url.removeprefix("unix://"))
        for path in (socket, socket.parent):
            shutil.chown(path, group=int(SOMEONE))
            path.chmod(0o770)
        drop = ["setpriv", f"--reuid={SOMEONE}", f"--regid={SOMEONE}", "--clear-groups"]
        yield [
            *drop,
            "env",
            f"DOCKER_HOST={daemon.url}",
            f"HOME={folder}",
            f"TMPDIR={folder}",
            "USER=someone",
        ]


@contextmanager
def ssh(images: Images, folder: Path) -> Prefix:
    """The real client and server, joined by a pipe so that no port is opened."""
    key = folder / "key"
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    with private_daemon(images) as daemon:
        (folder / "server").write_text(
            f"HostKey {key}\nAuthorizedKeysFile {key}.pub\nStrictModes no\nSetEnv DOCKER_HOST={daemon.url}\n"
        )
        (folder / "client").write_text(
            f"ProxyCommand {tool('sshd')} -i -f {folder}/server\nIdentityFile {key}\nIdentitiesOnly yes\n"
            f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
        )
        script(folder / "ssh", f"{tool('ssh')} -F {folder}/client")
        yield ["env", "DOCKER_HOST=ssh://engine.test", f"PATH={folder}:{os.environ['PATH']}"]


SETTINGS = {"gvisor": gvisor, "podman": podman, "non-root": non_root, "ssh": ssh}


def main(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names = arguments[:split] or list(SETTINGS)
    if os.geteuid() != 0 or not set(names) <= set(SETTINGS):
        sys.exit(f"{__doc__}\nThe names: {', '.join(SETTINGS)}.")
    recipe = Recipe(base=os.environ.setdefault("RALPH_BASE_IMAGE", "bootstrap"))
    images = ensure_images(open_engine(), recipe, print)
    pytest = [
        sys.executable,
        "-B",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/integration/contract",
    ]
    codes = {}
    for name in names:
        print(f"== {name}", flush=True)
        with (
            tempfile.TemporaryDirectory(prefix="ralph-runtime-", dir="/var/tmp") as folder,
            SETTINGS[name](images, Path(folder)) as prefix,
        ):
            codes[name] = subprocess.run([*prefix, *pytest, *arguments[split + 1 :]], cwd=ROOT).returncode
    for name, code in codes.items():
        print(f"{name}: {'failed' if code else 'passed'}")
    return max(codes.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
