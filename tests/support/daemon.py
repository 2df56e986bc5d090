"""A private Docker engine that a test may stop, kill and restart.

    with private_daemon(images) as daemon:
        run_the_cli(env={**os.environ, **daemon.env})
        daemon.restart()

It shares this machine's network, so a gateway in it reaches a scripted model on the loopback. It needs root,
or sudo with no password, and leaves nothing behind even if the tests are killed.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import docker
from docker.errors import DockerException

from ralph_sandbox.engines.docker.client import connect
from ralph_sandbox.engines.docker.engine import DockerEngine
from ralph_sandbox.images.recipe import Images

AS_ROOT = [] if os.geteuid() == 0 else ["sudo", "-n"]
SUPERVISOR = Path(__file__).with_name("daemon.sh")


class Daemon:
    def __init__(self, folder: Path, supervisor: subprocess.Popen) -> None:
        self._folder = folder
        self._supervisor = supervisor
        self.url = f"unix://{folder}/docker.sock"
        self.env = {"DOCKER_HOST": self.url}

    def client(self) -> docker.DockerClient:
        return docker.DockerClient(self.url, timeout=300)

    def engine(self) -> DockerEngine:
        return DockerEngine(self.client)

    def start(self) -> None:
        """Returns once it answers."""
        self._order("start")
        log = self._folder / "log"
        await_engine(self.client, lambda: log.read_text()[-2000:])

    def stop(self) -> None:
        """As a service manager does: it ends its containers, then exits."""
        self._order("TERM")

    def kill(self) -> None:
        """As in a crash: nothing is cleaned up."""
        self._order("KILL")

    def restart(self) -> None:
        self.stop()
        self.start()

    def _order(self, word: str) -> None:
        print(word, file=self._supervisor.stdin, flush=True)
        assert self._supervisor.stdout.readline() == "done\n", "A private engine needs root, or `sudo -n`."


@contextmanager
def private_daemon(
    images: Images, hidden: Iterable[Path] = (), arguments: Iterable[str] = ()
) -> Iterator[Daemon]:
    """Started, and holding the images under the same ids and tags. It sees `hidden` folders as empty."""
    # Not under pytest's folder: a socket's path must be short, and a test may hide that folder.
    folder = Path(tempfile.mkdtemp(prefix="ralph-engine-", dir="/var/tmp"))
    (folder / "hidden").write_text("".join(f"{path}\n" for path in hidden))
    with closing(connect()) as shared:
        info = shared.info()
    lender = info["DockerRootDir"] if info["Driver"] == "overlay2" else ""
    # Its own process and mount tables, which the kernel empties when the supervisor exits.
    unshare = ["unshare", "--pid", "--mount", "--mount-proc", "--fork"]
    command = [*AS_ROOT, *unshare, "bash", "-c", SUPERVISOR.read_text(), "-", folder, lender, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd="/", text=True, start_new_session=True, **pipes) as supervisor:
        daemon = Daemon(folder, supervisor)
        daemon.start()
        with closing(daemon.client()) as client:
            copy_images(images, client)
        yield daemon
    shutil.rmtree(folder, ignore_errors=True)


def await_engine(client: Callable[[], docker.DockerClient], log: Callable[[], str]) -> None:
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(DockerException, OSError), closing(client()):
            return
        time.sleep(0.05)
    raise AssertionError(f"The private engine did not start:\n{log()}")


def copy_images(images: Images, target: docker.DockerClient) -> None:
    """The slow way, for an engine that could not borrow the layers."""
    with closing(connect()) as shared:
        shared.api.timeout = 600
        bases = [tag for image in shared.images.list("ralph-sandbox-base") for tag in image.tags]
        for tag in (*bases, images.gateway_tag, images.sandbox_tag):
            try:
                target.api.inspect_image(tag)
            except DockerException:
                target.images.load(shared.api.get_image(tag))
