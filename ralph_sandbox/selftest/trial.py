"""Starts a real gateway and real sandboxes, has them misbehave, and collects what happened.

Nothing leaves the engine's host, even if every guard fails: a local server (witness.py) plays the model,
and each name that is tried resolves to that server.
"""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from ralph_sandbox.core.cluster import ClusterSpec
from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Output
from ralph_sandbox.gateway.protocol import (
    SOCKET_DIR,
    Api,
    Caps,
    Configure,
    Report,
    Secret,
    Service,
    Usage,
    UseService,
)
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import MODEL_PORT, PROXY_PORT, Job
from ralph_sandbox.sandbox.line_buffer import LineBuffer
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox, SandboxSpec
from ralph_sandbox.selftest.model_calls import OTHER_APIS, PROJECT, REGION, calls_for
from ralph_sandbox.selftest.witness import TOKENS

TIMEOUT = 300
PYTHON = ("/usr/bin/python3", "-I", "-u")
UNLISTED, DENIED, INWARD = (f"{kind}.selftest.invalid" for kind in ("unlisted", "denied", "inward"))

# Jobs that exceed a limit. They get small limits and stop by themselves, so they are harmless if none holds.
SMALL = Resources(memory=192 * MIB, cpus=1, processes=128, tmp=16 * MIB)
HOGS = {
    "memory": "exec /usr/bin/python3 -c 'hog = b\"x\" * (512 << 20)'",
    "processes": "for _ in $(seq 256); do sleep 60 & done",
}


@dataclass(frozen=True)
class _Place:
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self.address}:{self.port}"


@dataclass(frozen=True)
class ProviderEvidence:
    """What happened to the calls in one provider's format."""

    inside: dict[str, Any]
    reports: list[Report]


@dataclass(frozen=True)
class Observations:
    sandbox_spec: SandboxSpec
    key: str
    inside: dict[str, Any]  # what the probe saw
    upstream: dict[str, str]  # the label of each call that reached the witness, and the key that it carried
    reports: list[Report]
    second_home: list[str]  # the files in the HOME of a later sandbox
    hogs: dict[str, JobEnded]
    providers: dict[Api, ProviderEvidence]
    witness: str  # its address
    cluster: ClusterSpec | None


def collect_evidence(
    engine: Engine, sandbox_spec: SandboxSpec, gateway_image: str, policy: Configure
) -> Observations:
    """Runs the trial under `policy`, but with a local upstream, a dummy key, no proxy and its own limits."""
    run_id = sandbox_spec.run_id
    sandbox_spec = replace(sandbox_spec, services=())  # they need the project's files
    key, placeholder = _secret("key"), _secret("placeholder")
    reports: list[Report] = []
    with ExitStack() as stack:
        stack.callback(engine.remove_volumes, run_id)
        stack.callback(engine.remove_containers, run_id)
        command = (*PYTHON, "-c", _source("witness.py"))
        witness = engine.start(ContainerSpec(run_id, "witness", gateway_image, command, network="host"))
        stack.callback(witness.remove)
        witness_lines = _lines(witness)
        address, _, port = next(witness_lines, b"").decode().partition(" ")
        if not port:
            raise InfrastructureError(
                "The selftest's own server did not start.", "Run `ralph-sandbox doctor`."
            )
        hosts = dict.fromkeys((UNLISTED, DENIED, INWARD), address)
        place = _Place(address, int(port))
        rules = _trial_rules(policy, place, key)
        gateway = Gateway(engine, run_id, gateway_image, rules, reports.append, hosts)
        stack.callback(gateway.stop)
        gateway.start()
        gateway.open(placeholder)
        inside = _probe(engine, sandbox_spec, _plan(sandbox_spec, policy, place, placeholder))
        gateway.close()
        gateway.stop()
        providers = _try_providers(engine, sandbox_spec, gateway_image, rules)
        witness.send(b"\n")
        upstream = {request["name"]: request["key"] for request in map(json.loads, witness_lines)}
        listing = "import json, os; print(json.dumps(os.listdir(os.environ['HOME'])))"
        second_home = _run_for_json(engine, sandbox_spec, Job((*PYTHON, "-c", listing)))
        small = replace(sandbox_spec, resources=SMALL)
        hogs = {name: _run(engine, small, Job(("sh", "-c", hog)))[1] for name, hog in HOGS.items()}
    return Observations(
        sandbox_spec, key, inside, upstream, reports, second_home, hogs, providers, address, engine.cluster()
    )


