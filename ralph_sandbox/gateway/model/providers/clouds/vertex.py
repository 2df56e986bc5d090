"""Google Vertex AI: the project, the region and the model are in the path."""

import re
from urllib.parse import unquote

import h11

from ....protocol import ModelFailure
from ...provider import Headers, RefusedCallError, Route
from .cloud import CloudProvider, regional_factor

_CALL = re.compile(r"([\w.@-]+):(streamRawPredict|rawPredict)", re.ASCII)
_COUNT_TOKENS = "count-tokens:rawPredict"


class VertexProvider(CloudProvider):
    api_name = "Vertex AI"

    def route(self, request: h11.Request) -> Route:
        project, region = self._service.project, self._service.region
        models = f"/projects/{project}/locations/{region}/publishers/anthropic/models/"
        path = unquote(request.target.decode()).removesuffix("?beta=true").removeprefix("/v1")
        call = _CALL.fullmatch(path.removeprefix(models)) if path.startswith(models) else None
        if request.method != b"POST" or not call:
            raise RefusedCallError(
                f"Only calls to Claude in the project {project}, {region}, are served.", 404
            )
        # The path is written anew, so the upstream cannot read it in another way.
        if call[0] == _COUNT_TOKENS:
            return Route((models + call[0]).encode(), billed=False)
        return Route((models + call[0]).encode(), True, call[1], stream=call[2] == "streamRawPredict")

    def classify(self, status: int, headers: Headers, body: bytes, now: float) -> tuple[ModelFailure, bool]:
        return super().classify(status, headers, _unwrapped(body), now)

    def _price_factor(self, name: str, model: str) -> float:
        return 1.0 if self._service.region == "global" else regional_factor(model)


def _unwrapped(body: bytes) -> bytes:
    """Returns the error itself. On a streaming route, Google sends it as the only item of a list."""
    return body.strip().removeprefix(b"[").removesuffix(b"]")
