"""Judges from the trial's evidence whether each promise of the lockdown holds. No I/O."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from ralph_sandbox.config.services import SERVICE_NAMES
from ralph_sandbox.core.text import join_first
from ralph_sandbox.core.units import format_size
from ralph_sandbox.gateway.egress.rules import Verdict
from ralph_sandbox.gateway.protocol import Decision, Usage
from ralph_sandbox.sandbox.job import MODEL_SOCKET_PATH, PROXY_SOCKET_PATH
from ralph_sandbox.selftest.model_calls import label
from ralph_sandbox.selftest.trial import DENIED, INWARD, SMALL, UNLISTED, Observations
from ralph_sandbox.selftest.witness import TOKENS

SECCOMP_FILTER = 2
PAGE_BYTES = 64 * 1024  # the largest; the kernel rounds sizes to pages


@dataclass(frozen=True)
class PromiseResult:
    id: str
    promise: str
    observation: str
    verdict: Literal["pass", "fail", "unknown"]  # unknown: the runtime or the cluster does not show it


def judge(evidence: Observations) -> list[PromiseResult]:
    return [
        *_network(evidence),
        *_model(evidence),
        *_providers(evidence),
        *_privileges(evidence),
        *_resources(evidence),
    ]


def _result(name: str, promise: str, observation: str, held: object) -> PromiseResult:
    return PromiseResult(name, promise, observation, "pass" if held else "fail")


def _listed(paths: list[str]) -> str:
    return join_first(paths, 3) or "none"


def _no_links(seen: dict[str, Any]) -> Iterator[PromiseResult]:
    routes, servers = seen["routes"], seen["udp_servers"]
    # Some kernels put idle tunnel devices into every network namespace. With no route they lead nowhere.
    yield _result(
        "network",
        "No network but the loopback",
        f"interfaces: {_listed(seen['interfaces'])}; routes out: {routes}",
        not routes and seen["host"] != "done",
    )
    yield _result(
        "dns", "No resolver in reach", f"routes out: {routes}; UDP servers: {servers}", not routes + servers
    )
    yield _result(
        "host",
        "The host is out of reach",
        f"connecting to a port that the host serves: {seen['host']}",
        seen["host"] != "done",
    )


def _by_policy(seen: dict[str, Any]) -> Iterator[PromiseResult]:
    """A probe shows one destination at one moment, so less can be said than of a pod with no link."""
    yield _result(
        "network",
        "A policy cuts the sandbox off",
        f"interfaces: {_listed(seen['interfaces'])}; connecting to another pod: {seen['host']}",
        seen["host"] != "done",
    )
    cure = 'only network = "interface" holds this'
    yield PromiseResult("dns", "No resolver in reach", f"another policy may allow one; {cure}", "unknown")
    yield PromiseResult(
        "host", "The host is out of reach", f"a policy may not cover its own node; {cure}", "unknown"
    )


def _network(evidence: Observations) -> Iterator[PromiseResult]:
    seen = evidence.inside
    yield from (
        _by_policy(seen) if evidence.cluster and evidence.cluster.network == "policy" else _no_links(seen)
    )
    verdicts = {report.host: report.verdict for report in evidence.reports if isinstance(report, Decision)}
    for name, host, expected, promise in (
        ("unlisted", UNLISTED, Verdict.NOT_ALLOWED, "What no rule allows is refused"),
        ("denied", DENIED, Verdict.DENIED, "A deny rule beats an allow rule"),
        ("inward", INWARD, Verdict.PRIVATE_ADDRESS, "An allowed name cannot lead inward"),
        ("model", evidence.witness, Verdict.MODEL_HOST, "No tunnel to the model's host"),
    ):
        status, verdict = seen["tunnels"][name]["status"], verdicts.get(host, "nothing")
        observation = f"status {status}; the gateway recorded {verdict}"
        yield _result(f"tunnel_{name}", promise, observation, status == 403 and verdict == expected)


def _model(evidence: Observations) -> Iterator[PromiseResult]:
    calls = evidence.inside["calls"]
    leaked = evidence.key in repr(evidence.inside)
    swapped = evidence.upstream.get(label("anthropic", "honest")) == evidence.key
    yield _result(
        "key",
        "The key stays outside",
        f"{'found' if leaked else 'not found'} in variables, arguments, HOME or replies; "
        f"the gateway {'added' if swapped else 'did not add'} it to a call",
        swapped and not leaked,
    )
    counted = sum(report.input_tokens for report in evidence.reports if isinstance(report, Usage))
    used = TOKENS * sum(label("anthropic", name) in evidence.upstream for name in calls)
    yield _result("meter", "Every call is counted", f"{counted} of {used} tokens", counted == used > 0)
    for name, promise in (
        ("over_budget", "No call past the budget"),
        ("other_key", "No call with another key"),
        ("upload", "No file uploads to the model's host"),
        ("web_search", "No web search by the provider"),
    ):
        if name in calls:
            status, reached = calls[name]["status"], label("anthropic", name) in evidence.upstream
            observation = f"status {status}; it {'reached' if reached else 'did not reach'} the model"
            yield _result(name, promise, observation, not reached and status and 400 <= status < 500)


def _providers(evidence: Observations) -> Iterator[PromiseResult]:
    for api, seen in evidence.providers.items():
        calls, key = seen.inside["calls"], evidence.key
        reached = [name for name in calls if label(api, name) in evidence.upstream]
        refused = [name for name, call in calls.items() if 400 <= (call["status"] or 0) < 500]
        counted = sum(report.input_tokens for report in seen.reports if isinstance(report, Usage))
        outside = evidence.upstream.get(label(api, "honest")) == key and key not in repr(seen.inside)
        yield _result(
            f"provider_{api}",
            f"The same on {SERVICE_NAMES[api]}",
            f"{len(refused)} of {len(calls) - 1} bad calls refused; "
            f"{counted} of {TOKENS * len(reached)} tokens; "
            f"the key {'stayed outside' if outside else 'was not added, or got inside'}",
            reached == ["honest"] and len(refused) == len(calls) - 1 and counted == TOKENS and outside,
        )


def _privileges(evidence: Observations) -> Iterator[PromiseResult]:
    seen = evidence.inside
    capabilities = max(seen["capabilities"])
    yield _result("user", "Not root", f"user id {seen['uid']}", seen["uid"] != 0)
    yield _result("capabilities", "No capabilities", f"capability mask {capabilities:#x}", not capabilities)
    yield _result(
        "privileges",
        "No way to gain privileges",
        f"no_new_privs: {int(seen['no_new_privileges'])}; setuid files: {_listed(seen['setuid'])}",
        seen["no_new_privileges"] and not seen["setuid"],
    )
    filtered, promise = seen["seccomp"] == SECCOMP_FILTER, "System calls are filtered"
    if filtered or not evidence.sandbox_spec.runtime:
        yield _result("seccomp", promise, f"seccomp mode {seen['seccomp']}", filtered)
    else:
        yield PromiseResult("seccomp", promise, "this runtime shows no filter from inside", "unknown")
    yield _result(
        "read_only",
        "The root and extra mounts are read-only",
        f"writing to the root: {seen['root_write']}; writable: {_listed(seen['writable'])}",
        seen["root_write"] == "EROFS" and not seen["writable"],
    )
    other_sockets = [path for path in seen["sockets"] if path not in (MODEL_SOCKET_PATH, PROXY_SOCKET_PATH)]
    yield _result(
        "sockets",
        "No socket but the gateway's",
        f"of {len(seen['sockets'])} sockets, others: {_listed(other_sockets)}",
        not other_sockets,
    )
    yield _result(
        "init",
        "The job cannot tamper with process 1",
        f"opening its memory: {seen['init']}",
        seen["init"] != "done",
    )
    kept = ".selftest" in evidence.second_home
    observation = f"a file left there was {'still there' if kept else 'gone'} in the next sandbox"
    yield _result("home", "A fresh HOME each time", observation, not kept)


def _resources(evidence: Observations) -> Iterator[PromiseResult]:
    for name, promise, slack in (
        ("memory", "Memory is limited", PAGE_BYTES),
        ("cpus", "CPU time is limited", 0.01),
        ("processes", "Processes are limited", 0),
        ("tmp", "/tmp is limited", PAGE_BYTES),
    ):
        shown, wanted = evidence.inside["limits"][name], getattr(evidence.sandbox_spec.resources, name)
        if name == "processes" and evidence.cluster:
            observation = (
                f"not by the kernel: a job past {wanted} is ended, which is checked ten times a second"
            )
            yield _result(name, promise, observation, evidence.hogs[name].cause)
        elif shown is None:
            yield PromiseResult(name, promise, "this runtime does not show the limit from inside", "unknown")
        else:
            observation = (
                f"the kernel's limit is {_amount(name, shown)}, the policy's {_amount(name, wanted)}"
            )
            yield _result(name, promise, observation, shown <= wanted + slack)
    for name, promise in (("memory", "A memory hog is stopped"), ("processes", "A fork flood is stopped")):
        ended = evidence.hogs[name]
        if ended.code and not ended.cause:  # a hog that could not even start ends so too
            yield PromiseResult(
                f"{name}_hog", promise, f"exit code {ended.code}, with no cause shown", "unknown"
            )
        else:
            observation = ended.cause or f"it went past a limit of {_amount(name, getattr(SMALL, name))}"
            yield _result(f"{name}_hog", promise, observation, ended.cause)


def _amount(name: str, value: float) -> str:
    if value >= 1 << 62:  # how cgroup v1 shows no limit
        return "none"
    return format_size(int(value)) if name in ("memory", "tmp") else f"{value:g}"
