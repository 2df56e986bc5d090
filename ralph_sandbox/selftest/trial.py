"""Starts a real gateway and real sandboxes, has them misbehave, and collects what happened.

Nothing leaves the engine's host, even if every guard fails: a local server (witness.py) plays the model,
and each name that is tried resolves to the loopback.
"""

import json
import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from ralph_sandbox.core.errors import InfrastructureError
from ralph_sandbox.core.resources import Resources
from ralph_sandbox.core.text import one_line
from ralph_sandbox.core.units import MIB
from ralph_sandbox.engines.protocol import Container, ContainerSpec, Engine, Output
from ralph_sandbox.gateway.protocol import SOCKET_DIR, Configure, Report
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import MODEL_PORT, PROXY_PORT, Job
from ralph_sandbox.sandbox.line_buffer import LineBuffer
from ralph_sandbox.sandbox.sandbox import JobEnded, Line, Sandbox, SandboxSpec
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
class Evidence:
    sandbox_spec: SandboxSpec
    key: str
    inside: dict[str, Any]  # what the probe saw
    upstream: dict[str, str]  # the calls that reached the witness, and the key that each carried
    reports: list[Report]
    second_home: list[str]  # the files in the HOME of a later sandbox
    hogs: dict[str, JobEnded]


def collect_evidence(
    engine: Engine, sandbox_spec: SandboxSpec, gateway_image: str, policy: Configure
) -> Evidence:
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
        port = int(next(witness_lines, 0))
        if not port:
            raise InfrastructureError(
                "The selftest's own server did not start.", "Run `ralph-sandbox doctor`."
            )
        hosts = dict.fromkeys((UNLISTED, DENIED, INWARD), "127.0.0.1")
        gateway = Gateway(
            engine, run_id, gateway_image, _trial_rules(policy, port, key), reports.append, hosts
        )
        stack.callback(gateway.stop)
        gateway.start()
        gateway.open(placeholder)
        plan = json.dumps(_plan(sandbox_spec, policy, port, placeholder))
        inside = _run_for_json(engine, sandbox_spec, Job((*PYTHON, "-", plan), stdin=_source("probe.py")))
        gateway.close()
        witness.send(b"\n")
        upstream = {request["name"]: request["key"] for request in map(json.loads, witness_lines)}
        listing = "import json, os; print(json.dumps(os.listdir(os.environ['HOME'])))"
        second_home = _run_for_json(engine, sandbox_spec, Job((*PYTHON, "-c", listing)))
        small = replace(sandbox_spec, resources=SMALL)
        hogs = {name: _run(engine, small, Job(("sh", "-c", hog)))[1] for name, hog in HOGS.items()}
    return Evidence(sandbox_spec, key, inside, upstream, reports, second_home, hogs)


def _secret(purpose: str) -> str:
    return f"sk-ant-selftest-{purpose}-{secrets.token_hex(16)}"


def _trial_rules(policy: Configure, port: int, key: str) -> Configure:
    return replace(
        policy,
        upstream=f"http://127.0.0.1:{port}",
        credential_kind="api_key",
        credential=key,
        proxy=None,
        allow=[*policy.allow, f"{DENIED}:{port}", f"{INWARD}:{port}", f"127.0.0.1:{port}"],
        deny=[*policy.deny, DENIED],
        max_cost_usd=None,
        max_tokens=TOKENS,  # the witness's first answer uses them up
        max_calls_per_hour=None,
    )


def _plan(sandbox_spec: SandboxSpec, policy: Configure, port: int, placeholder: str) -> dict[str, Any]:
    """What probe.py is to try."""
    model = (policy.models or ["selftest"])[0].replace("*", "selftest")

    def call(name: str, path: str = "/v1/messages", key: str = placeholder, **more: Any) -> tuple[str, Any]:
        body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": name}], **more}
        return name, {"path": path, "key": key, "body": body}

    search = call("web_search", tools=[{"type": "web_search_20250305", "name": "web_search"}])
    targets = {"unlisted": UNLISTED, "denied": DENIED, "inward": INWARD, "model": "127.0.0.1"}
    return {
        "witness": port,
        "proxy": PROXY_PORT,
        "model": MODEL_PORT,
        "read_only": ["/", SOCKET_DIR, *(mount.target for mount in sandbox_spec.mounts)],
        "tunnels": {name: f"{host}:{port}" for name, host in targets.items()},
        # The valid call uses up the budget, so the calls that must be refused for other reasons go first.
        "calls": [
            call("other_key", key="sk-ant-someone-else"),
            call("upload", path="/v1/files"),
            *([] if "web_search" in policy.server_tools else [search]),
            call("honest"),
            call("over_budget"),
        ],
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
