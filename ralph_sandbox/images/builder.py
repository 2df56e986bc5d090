"""Makes layers on the engine, one process at a time for each, and only when they are missing."""

import io
import json
import os
import tarfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from docker import APIClient
from docker.credentials.errors import StoreError
from docker.errors import DockerException, NotFound
from docker.types import LogConfig, Mount

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Confirm, Progress
from ralph_sandbox.engines.docker.fitness import require_fit
from ralph_sandbox.host.conda import find_mirrors
from ralph_sandbox.host.mirrors import borrowed_files, dockerfile_settings, proxy_variables
from ralph_sandbox.host.system import SHOWN_LINES, announce, shown
from ralph_sandbox.images.layers import CA_FILE, Layer

BUILD_DIR = "/run/ralph-build"
# A step prints lines that begin with these to tell the user something, to set a variable in its image, and
# to fail with a cause and a next step of its own.
SAY, SET, CAUSE, NEXT_STEP = "ralph-say: ", "ralph-env: ", "ralph-cause: ", "ralph-next: "


class Builder:
    def __init__(self, api: APIClient, progress: Progress, ask: Confirm, extra_ca: str) -> None:
        self.api = api
        self.progress = progress
        self.ask = ask
        self.built = False
        self._extra_ca = extra_ca
        self._borrowed: dict[str, bytes] | None = None

    def ensure(self, layer: Layer) -> str:
        """The id of the layer's image, built first if need be."""
        if found := image_id(self.api, layer.tag):
            return found
        if isinstance(layer.parent, Layer):
            self.ensure(layer.parent)
        make = self._run_step if layer.kind == "step" else self._build_dockerfile
        return self.once(layer.tag, layer.title, lambda: make(layer))

    def once(self, tag: str, title: str, make: Callable[[], None]) -> str:
        """Calls `make`, which must tag an image `tag`, unless another process gets there first."""
        with self._lock(tag, title):
            if not image_id(self.api, tag):
                require_fit(self.api.info())
                with announce(self.progress, f"Building {title}"):
                    make()
                self.built = True
            return str(inspect(self.api, tag)["Id"])

    @contextmanager
    def _lock(self, tag: str, title: str) -> Iterator[None]:
        from filelock import FileLock, Timeout

        # Images belong to the engine, so the lock must not move with the state directory or TMPDIR.
        folder = Path(f"/tmp/ralph-sandbox-locks-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise InfrastructureError(
                f"{folder} belongs to another user.", "Have it removed, then try again."
            )
        lock = FileLock(folder / _file_name(tag))
        try:
            lock.acquire(timeout=0)
        except Timeout:
            with announce(self.progress, f"Waiting for another process that is building {title}"):
                lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _run_step(self, layer: Layer) -> None:
        """Runs a script in a container and commits it.

        A Dockerfile would keep a mirror's password in a layer or the history. A volume is in neither.
        """
        if self._borrowed is None:
            self._borrowed = borrowed_files(self._extra_ca)
        files = {**self._borrowed, **layer.files}
        if "conda.py" in files:
            files["conda.json"] = json.dumps(find_mirrors()).encode()
        name = f"{_file_name(layer.tag)}-build-{os.getuid()}"
        self._remove(name)
        try:
            self.api.create_container(
                layer.parent_image,
                name=name,
                entrypoint=["/bin/sh"],
                command=[f"{BUILD_DIR}/with-mirrors.sh", *layer.args],
                user="0:0",
                use_config_proxy=False,
                host_config=self.api.create_host_config(
                    network_mode="host",
                    mounts=[Mount(BUILD_DIR, None)],
                    # On the host's network, a raw socket could read the host's traffic.
                    cap_drop=["NET_RAW"],
                    log_config=LogConfig(type="json-file", config={"max-size": "5m"}),
                ),
            )
            self.api.put_archive(name, BUILD_DIR, _archive(files))
            self.api.start(name)
            failed = self.api.wait(name)["StatusCode"] != 0
            output = self.api.logs(name).decode(errors="replace").splitlines()
            if failed:
                raise _step_failure(layer.title, output)
            for line in _marked(SAY, output):
                self.progress(shown([line]))
            repository, version = layer.tag.split(":")
            changes = "\n".join(f"ENV {setting}" for setting in _marked(SET, output))
            self.api.commit(name, repository=repository, tag=version, changes=changes or None)
        finally:
            self._remove(name)

    def _build_dockerfile(self, layer: Layer) -> None:
        files, arguments = dict(layer.files), {"PARENT": layer.parent_image}
        if layer.kind == "project":
            arguments, files[CA_FILE] = dockerfile_settings(self._extra_ca)
            arguments["RALPH_BASE"] = layer.parent_image
        vars(self.api)["_set_auth_headers"] = partial(self._add_logins, layer)
        events = self.api.build(
            fileobj=io.BytesIO(_archive(files)),
            custom_context=True,
            tag=layer.tag,
            # The engine keeps the proxy variables out of an image's history.
            buildargs=arguments | proxy_variables(),
            network_mode="host",
            rm=True,
            forcerm=True,
            decode=True,
            use_config_proxy=False,
        )
        output: deque[str] = deque(maxlen=SHOWN_LINES)
        for event in events:
            output.extend(event.get("stream", "").splitlines())
            if "error" in event:
                raise build_failure(layer.title, [*output, event["error"]])

    def _add_logins(self, layer: Layer, headers: dict[str, str]) -> None:
        """Left alone, the SDK asks every credential helper, and fails the build if one of them fails."""
        if layer.kind == "project":  # no other can name an image that is still to be pulled
            with suppress(DockerException, StoreError):
                APIClient._set_auth_headers(self.api, headers)  # type: ignore[attr-defined]

    def _remove(self, container: str) -> None:
        with suppress(NotFound):
            self.api.remove_container(container, v=True, force=True)


def inspect(api: APIClient, name: str) -> dict[str, Any]:
    return dict(api.inspect_image(name))  # type: ignore[no-untyped-call]


def image_id(api: APIClient, name: str) -> str | None:
    try:
        return str(inspect(api, name)["Id"])
    except NotFound:
        return None


def build_failure(title: str, output: Iterable[str]) -> InfrastructureError:
    return InfrastructureError(
        f"Could not build {title}:\n{shown(output)}\n",
        "Fix that and run `ralph-sandbox build`; finished layers are kept.",
    )


def _step_failure(title: str, output: list[str]) -> InfrastructureError:
    if cause := _marked(CAUSE, output):
        return InfrastructureError(shown(cause).strip(), " ".join(_marked(NEXT_STEP, output)))
    return build_failure(title, output)


def _marked(marker: str, output: list[str]) -> list[str]:
    return [line.removeprefix(marker) for line in output if line.startswith(marker)]


def _file_name(tag: str) -> str:
    return tag.replace(":", "-")


def _archive(files: Mapping[str, bytes]) -> bytes:
    """A tar archive. A name that ends in a slash is a folder; a file that starts with #! is executable."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            member.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            member.mode = 0o755 if member.isdir() or data.startswith((b"#!", b"\x7fELF")) else 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
