"""Real clients in a real sandbox accept the run's CA. They can read a host, and none can write to it."""

import os
from dataclasses import replace

import pytest

from ralph_sandbox.gateway.protocol import Decision, Inspect
from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from ralph_sandbox.sandbox.gateway import Gateway
from ralph_sandbox.sandbox.inspection import InspectionSpec
from tests.support.gateway_harness import authority, reply
from tests.support.private_host import serve_private_host
from tests.support.repos import git
from tests.support.sandboxes import rules, run_job, sandbox_spec, shell

HOST_CA = authority().cert_pem.bytes().decode()
JAVA = """class Get { public static void main(String[] a) throws Exception {
    System.out.print(new String(java.net.URI.create(a[0]).toURL().openStream().readAllBytes())); } }"""


@pytest.fixture
def host(tmp_path):
    with serve_private_host("good.test", tmp_path) as host:
        host.pages["/hello"] = reply(b"Hello\n")
        yield host


@pytest.fixture
def attempt(engine, images, run_id, host):
    """Runs a script. Gives its output, and the requests that were refused."""

    def attempt(script, command=None, names=("good.test",), image=images.sandbox, **job):
        reports, inspection = [], InspectionSpec(command or Inspect(read_only=True), names)
        configure = rules(allow=[host.authority], private=[host.authority], extra_ca=HOST_CA)
        addresses = {host.name: "127.0.0.1"}
        gateway = Gateway(
            engine, run_id, images.gateway, configure, reports.append, addresses, inspection=inspection
        )
        gateway.start()
        try:
            gateway.open(None)
            spec = replace(sandbox_spec(run_id, image), authority=inspection.ca)
            done = run_job(engine, spec, shell(f"exec 2>&1; cd /tmp; URL={host.url}\n{script}", **job))
            gateway.close()
        finally:
            gateway.stop()
        refused = [each for each in reports if isinstance(each, Decision) and not each.allowed]
        return done.stdout, [each.detail.partition(" (")[0] for each in refused]

    return attempt


def test_curl_wget_node_python_and_the_jvm_accept_the_ca(attempt, engine):
    tools = (("java", "21"), ("python", "3.13"))
    image = ensure_images(engine, Recipe(os.environ["RALPH_BASE_IMAGE"], tools=tools), print).sandbox
    script = """
        curl -sS $URL/hello
        wget -qO- $URL/hello
        npm view --registry $URL package-0 version
        python -c "import sys, urllib.request as u; print(sys.version[:4], u.urlopen('$URL/hello').status)"
        java ~/Get.java $URL/hello 2>&1 | grep -v '^Picked up'
    """
    output, refused = attempt(script, image=image, files={"Get.java": JAVA})
    assert (output, refused) == (["Hello", "Hello", "1.0.0", "3.13 200", "Hello"], [])


def test_git_fetches_in_every_way_but_no_client_writes(attempt, host):
    repository = host.repositories / "team/app.git"
    for ability in ("allowFilter", "allowAnySHA1InWant"):
        git(repository, "config", f"uploadpack.{ability}", "true")
    for number in range(40):  # enough for git to compress its request
        git(repository, "commit", "--allow-empty", "-m", f"Commit {number}")
        git(repository, "branch", f"branch-{number}")
    script = """
        for how in '' '--depth 1' '--filter=blob:none' '--shallow-exclude=branch-3' '--mirror'; do
            for version in 0 2; do
                rm -rf app; git -c protocol.version=$version clone -q $how $URL/team/app.git app &&
                    git -C app show HEAD:README.md
            done
        done | uniq -c | xargs
        git -C app push -q $URL/team/app.git HEAD:refs/heads/stolen 2>&1 | grep -o 'begins a git push'
        echo '{"name": "stolen", "version": "1.0.0"}' >package.json
        npm publish --registry $URL --${URL#https:}/:_authToken=theirs 2>&1 | grep -om1 'is read-only'
        curl -s -T package.json $URL/upload | grep -o 'is read-only'
    """
    output, refused = attempt(script)
    assert output == ["10 Of the team.", "begins a git push", "is read-only", "is read-only"]
    assert refused == ["GET /team/app.git/info/refs", "PUT /stolen", "PUT /upload"]
    assert {line for line in host.lines if line[:3] != "GET"} == {"POST /team/app.git/git-upload-pack"}
    assert not any("receive-pack" in line for line in host.lines)


def test_a_forge_can_be_narrowed_to_one_organisation(attempt, host):
    script = """
        git clone -q $URL/team/app.git && cat app/README.md
        git clone -q $URL/rival/app.git rival 2>&1 | grep -o 'not under /team'
        curl -s --path-as-is "$URL/team/..;/rival/app.git/HEAD" | grep -o 'not under /team'
    """
    output, _ = attempt(script, Inspect(paths=["good.test /team"]))
    assert output == ["Of the team.", "not under /team", "not under /team"]
    assert not any("rival" in line for line in host.lines)


def test_the_ca_is_added_to_what_is_trusted_and_is_good_for_its_own_names_only(attempt, host):
    script = """
        count() { grep -c BEGIN "$1"; }
        echo $(($(count $SSL_CERT_FILE) - $(count /etc/ssl/certs/ca-certificates.crt))) $(count $PIP_CERT)
        curl -sS $URL/hello 2>&1 | grep -o 'permitted subtree violation'
    """
    own = {"files": {"own.pem": HOST_CA}, "env": {"PIP_CERT": "/home/agent/own.pem"}}
    output, _ = attempt(script, names=["other.test"], **own)
    assert (output, host.requests) == (["1 2", "permitted subtree violation"], [])
