"""A real agent in a real sandbox, behind the real gateway. One gateway and one model serve every test."""

import json
import time
import uuid
from dataclasses import dataclass, field, replace

import pytest

from ralph_sandbox.agents.claude import Claude
from ralph_sandbox.agents.protocol import AgentResult, Turn, make_placeholder
from ralph_sandbox.config.prices import price_table
from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.request import Request
from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.gateway.protocol import Configure, Secret, Service, UseService
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import SESSION_DIR, WORKSPACE
from ralph_sandbox.sandbox.sandbox import Line, Sandbox, SandboxSpec
from tests.support.responses_model import ScriptedResponses

DEADLINE, MAX_LINES = 240, 200
# Lays the test's files out as a repository, and then becomes the agent.
FURNISH = (
    'cp -r "$HOME/project/." . && git init -q && git add -A && eval "$BEFORE" && cd "./$FOLDER" && exec "$@"'
)


@dataclass
class Played:
    entries: list = field(default_factory=list)
    events: list = field(default_factory=list)
    reports: list = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    requests: list[Request] = field(default_factory=list)
    result: AgentResult | None = None
    concluded: bool = False

    def of(self, kind):
        return [report for report in self.reports if isinstance(report, kind)]

    def activity(self, kind):
        return [event for event in self.events if event.kind == kind]

    def printed(self, **wanted):
        objects = (json.loads(line.text) for line in self.lines if line.text.startswith("{"))
        return [each for each in objects if wanted.items() <= each.items()]

    @property
    def tool_results(self):
        return list({r.call_id: r for request in self.requests for r in request.tool_results}.values())


class Stage:
    """Call it with the model's steps to play one turn."""

    def __init__(self, engine, images, **settings):
        self._engine, self._images, self._settings = engine, images, settings
        self._run_id = f"test-{uuid.uuid4().hex[:10]}"
        self._kind = settings.pop("credential_kind", "api_key")
        self._api = settings.pop("api", "anthropic")
        scripted = ScriptedResponses if self._api == "openai" else ScriptedModel
        self._model = scripted(lambda prompt, number: self._steps)

    def __enter__(self):
        model = self._model.__enter__()
        configure = Configure(model.url, self._kind, model.key, prices=price_table({}), **self._settings)
        self._gateway = Gateway(self._engine, self._run_id, self._images.gateway, configure, self._report)
        self._gateway.start()
        if self._api == "openai":
            service = Service(self._api, model.url, price_table({}, self._api))
            for command in (service, Secret(self._api, self._kind, model.key), UseService(self._api)):
                self._gateway.tell(command)
        return self

    def __exit__(self, *_):
        self._gateway.stop()
        self._model.__exit__()
        self._engine.remove_containers(self._run_id)
        self._engine.remove_volumes(self._run_id)

    def __call__(self, *steps, agent=None, image=None, files=(), before="", **turn):
        agent = agent or Claude()
        self._steps, self._played = steps, Played()
        played, seen, parser = self._played, len(self._model.requests), agent.parser()
        turn = Turn(
            **{"prompt": f"Task {uuid.uuid4()}", "system_note": "The note.", **turn},
            placeholder=make_placeholder(self._kind),
            credential_kind=self._kind,
        )
        job = agent.job(turn)
        project = {f"project/{name}": text for name, text in {"README.md": "", **dict(files)}.items()}
        job = replace(
            job,
            argv=("/bin/sh", "-c", FURNISH, "furnish", *job.argv),
            env={**job.env, "BEFORE": before, "FOLDER": turn.folder},
            files={**job.files, **project},
        )
        session = self._engine.ensure_volume(self._run_id, "session")
        mounts = [Mount(None, WORKSPACE, writable=True), Mount(session, SESSION_DIR, writable=True)]
        sandbox_spec = SandboxSpec(self._run_id, image or self._images.sandbox)
        self._gateway.open(turn.placeholder if agent.brokered else None)
        with Sandbox(self._engine, sandbox_spec, "agent", mounts) as sandbox:
            sandbox.begin(job)
            deadline = time.monotonic() + DEADLINE
            while isinstance(piece := sandbox.read(deadline - time.monotonic()), Line):
                assert len(played.lines) < MAX_LINES, "The agent is going round in circles."
                played.lines.append(piece)
                entries = parser.feed(piece.text) if piece.stream == "stdout" else []
                played.entries += entries
                played.events += filter(None, (entry.activity for entry in entries))
        self._gateway.close()
        assert piece, f"The agent did not end: {played.lines[-3:]}"
        played.result, played.concluded = parser.finish(piece.code), parser.concluded
        played.requests = self._model.requests[seen:]
        return played

    def _report(self, report):
        self._played.reports.append(report)


@pytest.fixture(scope="session")
def new_stage(engine, images):
    return lambda **settings: Stage(engine, images, **settings)


@pytest.fixture(scope="module")
def play(new_stage):
    with new_stage() as stage:
        yield stage
