"""The settings that are tables of their own: `[image]`, `[services]` and `[agents]`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ralph_sandbox.config.tools import Tools
from ralph_sandbox.config.values import (
    COMMA_SEPARATED,
    Command,
    Count,
    Duration,
    ImageName,
    Table,
    Text,
    VariableName,
    VariableNames,
    matching,
)

Package = Annotated[str, matching(r"[a-z0-9][a-z0-9+.-]+(:\w+)?(=[\w.+:~-]+)?", "the name of an apt package")]


class ImageSettings(Table):
    base: ImageName | None = None
    apt: Annotated[tuple[Package, ...], COMMA_SEPARATED] = ()
    dockerfile: Text | None = None
    tools: Tools = Field(default_factory=dict)

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.base and self.dockerfile:
            raise ValueError("give base or dockerfile, not both")
        return self


class ServiceSettings(Table):
    command: Command
    ready: Command | None = None
    port: Annotated[Count, Field(le=65535)] | None = None
    env: dict[VariableName, str] = Field(default_factory=dict)
    timeout: Duration = 120.0


class AgentSettings(Table):
    command: Command
    install: Command | None = None
    env: VariableNames = ()
    brokered: bool = False
