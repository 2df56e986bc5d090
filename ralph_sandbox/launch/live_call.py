"""One smallest model call, through the real CLI and the real gateway, for `doctor --live`."""

import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from ralph_sandbox.agents.json_lines import parse_object
from ralph_sandbox.agents.protocol import OwnClaude, Parser, Turn, make_placeholder
from ralph_sandbox.agents.registry import BUILT_IN
from ralph_sandbox.config.run_config import Config
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.nested import string
from ralph_sandbox.core.terms import Limits
from ralph_sandbox.core.text import one_line, tail
from ralph_sandbox.engines.protocol import Engine, Mount
from ralph_sandbox.gateway.protocol import ModelFailure, Report, Usage
from ralph_sandbox.images.recipe import Images
from ralph_sandbox.run import container_specs
from ralph_sandbox.run.service_link import ServiceLink
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox
from ralph_sandbox.user_claude.settings.agent import agent_variables, chosen_model

TIMEOUT = 90  # seconds for the reply
# A reply of one word takes a few tokens. Older models refuse a limit below their least budget for thinking.
MAX_OUTPUT_TOKENS = 1100
_LEAST_PROMPT = ("--tools", "", "--system-prompt", "This is a test of the connection.")
_POLL = 0.1


@dataclass
class LiveCall:
    """What the gateway and the CLI each said about the call."""

    cli: str  # its name, for messages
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


def make_call(engine: Engine, images: Images, config: Config, service: ModelService, run_id: str) -> LiveCall:
    """Makes the call. Unlike a run, it gives up at the first failure that is not a bad request."""
    agent = BUILT_IN["codex" if service.api == "openai" else "claude"]
    turn = _smallest_turn(config, service)
    cli = "Claude Code" if agent.name == "claude" else "Codex"
    call = LiveCall(cli, _expected_model(config, service) or f"{cli}'s default")
    # With a budget of one token, the gateway admits no call after the first that is charged.
    rules = container_specs.gateway_config(config, [service], Limits(max_tokens=1))
    rules = replace(rules, allow=[], allow_public=False)
    sandbox_spec = replace(
        container_specs.sandbox_spec(config, run_id, images.sandbox), services=(), mounts=(), folder=""
    )
    link = ServiceLink(config, [service], warn=lambda _: None)  # a failed renewal fails the call too

    def on_report(report: Report) -> None:
        link.on_report(report)
        call.on_report(report)

    with ExitStack() as stack:
        stack.callback(engine.remove_volumes, run_id)
        gateway = Gateway(engine, run_id, images.gateway, rules, on_report, container_specs.hosts(config))
        stack.callback(gateway.stop)
        stack.callback(link.stop)
        gateway.start()
        link.start(gateway.tell)
        gateway.open(turn.placeholder)
        with Sandbox(engine, sandbox_spec, "live", [Mount(None, WORKSPACE, writable=True)]) as sandbox:
            job = agent.job(turn)
            sandbox.begin(replace(job, argv=(*job.argv, *_LEAST_PROMPT)) if agent.name == "claude" else job)
            _follow(sandbox, agent.parser(), call)
            gateway.close()
    if agent.name != "claude" and call.usage and not call.cli_error:  # only Claude Code prints the model
        call.answered_by = one_line(call.usage[-1].model, 100)
    return call


def _is_builders(config: Config, service: ModelService) -> bool:
    builder = container_specs.agent(config)
    return builder.brokered and service.api in builder.apis


def _expected_model(config: Config, service: ModelService) -> str | None:
    if _is_builders(config, service):
        return chosen_model(config, service.credential.subscription)[0]
    return config.settings.review_model


def _smallest_turn(config: Config, service: ModelService) -> Turn:
    smallest = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(MAX_OUTPUT_TOKENS), "CLAUDE_CODE_EFFORT_LEVEL": "low"}
    overrides = config.inherited.model_overrides if config.inherited else {}
    model = config.settings.model if _is_builders(config, service) else config.settings.review_model
    if config.settings.agent == "opencode" and _is_builders(config, service):
        model = (_expected_model(config, service) or "").removeprefix("anthropic/")
    kind = service.credential.kind
    return Turn(
        "Say OK.",
        "Use one word.",
        make_placeholder(kind),
        kind,
        model,
        effort="low" if service.api == "openai" else None,
        own_claude=OwnClaude(variables=agent_variables(config) | smallest, model_overrides=overrides),
        api=service.api,
        region=service.region,
        project=service.project,
    )


def _follow(sandbox: Sandbox, parser: Parser, call: LiveCall) -> None:
    stderr, began = "", time.monotonic()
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
