"""Judges the body of a model call: its model, and what it asks the provider to reach. No I/O.

The provider's own tools run outside the sandbox, so each is a way out that no network rule sees.
The API that is vetted is Anthropic's, with the extensions of OpenRouter and LiteLLM that are named here.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..protocol import Configure
from .meter import Json, as_object
from .pricing import plain_name

_MODEL = re.compile(r"[!-~]{1,256}")
# These run in the client, or only search the request's own tools. Any other type is refused, new ones too.
_HARMLESS_TOOL = re.compile(r"custom|(bash|text_editor|computer|memory|wait)_\d{8}|tool_search_tool_\w+")
_SERVER_TOOL = re.compile(r"(web_search|web_fetch|code_execution)_\d{8}|(mcp)_toolset")
_SERVER_FIELDS = {"mcp_servers": "mcp", "container": "code_execution"}
_OTHER_MODELS = ("fallbacks", "models")
_TOOL_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_INLINE_SOURCES = ("base64", "text", "content")


class ForbiddenError(Exception):
    pass


@dataclass(frozen=True)
class Vetted:
    model: str
    stream: bool
    max_tokens: int | None


def vet(body: bytes, policy: Configure) -> Vetted:
    """What `body` asks for. Raises ValueError if it is malformed, and ForbiddenError."""
    request = _parse(body)
    for need in _needs(request):
        if need not in policy.server_tools:
            raise ForbiddenError(
                f"The policy does not let the model's provider use {need}. "
                f'To allow it, add "{need}" to `server_tools` under [model] in a policy.'
            )
    if policy.models or policy.denied_models:
        if not all(isinstance(request.get(field) or [], list) for field in _OTHER_MODELS):
            raise ForbiddenError("The policy limits the models, so fallbacks must be listed by name.")
        for model in _models(request):
            _require_allowed(model, policy)
    most = request.get("max_tokens")
    most = most if isinstance(most, int) and most > 0 else None
    return Vetted(_model_name(request.get("model")), request.get("stream") is True, most)


def _parse(body: bytes) -> Json:
    try:
        request = json.loads(body.decode(), object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        raise ValueError("its body is not JSON in UTF-8") from None
    if not isinstance(request, dict):
        raise ValueError("its body is not a JSON object")
    return request


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    # The bytes go on unchanged, and the upstream might keep the other of two equal keys.
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("its body repeats a key")
    return fields


def _models(request: Json) -> Iterator[str]:
    """Every model that may serve the request."""
    yield _model_name(request.get("model"))
    for field in _OTHER_MODELS:
        if isinstance(others := request.get(field), list):
            yield from (_model_name(as_object(other).get("model", other)) for other in others)


def _model_name(model: object) -> str:
    if not isinstance(model, str) or not _MODEL.fullmatch(model):
        raise ValueError("it names no model")
    return model


def _require_allowed(model: str, policy: Configure) -> None:
    def matches(spelling: str, patterns: list[str]) -> bool:
        names = (spelling.lower(), plain_name(spelling))
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in patterns)

    # A variant such as `:nitro` is the same model.
    if matches(model, policy.denied_models) or matches(model.partition(":")[0], policy.denied_models):
        raise ForbiddenError(f"The policy denies the model {model}. Choose another with --model.")
    if policy.models and not matches(model, policy.models):
        allowed = ", ".join(policy.models)
        raise ForbiddenError(f"The policy does not allow the model {model}. Choose with --model: {allowed}.")


def _needs(request: Json) -> Iterator[str]:
    """The `server_tools` that the request depends on."""
    yield from (need for field, need in _SERVER_FIELDS.items() if request.get(field))
    online = any("online" in model.lower().split(":")[1:] for model in _models(request))
    if online or request.get("web_search_options") is not None:
        yield "web_search"
    if request.get("preset") or any("@preset/" in model.lower() for model in _models(request)):
        raise ForbiddenError("No policy allows a preset: the gateway cannot see its models and tools.")
    if plugins := request.get("plugins"):
        if not isinstance(plugins, list) or any(as_object(plugin).get("id") != "web" for plugin in plugins):
            raise ForbiddenError('No policy allows a plugin other than "web".')
        yield "web_search"
    tools = request.get("tools") or []
    if not isinstance(tools, list):
        raise ValueError("its tools are not a list")
    for tool in tools:
        _require_known(tool)
    for block in _objects(request):
        if "definition" in block:  # a message can add a tool in mid-conversation
            _require_known(block["definition"])
        if tool := _SERVER_TOOL.fullmatch(_type(block)):
            yield tool[1] or tool[2]
        if "file_id" in block:
            yield "code_execution"  # the only use here for a file stored in the account
        elif isinstance(source := block.get("source"), dict) and source.get("type") not in _INLINE_SOURCES:
            yield "code_execution" if source.get("type") == "file" else "url_content"


def _require_known(tool: object) -> None:
    kind = _type(as_object(tool)) or "custom"
    if not _HARMLESS_TOOL.fullmatch(kind) and not _SERVER_TOOL.fullmatch(kind):
        raise ForbiddenError(f"No policy allows the unknown tool type {kind[:60]!a}.")


def _type(block: Json) -> str:
    kind = block.get("type")
    return kind if isinstance(kind, str) else ""


def _objects(request: Json) -> Iterator[Json]:
    """Every object at any depth, but for a tool's arguments and schemas, which the provider only reads."""
    pending: list[object] = [request]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            yield value
            data = ("input",) if _type(value) in _TOOL_CALLS else ("input_schema", "input_examples", "schema")
            pending += (item for key, item in value.items() if key not in data)
