"""Builds the layers that the engine lacks. A file lock keeps two processes from building the same one."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.interaction import Progress
from ralph_sandbox.engines.protocol import BUILD_DIR, ImageStore
from ralph_sandbox.host.conda import find_mirrors
from ralph_sandbox.host.mirrors import dockerfile_settings, mirror_files, proxy_variables
from ralph_sandbox.host.system import announce, output_tail
from ralph_sandbox.images.layers import CA_FILE, Layer

# Prefixes of the lines that a step prints: a message for the user, and a failure's cause and next step.
SAY, CAUSE, NEXT_STEP = "ralph-say: ", "ralph-cause: ", "ralph-next: "


class Builder:
    def __init__(self, store: ImageStore, progress: Progress, extra_ca: str = "") -> None:
        self.store = store
        self.progress = progress
        self.built = False
        self._extra_ca = extra_ca
        self._mirror_files: dict[str, bytes] | None = None

    def ensure(self, layer: Layer) -> str:
        """Returns the id of the layer's image, after building it and the layers below if they are missing."""
        if found := self.store.find(layer.tag):
            return found
        if isinstance(layer.parent, Layer):
            self.ensure(layer.parent)
        make = self._run_step if layer.kind == "step" else self._build_dockerfile
        return self.build_once(layer.tag, layer.title, lambda: make(layer))

    def build_once(self, tag: str, title: str, make: Callable[[], None]) -> str:
        """Returns the id of the image `tag`. Calls `make` to create it, unless another process just has."""
        with self._lock(tag, title):
            if not self.store.find(tag):
                self.store.require_usable()
                with announce(self.progress, f"Building {title}"):
                    make()
                self.built = True
            if found := self.store.find(tag):
                return found
            raise build_failure(title, [f"The engine has no image {tag} after the build."])

    @contextmanager
    def _lock(self, tag: str, title: str) -> Iterator[None]:
        from filelock import FileLock, Timeout  # about 30 ms to import, and most starts build nothing

        # Images belong to the engine, so the lock must not move with the state directory or TMPDIR.
        folder = Path(f"/tmp/ralph-sandbox-locks-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid != os.getuid():
            raise InfrastructureError(
                f"{folder} belongs to another user.", "Have it removed, then try again."
            )
        lock = FileLock(folder / tag.replace(":", "-"))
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
        """Runs the layer's script with the host's mirrors. A Dockerfile would keep their passwords."""
        if self._mirror_files is None:
            self._mirror_files = mirror_files(self._extra_ca)
        files = {**self._mirror_files, **layer.files}
        if "conda.py" in files:
            files["conda.json"] = json.dumps(find_mirrors()).encode()
        command = (f"{BUILD_DIR}/with-mirrors.sh", *layer.args)
        result = self.store.run_script(layer.tag, layer.parent_image, files, command)
        if not result.succeeded:
            if cause := result.lines_after(CAUSE):
                raise InfrastructureError(output_tail(cause).strip(), " ".join(result.lines_after(NEXT_STEP)))
            raise build_failure(layer.title, result.output)
        for line in result.lines_after(SAY):
            self.progress(output_tail([line]))

    def _build_dockerfile(self, layer: Layer) -> None:
        files, arguments = dict(layer.files), {"PARENT": layer.parent_image}
        if layer.kind == "project":
            arguments, files[CA_FILE] = dockerfile_settings(self._extra_ca)
            arguments["RALPH_BASE"] = layer.parent_image
        arguments |= proxy_variables()  # the engine keeps these out of an image's history
        # Only a project's Dockerfile can name an image that is still to be pulled.
        result = self.store.build_dockerfile(layer.tag, files, arguments, with_logins=layer.kind == "project")
        if not result.succeeded:
            raise build_failure(layer.title, result.output)


def build_failure(title: str, output: Iterable[str]) -> InfrastructureError:
    return InfrastructureError(
        f"Could not build {title}:\n{output_tail(output)}\n",
        "Fix that and run `ralph-sandbox build`; finished layers are kept.",
    )
