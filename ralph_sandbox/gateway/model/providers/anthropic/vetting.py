"""Checks the body of a call against the policy: its models, and the server-side tools that it uses. No I/O.

Server-side tools run outside the sandbox, so each is a way out that no network rule sees.
Besides Anthropic's own fields, this knows some extensions of OpenRouter and LiteLLM: `:online`, plugins,
presets, `models` and `web_search_options`. Another gateway's fields pass unchecked, and so does a model that
reaches the web by itself.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from ...allowed_models import MODEL_ID, names_preset, searches_web
from ...json_objects import Json, as_object, parse_request
from ...provider import RefusedCallError, Route, VettedCall

# These run in the client, or only search the request's own tools. Any other type is refused, new ones too.
_HARMLESS_TOOL = re.compile(r"custom|(bash|text_editor|computer|memory|wait)_\d{8}|tool_search_tool_\w+")
_SERVER_TOOL = re.compile(r"(web_search|web_fetch|code_execution)_\d{8}|(mcp)_toolset")
_SERVER_FIELDS = {"mcp_servers": "mcp", "container": "code_execution"}
_OTHER_MODELS = ("fallbacks", "models")
_TOOL_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use")
_INLINE_SOURCES = ("base64", "text", "content")

ModelRule = Callable[[str], str | None]  # returns why a model is refused, if it is


def vet(route: Route, body: bytes, server_tools: Sequence[str], refusal: ModelRule | None) -> VettedCall:
    """Checks the call. `refusal` is None where every model is served."""
    request = parse_request(body)
    if route.model and request.setdefault("model", route.model) != route.model:
        raise ValueError("its body and its path name different models")
    for need in _needs(request):
        if need not in server_tools:
            raise RefusedCallError(
                f"The policy does not let the model's provider use {need}. "
                f'To allow it, add "{need}" to `server_tools` under [model] in a policy.'
            )
    if refusal:
        if not all(isinstance(request.get(field) or [], list) for field in _OTHER_MODELS):
            raise RefusedCallError("Not every model is served, so fallbacks must be listed by name.")
        for model in _models(request):
            if reason := refusal(model):
                raise RefusedCallError(reason)
    limit = request.get("max_tokens")
    limit = limit if isinstance(limit, int) and limit > 0 else None
    stream = route.stream or request.get("stream") is True
    return VettedCall(route, _model_name(request.get("model")), stream, limit)


def _models(request: Json) -> Iterator[str]:
    """Yields every model that may serve the request."""
    yield _model_name(request.get("model"))
    for field in _OTHER_MODELS:
        if isinstance(others := request.get(field), list):
            yield from (_model_name(as_object(other).get("model", other)) for other in others)


def _model_name(model: object) -> str:
    if not isinstance(model, str) or not MODEL_ID.fullmatch(model):
        raise ValueError("it names no model")
    return model


def _needs(request: Json) -> Iterator[str]:
    """Yields the `server_tools` that the request depends on."""
    yield from (need for field, need in _SERVER_FIELDS.items() if request.get(field))
    if any(map(searches_web, _models(request))) or request.get("web_search_options") is not None:
        yield "web_search"
    if request.get("preset") or any(map(names_preset, _models(request))):
        raise RefusedCallError("No policy allows a preset: the gateway cannot see its models and tools.")
    if plugins := request.get("plugins"):
        if not isinstance(plugins, list) or any(as_object(plugin).get("id") != "web" for plugin in plugins):
            raise RefusedCallError('No policy allows a plugin other than "web".')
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
        raise RefusedCallError(f"No policy allows the unknown tool type {kind[:60]!a}.")


def _type(block: Json) -> str:
    kind = block.get("type")
    return kind if isinstance(kind, str) else ""


def _objects(request: Json) -> Iterator[Json]:
    """Yields every nested object, except a tool's arguments and schemas, which the provider only reads."""
    pending: list[object] = [request]
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += value
        elif isinstance(value, dict):
            yield value
            data = ("input",) if _type(value) in _TOOL_CALLS else ("input_schema", "input_examples", "schema")
            pending += (item for key, item in value.items() if key not in data)
