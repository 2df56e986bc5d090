"""Asks the kernel. The selftest's probe covers the rest; these questions do not depend on it."""

from ralph_sandbox.selftest.promises import judge
from ralph_sandbox.selftest.trial import collect_evidence
from tests.support.sandboxes import RUNTIME, rules, run_job


def test_there_is_no_address_or_route_but_the_loopbacks(engine, plan):
    script = """
        node -p 'Object.values(os.networkInterfaces()).flat().filter((each) => !each.internal).length'
        cat /proc/net/route /proc/net/ipv6_route 2>/dev/null | grep -cvE '^Iface|^lo\\s|\\slo$'
        python3 -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)'
    """
    result = run_job(engine, plan, script)
    assert result.stdout == ["0", "0"]
    assert result.stderr[-1].startswith("PermissionError")


def test_only_scratch_folders_can_be_written(engine, plan):
    script = "find / -maxdepth 3 \\( -path /proc -o -path /dev \\) -prune -o -type d -writable -print -prune"
    writable = set(run_job(engine, plan, script).stdout) - {"/var/tmp"}  # Podman adds it, in memory
    assert writable == {"/cache", "/home/agent", "/tmp"}


def test_every_promise_of_the_selftest_holds(engine, plan, images):
    results = judge(collect_evidence(engine, plan, images.gateway, rules()))
    accepted = ("pass", "unknown") if RUNTIME else ("pass",)
    assert [result for result in results if result.verdict not in accepted] == []
    assert len(results) > 20
    assert plan.run_id not in engine.run_ids()