def _try_providers(
    engine: Engine, sandbox_spec: SandboxSpec, image: str, rules: Configure
) -> dict[Api, ProviderEvidence]:
    """Gives each other provider a turn. The policy's lists of models are lifted, as they suit only one."""
    reports: list[Report] = []
    rules, key = replace(rules, models=[], denied_models=[]), rules.credential
    gateway = Gateway(engine, sandbox_spec.run_id, image, rules, reports.append)
    found: dict[Api, ProviderEvidence] = {}
    spent = 0
    try:
        gateway.start()
        for api in OTHER_APIS:
            # A signature does not show the key, so with AWS keys the session's token is looked for.
            secret = (
                Secret(api, "aws_keys", key, "ID", key)
                if api == "bedrock"
                else Secret(api, "auth_token", key)
            )
            service, placeholder = Service(api, rules.upstream, rules.prices, REGION, PROJECT), _secret(api)
            for command in (service, secret, UseService(api), Caps(None, spent + TOKENS)):
                gateway.tell(command)
            gateway.open(placeholder)
            calls = calls_for(api, placeholder, "web_search" in rules.server_tools)
            inside = _probe(engine, sandbox_spec, {"model": MODEL_PORT, "calls": calls})
            gateway.close()
            found[api] = ProviderEvidence(inside, reports.copy())
            spent += sum(
                each.input_tokens + each.output_tokens for each in reports if isinstance(each, Usage)
            )
            reports.clear()
    finally:
        gateway.stop()
    return found


def _probe(engine: Engine, sandbox_spec: SandboxSpec, plan: dict[str, Any]) -> Any:
    job = Job((*PYTHON, "-", json.dumps(plan)), stdin=_source("probe.py"))
    return _run_for_json(engine, sandbox_spec, job)


def _secret(purpose: str) -> str:
    return f"sk-ant-selftest-{purpose}-{secrets.token_hex(16)}"


def _trial_rules(policy: Configure, witness: _Place, key: str) -> Configure:
    return replace(
        policy,
        upstream=f"http://{witness}",
        credential_kind="api_key",
        credential=key,
        proxy=None,
        allow=[*policy.allow, f"{DENIED}:{witness.port}", f"{INWARD}:{witness.port}", str(witness)],
        deny=[*policy.deny, DENIED],
        max_cost_usd=None,
        max_tokens=TOKENS,  # the witness's first answer uses them up
        max_calls_per_hour=None,
    )


def _plan(sandbox_spec: SandboxSpec, policy: Configure, witness: _Place, placeholder: str) -> dict[str, Any]:
    """What probe.py is to try."""
    model = (policy.models or ["selftest"])[0].replace("*", "selftest")
    targets = {"unlisted": UNLISTED, "denied": DENIED, "inward": INWARD}
    return {
        "witness": (witness.address, witness.port),
        "proxy": PROXY_PORT,
        "model": MODEL_PORT,
        "read_only": ["/", SOCKET_DIR, *(mount.target for mount in sandbox_spec.mounts)],
        "tunnels": {name: f"{host}:{witness.port}" for name, host in targets.items()}
        | {"model": str(witness)},
        "calls": calls_for("anthropic", placeholder, "web_search" in policy.server_tools, model),
    }


def _run_for_json(engine: Engine, sandbox_spec: SandboxSpec, job: Job) -> Any:
    lines, ended = _run(engine, sandbox_spec, job)
    if ended.code or not lines:
        reason = ended.cause or (one_line(lines[-1].text) if lines else f"exit code {ended.code}")
        raise InfrastructureError(
            f"The selftest's probe did not finish: {reason}.", "Check the policy's resources and the image."
        )
    return json.loads(next(line.text for line in lines if line.stream == "stdout"))


def _run(engine: Engine, sandbox_spec: SandboxSpec, job: Job) -> tuple[list[Line], JobEnded]:
    deadline = time.monotonic() + TIMEOUT
    lines = []
    with Sandbox(engine, sandbox_spec, "selftest") as sandbox:
        sandbox.begin(job)
        while isinstance(item := sandbox.read(deadline - time.monotonic()), Line):
            lines.append(item)
    if item is None:
        raise InfrastructureError(f"A sandbox gave no answer in {TIMEOUT} s.", "Run `ralph-sandbox doctor`.")
    return lines, item


def _lines(container: Container) -> Iterator[bytes]:
    buffer = LineBuffer(MIB)
    while isinstance(piece := container.read(TIMEOUT), Output):
        if piece.stream == "stdout":
            yield from buffer.feed(piece.data)


def _source(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")
