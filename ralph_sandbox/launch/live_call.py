"""One smallest model call, through the real Claude Code and the real gateway, for `doctor --live`."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.agents.claude_output import ClaudeParser
from ralph_sandbox.agents.json_lines import parse_object
from ralph_sandbox.agents.protocol import OwnClaude, Turn, make_placeholder
from ralph_sandbox.core.events import Limits
from ralph_sandbox.core.nested import string
from ralph_sandbox.core.text import one_line, tail
from ralph_sandbox.engines.protocol import Engine, Mount
from ralph_sandbox.gateway.protocol import CustomHeaders, ModelFailure, Report, Usage
from ralph_sandbox.images.recipe import Images
from ralph_sandbox.run import container_specs
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import WORKSPACE, Job
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox
from ralph_sandbox.user_claude.settings.access import Access
from ralph_sandbox.user_claude.settings.agent import agent_variables, chosen_model

TIMEOUT = 90  # seconds for the reply
# A reply of one word takes a few tokens. Older models refuse a limit below their least budget for thinking.
MAX_OUTPUT_TOKENS = 1100
_POLL = 0.1


@dataclass
class LiveCall:
    """What the gateway and the CLI each said about the call."""

    asked_for: str
    answered_by: str = ""
    usage: list[Usage] = field(default_factory=list)
    failure: ModelFailure | None = None  # the most recent model failure; a successful call clears it
    cli_cost: float | None = None
    cli_error: str = ""
    timed_out: bool = False
    seconds: float = 0.0

    @property
    def served(self) -> bool:
        return any(not usage.cut for usage in self.usage)

    @property
    def hopeless(self) -> bool:
        """Whether to stop waiting. After a bad request, Claude Code may retry without the refused feature."""
        return self.failure is not None and self.failure.kind != "bad_request"

    def on_report(self, report: Report) -> None:
        if isinstance(report, Usage):
            self.usage.append(report)
            self.failure = self.failure if report.cut else None
        elif isinstance(report, ModelFailure) and not self.hopeless and report.kind != "max_tokens":
            self.failure = replace(report, message=one_line(report.message, 600))

    def on_output(self, line: str) -> None:
        fields = parse_object(line) or {}
        if (model := string(fields, "message", "model")) not in ("", "<synthetic>"):
            self.answered_by = one_line(model, 100)
        if isinstance(cost := fields.get("total_cost_usd"), int | float):
            self.cli_cost = cost


def make_call(engine: Engine, images: Images, access: Access, run_id: str) -> LiveCall:
    """Makes the call. Unlike a run, it gives up at the first failure that is not a bad request."""
    config, credential = access.config, access.services[0].credential
    call = LiveCall(chosen_model(config, credential.subscription)[0] or "Claude Code's default")
    # With a budget of one token, the gateway admits no call after the first that is charged.
    rules = container_specs.gateway_config(config, access.services, Limits(max_tokens=1))
    rules = replace(rules, allow=[], allow_public=False)
    sandbox_spec = replace(
        container_specs.sandbox_spec(config, run_id, images.sandbox), services=(), mounts=(), folder=""
    )
    placeholder = make_placeholder(credential.kind)
    with ExitStack() as stack:
        stack.callback(engine.remove_volumes, run_id)
        gateway = Gateway(
            engine, run_id, images.gateway, rules, call.on_report, container_specs.hosts(config)
        )
        stack.callback(gateway.stop)
        gateway.start()
        gateway.tell(CustomHeaders(dict(credential.headers)))
        gateway.open(placeholder)
        with Sandbox(engine, sandbox_spec, "live", [Mount(None, WORKSPACE, writable=True)]) as sandbox:
            sandbox.begin(_job(access, placeholder))
            _follow(sandbox, call)
            gateway.close()
    return call


def _job(access: Access, placeholder: str) -> Job:
    """A run's own command, less its tools and its long system prompt."""
    config, credential = access.config, access.services[0].credential
    smallest = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(MAX_OUTPUT_TOKENS), "CLAUDE_CODE_EFFORT_LEVEL": "low"}
    model = config.settings.model
    if config.settings.agent == "opencode":
        model = (chosen_model(config, credential.subscription)[0] or "").removeprefix("anthropic/")
    own = OwnClaude(variables=agent_variables(config) | smallest)
    job = Claude().job(Turn("Say OK.", "Use one word.", placeholder, credential.kind, model, own_claude=own))
    return replace(
        job, argv=(*job.argv, "--tools", "", "--system-prompt", "This is a test of the connection.")
    )


def _follow(sandbox: Sandbox, call: LiveCall) -> None:
    parser, stderr, began = ClaudeParser(), "", time.monotonic()
    while not (call.hopeless or call.timed_out or parser.concluded):
        piece = sandbox.read(_POLL)
        call.seconds = time.monotonic() - began
        if isinstance(piece, JobEnded):
            stderr = f"{piece.cause or ''} {stderr}"
            break
        if isinstance(piece, Line) and piece.stream == "stdout":
            parser.feed(piece.text)
            call.on_output(piece.text)
        elif isinstance(piece, Line):
            stderr = tail(f"{stderr} {piece.text}", 300)
        call.timed_out = call.seconds > TIMEOUT
    ending = sandbox.read(0)
    result = parser.finish(ending.code if isinstance(ending, JobEnded) else 0)
    call.cli_error = "" if result.ok else one_line(f"{result.text} {stderr}", 600)
