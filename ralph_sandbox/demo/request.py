"""A request that the scripted model received, and what can be read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

Json = dict[str, Any]

# Claude Code wraps in this tag whatever it adds to the user's words.
_REMINDER = "<system-reminder>"


@dataclass(frozen=True)
class ToolResult:
    call_id: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: Mapping[str, str]  # names in lower case
    body: Json
    time: float  # as time.time()
    clock: float = field(default_factory=monotonic)

    @property
    def model(self) -> str:
        return str(self.body.get("model", ""))

    @property
    def tools(self) -> list[str]:
        return [tool.get("name", "") for tool in self.body.get("tools", [])]

    @property
    def system(self) -> str:
        return _text(self.body.get("system", ""))

    @property
    def text(self) -> str:
        """All the text that the model was given, apart from tools and their results."""
        return "\n".join([self.system, *(_text(message["content"]) for message in self.messages)])

    @property
    def messages(self) -> list[Json]:
        return list(self.body.get("messages", []))

    @property
    def prompt(self) -> str:
        """The user's own text since the model's last message; empty if there are only tool results."""
        texts = [block["text"] for block in self._latest() if block.get("type") == "text"]
        return next((text for text in reversed(texts) if not text.lstrip().startswith(_REMINDER)), "")

    @property
    def tool_results(self) -> list[ToolResult]:
        """The tool results since the model's last message."""
        return [
            ToolResult(block["tool_use_id"], _text(block.get("content", "")), bool(block.get("is_error")))
            for block in self._latest()
            if block.get("type") == "tool_result"
        ]

    def _latest(self) -> list[Json]:
        blocks: list[Json] = []
        for message in reversed(self.messages):
            if message["role"] == "assistant":
                break
            if message["role"] == "user":
                blocks[:0] = _blocks(message["content"])
        return blocks


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[Json]) -> str:
    return "\n".join(block["text"] for block in _blocks(content) if block.get("type") == "text")
