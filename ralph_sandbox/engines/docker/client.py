"""Finds the engine as the `docker` command does, and turns the SDK's failures into ours.

As for `docker`, a `tcp://` engine needs DOCKER_TLS_VERIFY and DOCKER_CERT_PATH to use TLS.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import docker
import tenacity
from docker.constants import MINIMUM_DOCKER_API_VERSION
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException
from docker.transport.unixconn import UnixHTTPAdapter, UnixHTTPConnectionPool
from docker.utils import kwargs_from_env

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.engines.docker.ssh import SshAdapter

T = TypeVar("T")

# A loaded engine can take this long over one call, and a hung one must not hold a run for ever.
CALL_TIMEOUT = 120
CHECK_ENGINE = "Check the engine with `ralph-sandbox doctor`."


def connect() -> docker.DockerClient:
    """A client of the engine that DOCKER_HOST or the current context names, once it has answered."""
    try:
        return _connect(_address())
    except (DockerException, OSError, ValueError) as error:
        reason = _reason(error)
        if reason.startswith("ssh"):
            step = "Check that `ssh HOST docker version` works with no prompt."
        elif "Permission denied" in reason:
            step = "Join the `docker` group and log in again, or point DOCKER_HOST at an engine of your own."
        else:
            step = "Start Docker, or point DOCKER_HOST at a running engine."
        raise InfrastructureError(f"No container engine answers: {reason}.", step) from error


@contextmanager
def engine_errors(action: str) -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError) as error:  # every error of `requests` is an OSError
        raise InfrastructureError(
            f"The engine could not {action}: {_reason(error)}.", CHECK_ENGINE
        ) from error


def retried(call: Callable[[], T]) -> T:
    """Retries `call` on a dropped connection or a server error. Only for calls that are safe to repeat."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_transient),
        stop=tenacity.stop_after_attempt(4) | tenacity.stop_after_delay(10),
        wait=tenacity.wait_random_exponential(multiplier=0.1, max=1),
        reraise=True,
    )
    return retrying(call)


def _is_transient(error: BaseException) -> bool:
    return error.is_server_error() if isinstance(error, APIError) else isinstance(error, OSError)


def _address() -> dict[str, Any]:
    given = dict(kwargs_from_env())
    if "base_url" in given:
        return given
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    context = ContextAPI.get_context(name)
    # The SDK would fall back to the default socket, and the run would land on the wrong engine.
    if context is None:
        raise InfrastructureError(
            f"The Docker context {name!r} does not exist.", "Pick one that `docker context ls` shows."
        )
    return {"base_url": context.Host, "tls": context.TLSConfig or False}


def _connect(address: dict[str, Any]) -> docker.DockerClient:
    ssh = SshAdapter(address["base_url"]) if address["base_url"].startswith("ssh://") else None

    def client(version: str) -> docker.DockerClient:
        where = {"base_url": "unix:///unused"} if ssh else address
        made = docker.DockerClient(**where, version=version, timeout=CALL_TIMEOUT)
        # Otherwise REQUESTS_CA_BUNDLE replaces the engine's own CA, and HTTPS_PROXY diverts the calls.
        made.api.trust_env = False
        if ssh:
            made.api.mount("http+docker://", ssh)
        elif isinstance(local := made.api.adapters.get("http+docker://"), UnixHTTPAdapter):
            made.api.mount("http+docker://", _SocketAdapter(local.socket_path, CALL_TIMEOUT))
        return made

    try:
        return client(_api_version(client(MINIMUM_DOCKER_API_VERSION).api))
    except OSError:
        if ssh and (last_error := ssh.last_error()):
            raise DockerException(f"ssh said: {last_error}") from None
        raise


class _SocketAdapter(UnixHTTPAdapter):
    """Uses one connection pool. The SDK's has one for each URL, so it keeps up to 25 idle connections."""

    def get_connection(self, url: Any, proxies: Any = None) -> UnixHTTPConnectionPool:
        return super().get_connection("http+docker://localhost")


def _api_version(api: docker.APIClient) -> str:
    """The API version, from a ping if possible. /version is slow: the engine runs programs to answer it."""
    ping = api.get(f"{api.base_url}/_ping", timeout=CALL_TIMEOUT)
    return str((ping.ok and ping.headers.get("Api-Version")) or api.version(api_version=False)["ApiVersion"])


def _reason(error: BaseException) -> str:
    """The engine's own message, or the system error at the bottom of the SDK's many wrappers."""
    link: BaseException | None = error
    while link is not None:
        if isinstance(link, APIError) and link.explanation:
            return str(link.explanation).rstrip(".")
        if isinstance(link, OSError) and link.strerror and link.errno:
            return str(link.strerror)
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return str(error).rstrip(".")
