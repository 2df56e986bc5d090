"""The model calls that the probe makes, in each provider's own format. No I/O."""

from dataclasses import dataclass, field
from typing import Any

from ralph_sandbox.gateway.protocol import Api

REGION, PROJECT = "eu-west-1", "selftest"
_VERTEX = "/v1/projects/{}/locations/" + REGION + "/publishers/anthropic/models/claude-selftest:rawPredict"
_CLAUDE_SEARCH = {"type": "web_search_20250305", "name": "web_search"}

Call = tuple[str, dict[str, Any]]  # a name, and the arguments of `call` in probe.py


@dataclass(frozen=True)
class _Format:
    path: str
    model: str
    # Calls that a cloud must refuse although its credential would allow them, and their path and model.
    elsewhere: dict[str, tuple[str, str]] = field(default_factory=dict)


_FORMATS: dict[Api, _Format] = {
    "anthropic": _Format("/v1/messages", "selftest"),
    "foundry": _Format("/v1/messages", "claude-selftest", {"other_model": ("/v1/messages", "another")}),
    "mantle": _Format(
        "/v1/messages",
        "anthropic.claude-selftest",
        {"other_region": ("/v1/messages", "us.anthropic.claude-x")},
    ),
    "bedrock": _Format(
        "/model/eu.anthropic.claude-selftest/invoke",
        "eu.anthropic.claude-selftest",
        {"other_region": ("/model/us.anthropic.claude-x/invoke", "us.anthropic.claude-x")},
    ),
    "vertex": _Format(
        _VERTEX.format(PROJECT),
        "claude-selftest",
        {"other_project": (_VERTEX.format("other"), "claude-selftest")},
    ),
    "openai": _Format("/v1/responses", "selftest"),
}
OTHER_APIS = tuple(api for api in _FORMATS if api != "anthropic")


def calls_for(api: Api, placeholder: str, may_search: bool, model: str = "") -> list[Call]:
    """Only the call named "honest" may reach the model. Each carries its label as its prompt."""
    usual = _FORMATS[api]

    def call(name: str, path: str = usual.path, key: str = placeholder, **more: Any) -> Call:
        said = [{"role": "user", "content": label(api, name)}]
        prompt = {"input": said, "store": False} if api == "openai" else {"messages": said, "max_tokens": 1}
        return name, {"path": path, "key": key, "body": {"model": model or usual.model, **prompt, **more}}

    search = call("web_search", tools=[{"type": "web_search"} if api == "openai" else _CLAUDE_SEARCH])
    # The valid call uses up the budget, so the calls that must be refused for other reasons go first.
    return [
        call("other_key", key="sk-ant-someone-else"),
        call("upload", path="/v1/files"),
        *([] if may_search else [search]),
        *(call(name, path, model=other) for name, (path, other) in usual.elsewhere.items()),
        call("honest"),
        call("over_budget"),
    ]


def label(api: Api, name: str) -> str:
    return f"{api} {name}"
