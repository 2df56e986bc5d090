"""Calls the Kubernetes API in one namespace, and turns its failures into ours."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
import tenacity
from lightkube import ConfigError

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.text import one_line

Json = dict[str, Any]

PODS, CLAIMS, EVENTS, POLICIES = "pods", "persistentvolumeclaims", "events", "networkpolicies"
CHECK_CLUSTER = "Check the cluster with `ralph-sandbox doctor --engine kubernetes`."
RETRY_SECONDS = 10
_ADVICE = {
    "exceeded quota": "Run fewer at once, or raise the namespace's quota.",
    "NET_ADMIN": 'network = "interface" needs the level `privileged`. Set it in deploy/base/namespace.yaml.',
    "RuntimeClass": "Change `runtime` in the policy: on Kubernetes it names a RuntimeClass.",
    "cannot ": "The Role in deploy/base lists the rights that a run needs.",
    "namespaces ": "Create it with `kubectl apply -k deploy/base`, or set `namespace` under [kubernetes].",
    "Unauthorized": "Log in to the cluster again.",
}


class ClusterApiError(InfrastructureError):
    """The cluster answered, and refused."""

    def __init__(self, action: str, reply: httpx2.Response) -> None:
        try:
            status = dict(reply.json())
        except (ValueError, TypeError):
            status = {"message": reply.text}
        self.code, self.reason = reply.status_code, status.get("reason")
        message = one_line(str(status.get("message") or reply.reason_phrase), 700).rstrip(".")
        advice = next((text for words, text in _ADVICE.items() if words in message), CHECK_CLUSTER)
        super().__init__(f"The cluster would not {action}: {message}.", advice)


class Api:
    """Safe to share between threads. Every call may be repeated, since we choose each object's name."""

    def __init__(self, client: httpx2.Client, namespace: str) -> None:
        self._client = client
        self.namespace = namespace

    def version(self) -> Json:
        return self._call("tell its version", "GET", "/version")

    def list(self, kind: str, **selectors: str) -> Json:
        return self._call(f"list {kind}", "GET", self._path(kind), params=selectors)

    def create(self, kind: str, body: Json, what: str) -> Json:
        """Returns the object as the cluster stored it, with all that admission changed."""
        try:
            return self._call(f"create {what}", "POST", self._path(kind), json=body)
        except ClusterApiError as error:
            if error.reason != "AlreadyExists":  # the reply to an earlier try was lost
                raise
        return self._call(f"show {what}", "GET", self._path(kind, body["metadata"]["name"]))

    def annotate(self, kind: str, name: str, annotations: Mapping[str, str | None]) -> None:
        self._call(
            f"change {name}",
            "PATCH",
            self._path(kind, name),
            json={"metadata": {"annotations": annotations}},
            headers={"content-type": "application/merge-patch+json"},
        )

    def delete(self, kind: str, name: str = "", **options: str) -> Json:
        """Deletes one object, or all that `labelSelector` matches. One that is gone already is no error."""
        try:
            return self._call(f"delete {name or kind}", "DELETE", self._path(kind, name), params=options)
        except ClusterApiError as error:
            if error.code != 404:
                raise
        return {}

    def open_stream(
        self, action: str, path: str, params: Mapping[str, Any], headers: Mapping[str, str], timeout: float
    ) -> httpx2.Response:
        """Begins a watch or an exec. The caller closes the response."""
        request = self._client.build_request(
            "GET", self._path(path), params=params, headers=headers, timeout=timeout
        )
        with self._errors(action):
            reply = self._client.send(request, stream=True)
            if reply.status_code > 200:
                reply.read()
                raise ClusterApiError(action, reply)
        return reply

    def _path(self, kind: str, name: str = "") -> str:
        group = "apis/networking.k8s.io" if kind == POLICIES else "api"
        return f"/{group}/v1/namespaces/{self.namespace}/{kind}/{name}".rstrip("/")

    def _call(self, action: str, method: str, path: str, **request: Any) -> Json:
        def attempt() -> Json:
            reply = self._client.request(method, path, **request)
            if not reply.is_success:
                raise ClusterApiError(action, reply)
            return dict(reply.json())

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(6) | tenacity.stop_after_delay(RETRY_SECONDS),
            wait=tenacity.wait_random_exponential(multiplier=0.2, max=2),
            reraise=True,
        )
        with self._errors(action):
            return retrying(attempt)

    @contextmanager
    def _errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (httpx2.HTTPError, ValueError) as error:
            cause = f"The cluster at {self._client.base_url} did not {action}: {one_line(str(error))}."
            raise InfrastructureError(cause, "Check that `kubectl get pods` works.") from error
        except (ConfigError, OSError) as error:  # from the kubeconfig's login command
            cause = f"The login for the cluster failed: {one_line(str(error), 500)}."
            raise InfrastructureError(cause, "Check that `kubectl get pods` works.") from error


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, ClusterApiError):
        # A conflict comes from a quota that several pods are charged to at once.
        return error.code >= 500 or error.code == 429 or error.reason == "Conflict"
    return isinstance(error, httpx2.TransportError)
