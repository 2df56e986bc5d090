"""Amazon Bedrock's two endpoints: Mantle, which has the Messages API's routes, and the Invoke API."""

import re
from dataclasses import replace
from urllib.parse import quote, unquote

import h11

from ....protocol import ModelFailure, Secret
from ...pricing import GOVCLOUD_FACTOR
from ...provider import Headers, Outgoing, RefusedCallError, Route
from ...redaction import Redactor
from . import sigv4
from .bedrock_reader import BedrockReader
from .cloud import CLAUDE_ID, CloudProvider, regional_factor

_MODEL = re.compile(rf"(?:([a-z-]+)\.)?anthropic\.{CLAUDE_ID}")  # with the geography that may serve it
_INVOKE = re.compile(r"/model/([^/?]+)/(invoke|invoke-with-response-stream)")
_BAD_LOGIN = re.compile("ExpiredToken|UnrecognizedClient|InvalidSignature|IncompleteSignature")
_UNKNOWN_MODEL = re.compile(r"the provided model identifier is invalid|invocation of model id", re.IGNORECASE)


def geography_of(region: str) -> str:
    """Returns the prefix that Claude Code gives to a model's id in this region."""
    prefixes = {"us-gov-": "us-gov", "us-": "us", "eu-": "eu", "ap-": "apac"}
    return next((prefix for start, prefix in prefixes.items() if region.startswith(start)), "global")


def _geography(model: str) -> str | None:
    """Returns a Claude id's prefix, such as "eu", or "" if it has none. Returns None for any other name."""
    match = _MODEL.fullmatch(model)
    return (match[1] or "") if match else None


class MantleProvider(CloudProvider):
    api_name = "Amazon Bedrock Mantle"
    reply_headers = (*CloudProvider.reply_headers, b"x-amzn-requestid", b"x-amzn-errortype")
    _signing_name = "bedrock-mantle"

    def classify(self, status: int, headers: Headers, body: bytes, now: float) -> tuple[ModelFailure, bool]:
        failure, repeatable = super().classify(status, headers, body, now)
        error = headers.get("x-amzn-errortype", "")
        if error.startswith("ServiceQuotaExceeded"):  # its status is 400
            failure = replace(failure, kind="rate_limit")
        elif status == 424:  # the model itself failed
            failure = replace(failure, kind="server_error")
        elif _BAD_LOGIN.match(error):  # a 403 that is about the login, and not about one model
            failure = replace(failure, kind="rejected_key", status=401)
        elif status == 400 and _UNKNOWN_MODEL.match(failure.message):
            failure = replace(failure, status=404)
        return failure, repeatable

    def _credential_headers(self, secret: Secret, call: Outgoing) -> dict[bytes, bytes]:
        if secret.kind == "aws_keys":
            return sigv4.signed_headers(secret, call, self._service.region, self._signing_name)
        return super()._credential_headers(secret, call)

    def _serves(self, name: str) -> bool:
        """The prefix says where in the world a prompt may go, so the agent cannot choose its own."""
        chosen = {_geography(model.rpartition("/")[2]) for model in self._service.named_models}
        return _geography(name) in {"", geography_of(self._service.region), *chosen} - {None}

    def _price_factor(self, name: str, model: str) -> float:
        if self._service.region.startswith("us-gov-"):
            return GOVCLOUD_FACTOR
        # An application profile does not show where it leads, so it is charged as the dearer kind.
        return 1.0 if _geography(name.rpartition("/")[2]) == "global" else regional_factor(model)


class BedrockProvider(MantleProvider):
    api_name = "Amazon Bedrock"
    stream_type = "application/vnd.amazon.eventstream"
    _signing_name = "bedrock"

    def route(self, request: h11.Request) -> Route:
        call = _INVOKE.fullmatch(request.target.decode())
        if request.method != b"POST" or not call:
            raise RefusedCallError("Only a model's invoke and invoke-with-response-stream are served.", 404)
        # The path is written anew, so the upstream cannot read it in another way.
        model = unquote(call[1])
        path = f"/model/{quote(model, safe=':')}/{call[2]}"
        return Route(path.encode(), True, model, stream=call[2] != "invoke")

    def reply_reader(self, request_size: int, redactor: Redactor) -> BedrockReader:
        return BedrockReader(request_size, redactor)
