import os

import pytest

from ralph_sandbox.images.ensure import ensure_images
from ralph_sandbox.images.recipe import Recipe
from ralph_sandbox.sandbox.job import LocalService
from ralph_sandbox.sandbox.sandbox import JobEnded
from tests.support.sandboxes import run_job, sandbox_spec

# As in examples/services.toml.
POSTGRES = LocalService(
    "postgres",
    command="""
        PATH=$(echo /usr/lib/postgresql/*/bin):$PATH
        initdb --auth=trust --username=postgres --no-sync /tmp/postgres
        exec postgres -D /tmp/postgres -k /tmp -c fsync=off
    """,
    ready="pg_isready",
    env={"PGHOST": "localhost", "PGUSER": "postgres"},
)


def test_a_real_postgresql_is_ready_before_the_job_and_fresh_in_each_sandbox(engine, run_id):
    image = ensure_images(
        engine, Recipe(base=os.environ["RALPH_BASE_IMAGE"], apt=("postgresql",)), print
    ).sandbox
    script = """
        psql -qAt -c 'create table notes (n int); insert into notes values (41); select sum(n) + 1 from notes'
        grep -E 'CapEff|NoNewPrivs' "/proc/$(head -1 /tmp/postgres/postmaster.pid)/status" | cut -f2
    """
    for user in ("1000:1000", "4321:4321"):
        result = run_job(engine, sandbox_spec(run_id, image, user=user, services=(POSTGRES,)), script)
        assert (result.stdout, result.ended) == (["42", "0" * 16, "1"], JobEnded(0)), result


def test_services_start_in_order_and_may_put_themselves_in_the_background(engine, run_id, images):
    services = (
        LocalService("web", "sleep 0.2; cd /tmp; echo up >page; python -m http.server 8000 &", port=8000),
        LocalService("client", "curl -s localhost:8000/page >/tmp/copy", ready="test -s /tmp/copy"),
    )
    result = run_job(engine, sandbox_spec(run_id, images.sandbox, services=services), "cat /tmp/copy")
    assert (result.stdout, result.ended) == (["up"], JobEnded(0))


@pytest.mark.parametrize(
    ("service", "cause"),
    [
        (LocalService("db", "echo no such folder; exit 2", port=1), "(exit code 2): no such folder"),
        (LocalService("db", "sleep 60", ready="sleep 60", timeout=0.2), "(not ready after 0.2 s)"),
    ],
)
def test_the_job_never_begins_if_a_service_does_not_start(engine, run_id, images, service, cause):
    result = run_job(engine, sandbox_spec(run_id, images.sandbox, services=(service,)), "echo began")
    assert (result.stdout, result.ended.cause) == ([], f"the service db did not start {cause}")
