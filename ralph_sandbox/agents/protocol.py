"""The interface between a run and a coding agent.

All that a parser reads was printed inside the sandbox. It may be shown once sanitised, and searched for a
claim of completion, but it never decides what was spent or why a model call failed.

To add an agent, implement `Agent` and add it to `BUILT_IN` in registry.py; opencode.py is a whole example.
After changing an agent's pinned version, run tests/integration/agents.
"""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from ralph_sandbox.core.transcript import TranscriptEntry
from ralph_sandbox.gateway.protocol import Api, CredentialKind
from ralph_sandbox.sandbox.job import WORKSPACE, Job

# The completion promise stands at the end of a message, so only this much of the end is kept.
MAX_MESSAGE = 64_000
COMPACTED = "The agent compacted its context, so the task is too large for one iteration. Split it."
# The value for an agent's own timeouts on model calls, so that they never fire. The gateway may hold a call
# for hours, and it ends a call that really hangs.
MODEL_PATIENCE_MS = 24 * 3600 * 1000


@dataclass(frozen=True)
class OwnClaude:
    """Copies from the user's own Claude Code folder. Paths start at that folder's place in the sandbox."""

    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # bytes, read with surrogateescape
    executables: tuple[str, ...] = ()
    plugins: tuple[str, ...] = ()  # their folders
    mcp_servers: Mapping[str, Mapping[str, object]] = field(default_factory=dict, repr=False)
    variables: Mapping[str, str] = field(default_factory=dict)  # such as ANTHROPIC_MODEL
    model_overrides: Mapping[str, str] = field(default_factory=dict)  # a model, and a cloud's name for it


@dataclass(frozen=True)
class Turn:
    """The input for one run of an agent."""

    prompt: str
    system_note: str
    placeholder: str = field(repr=False)
    credential_kind: CredentialKind
    model: str | None = None
    effort: str | None = None
    deny_rules: tuple[str, ...] = ()
    server_tools: tuple[str, ...] = ()
    repo_hooks: bool = False
    repo_mcp: bool = False
    session: str | None = None  # turns with one id share a conversation, kept under SESSION_DIR
    folder: str = ""  # where the agent starts, from the repo's root
    command_timeout: float | None = None  # seconds for a shell command, unless the model names a time
    max_command_timeout: float | None = None  # the longest timeout that the model may ask for
    own_claude: OwnClaude = field(default_factory=OwnClaude, repr=False)
    api: Api = "anthropic"
    region: str = ""  # this and the next are a cloud's
    project: str = ""
    own_api: bool = False  # the gateway sends the calls to Anthropic itself, not to another gateway or server
    answer_schema: Mapping[str, object] | None = None  # for an agent that `takes_schema`
    repo_instructions: bool = True  # False: the repo's instruction files and skills are not loaded
    files: Mapping[str, str] = field(default_factory=dict, repr=False)  # path under HOME: text

    @property
    def levels(self) -> list[str]:
        """Each folder in the sandbox from the repo's root down to the agent's own."""
        parts = [WORKSPACE, *filter(None, self.folder.split("/"))]
        return ["/".join(parts[:count]) for count in range(1, len(parts) + 1)]


@dataclass(frozen=True)
class AgentResult:
    ok: bool
    text: str  # the final message, or what went wrong
    answer: object = None  # the JSON value that it gave for the turn's `answer_schema`


class Parser(Protocol):
    """Reads one turn's standard output, in bounded memory."""

    @property
    def concluded(self) -> bool:
        """Whether the agent has given its result and done nothing since, so that it need not be awaited."""

    @property
    def in_command(self) -> bool:
        """Whether the agent may be waiting for a shell command, and so have nothing to print."""

    def feed(self, line: str) -> list[TranscriptEntry]:
        """Returns the entries in one line, not yet sanitised. It never raises, whatever the line holds."""

    def finish(self, exit_code: int) -> AgentResult: ...


class Agent(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def brokered(self) -> bool:
        """Whether its model calls go through the gateway, which keeps the key out and meters them."""

    @property
    def apis(self) -> tuple[Api, ...]:
        """The model APIs that it can call through the gateway. The first is its usual one."""

    @property
    def takes_schema(self) -> bool:
        """Whether it can be made to answer with JSON of a given schema."""

    @property
    def install(self) -> str | None:
        """A shell step, run as root when the image is built."""

    def job(self, turn: Turn) -> Job: ...

    def parser(self) -> Parser: ...


def in_milliseconds(timeouts: Mapping[str, float | None]) -> dict[str, str]:
    """Variables for the timeouts that are set."""
    return {name: str(max(1, round(seconds * 1000))) for name, seconds in timeouts.items() if seconds}


_PREFIXES: dict[CredentialKind, str] = {
    "api_key": "sk-ant-api03-",
    "oauth": "sk-ant-oat01-",
}


def make_placeholder(kind: CredentialKind) -> str:
    """A random stand-in for the key during one turn. It has the key's prefix, which some clients check."""
    return _PREFIXES.get(kind, "") + f"placeholder-{secrets.token_hex(24)}"
