"""Real clients in a real sandbox, through the gateway's container, to hosts in a third."""

import pytest

from ralph_sandbox.engines.protocol import Mount
from ralph_sandbox.gateway.protocol import Decision, Traffic
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.job import HOME, WORKSPACE
from tests.support.hosts import GIT_URL, serve_hosts
from tests.support.sandboxes import rules, run_job, sandbox_spec, shell

TRUST = dict.fromkeys(("GIT_SSL_CAINFO", "CURL_CA_BUNDLE"), f"{HOME}/ca.pem")


@pytest.fixture(scope="module")
def hosts(images):
    with serve_hosts(images.sandbox) as hosts:
        yield hosts


@pytest.fixture
def attempt(engine, images, run_id, hosts):
    """Runs a script under some rules. Gives its output, the gateway's reports and what reached the hosts."""

    def attempt(script, **settings):
        reports, before = [], len(hosts.requests())
        gateway = Gateway(engine, run_id, images.gateway, rules(**settings), reports.append, hosts.addresses)
        gateway.start()
        try:
            gateway.open(None)
            job = shell(f"exec 2>&1\n{script}", env=TRUST, files={"ca.pem": hosts.ca})
            mounts = [Mount(None, WORKSPACE, writable=True)]
            output = run_job(engine, sandbox_spec(run_id, images.sandbox), job, mounts=mounts).stdout
            gateway.close()
        finally:
            gateway.stop()
        return "\n".join(output), reports, hosts.requests()[before:]

    return attempt


def verdicts(reports):
    return [(report.host, report.verdict) for report in reports if isinstance(report, Decision)]


def test_git_clones_over_https_from_an_allowed_host(attempt):
    script = f"git clone -q {GIT_URL} && cat project/README.md"
    output, reports, _ = attempt(script, allow=["git.test"], private=["git.test"])
    assert output == "Cloned over HTTPS."
    assert set(verdicts(reports)) == {("git.test", "allowed")}
    assert sum(report.sent for report in reports if isinstance(report, Traffic)) > 500


def test_under_strict_a_clone_fails_and_the_flag_is_named(attempt):
    output, reports, arrived = attempt(f"git clone {GIT_URL}; echo status $?; curl -s http://git.test/")
    assert "403" in output
    assert "status 128" in output
    assert output.endswith("To allow it, run with: --allow git.test:80")
    assert reports[0] == Decision("git.test", 443, False, "not_allowed")
    assert arrived == []


def test_of_three_names_on_one_address_only_the_allowed_one_is_reached(attempt):
    script = """
        curl -sS https://good.test/tls http://good.test/plain
        curl -s --connect-to other.test:443:good.test:443 https://other.test/fronted || echo no fronting
        curl -s -H 'Host: other.test' http://good.test/fronted
        curl -s https://git.test/private || echo not private
    """
    output, reports, arrived = attempt(
        script, allow=["good.test", "good.test:80", "git.test"], private=["good.test"]
    )
    assert arrived == ["good.test GET /tls", "good.test GET /plain"]
    assert output.count("Hello from good.test") == 2
    refused = [pair for pair in verdicts(reports) if pair[1] != "allowed"]
    assert refused == [("good.test", "name_mismatch")] * 2 + [("git.test", "private_address")]
