"""Checks the body of a call against the policy: its model, and what it asks of the provider. No I/O.

Hosted tools run outside the sandbox, so each is a way out that no network rule sees. Stored state would
bring in tools and content that are not in the body, or leave the agent's data in the account.
"""

import re
from collections.abc import Iterator

from ....protocol import Configure
from ...allowed_models import MODEL_ID, names_preset, refusal, searches_web
from ...json_objects import Json, as_object, parse_request
from ...provider import RefusedCallError, Route, VettedCall

# Any other field that is set is refused: `previous_response_id`, `conversation`, `prompt`, `background`,
# another gateway's extensions, and new ones.
_FIELDS = frozenset({
    "client_metadata", "include", "input", "instructions", "max_output_tokens", "max_tool_calls", "metadata",
    "model", "parallel_tool_calls", "prompt_cache_key", "reasoning", "safety_identifier", "service_tier",
    "store", "stream", "stream_options", "temperature", "text", "tool_choice", "tools", "top_logprobs",
    "top_p", "truncation", "user",
})  # fmt: skip
STANDARD_TIERS = (None, "auto", "default", "flex")  # none costs more than the listed price

# These run in the client, or only search the request's own tools. Any other type is refused, new ones too.
_HARMLESS_TOOLS = ("function", "custom", "namespace", "tool_search", "apply_patch", "local_shell")
_WEB_SEARCH = re.compile(r"web_search(_preview)?(_\d{4}_\d\d_\d\d)?")
_HOSTED_TOOLS = {"mcp": "mcp", "code_interpreter": "code_execution", "shell": "code_execution"}
# What stands under these keys is only read by the provider: schemas, a call's arguments, labels.
_DATA = ("parameters", "schema", "input_schema", "output_schema", "arguments", "metadata", "client_metadata")


def vet(route: Route, body: bytes, policy: Configure) -> VettedCall:
    request = parse_request(body)
    model = request.get("model")
    if not isinstance(model, str) or not MODEL_ID.fullmatch(model):
        raise ValueError("it names no model")
    if reason := refusal(model, policy.models, policy.denied_models) or _never_allowed(request, model):
        raise RefusedCallError(reason)
    for need in _needs(request, model):
        if need not in policy.server_tools:
            raise RefusedCallError(
                f"The policy does not let the model's provider use {need}. "
                f'To allow it, add "{need}" to `server_tools` under [model] in a policy.'
            )
    limit = request.get("max_output_tokens")
    limit = limit if type(limit) is int and limit > 0 else None
    return VettedCall(route, model, request.get("stream") is True, limit)


def _never_allowed(request: Json, model: str) -> str | None:
    """Returns why no policy could allow the request's own fields, if that is so."""
    for field, value in request.items():
        if field not in _FIELDS and value is not None and value is not False:
            return f"No policy allows the field {field[:60]!a}: the gateway cannot vet what it asks for."
    if request.get("store") is not False:
        return "No policy allows a response to be stored in the account. Send `store: false`."
    if request.get("service_tier") not in STANDARD_TIERS:
        return "No policy allows a service tier that costs more than the listed price. Leave it out."
    if names_preset(model):
        return "No policy allows a preset: the gateway cannot see its models and tools."
    if isinstance(items := request.get("input"), list) and any(map(_is_reference, items)):
        return "No policy allows a reference to a stored item. Send the item itself."
    return None


def _is_reference(item: object) -> bool:
    """Only a message, which has content, and a reference may leave out their type."""
    fields = as_object(item)
    return fields.get("type") == "item_reference" or not (fields.get("type") or "content" in fields)


def _needs(request: Json, model: str) -> Iterator[str]:
    """Yields the `server_tools` that the request depends on."""
    if searches_web(model):
        yield "web_search"
    choice = request.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") != "allowed_tools":
        yield from _tool_needs(choice)
    for block in _objects(request):
        # Tools also stand in input items, in namespaces and in the results of a tool search.
        for tool in _tools_in(block):
            yield from _tool_needs(tool)
        if block.get("file_id") is not None:
            yield "code_execution"  # as in the Messages API, the permission to use the account's files
        if any(_is_remote(key, value) for key, value in block.items()):
            yield "mcp" if block.get("type") == "mcp" else "url_content"
        if as_object(block.get("prompt_cache_breakpoint")).get("ttl") not in (None, "30m"):
            raise RefusedCallError("No policy allows a longer-lived prompt cache: its price is not known.")


def _tools_in(block: Json) -> Iterator[object]:
    tools = block.get("tools")
    # An update in mid-conversation has lists under `add`, `remove` and `replace`.
    for listed in tools.values() if isinstance(tools, dict) else [tools]:
        if not isinstance(listed, list | None):
            raise ValueError("its tools are not a list")
        if block.get("type") != "mcp_list_tools":  # a past result, whose entries have no type
            yield from listed or ()


def _tool_needs(tool: object) -> Iterator[str]:
    kind = as_object(tool).get("type")
    if not isinstance(kind, str):
        raise ValueError("one of its tools has no type")
    if _WEB_SEARCH.fullmatch(kind):
        yield "web_search"
    elif kind in _HOSTED_TOOLS:
        yield _HOSTED_TOOLS[kind]
    elif kind not in _HARMLESS_TOOLS:
        raise RefusedCallError(f"No policy allows the tool type {kind[:60]!a}.")


def _is_remote(key: str, value: object) -> bool:
    """Whether the field gives the provider an address to fetch."""
    if value is None or (isinstance(value, str) and value.startswith("data:")):
        return False
    # `file_data` is meant for base64, which has no colon, but other gateways take a URL there.
    return key.endswith("_url") or (key == "file_data" and ":" in str(value))


def _objects(request: Json) -> Iterator[Json]:
    """Yields every nested object that the provider may act on."""
    pending: list[object] = [request]
    while pending:
        match pending.pop():
            case list() as values:
                pending += values
            case dict() as block:
                yield block
                pending += (value for key, value in block.items() if key not in _DATA)
