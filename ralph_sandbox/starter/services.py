"""Starts in the sandbox the PostgreSQL and Redis servers that CI starts for the tests."""

import re
from dataclasses import dataclass

from ralph_sandbox.starter.ci import Ci, CiContainer

_WORD = re.compile(r"\w[\w-]{0,62}", re.ASCII)


@dataclass(frozen=True)
class KnownService:
    name: str
    image: str  # the image in CI that this service replaces
    package: str
    command: str
    ready: str
    env: dict[str, str]


def services_in(ci: Ci) -> list[KnownService]:
    """The known services that CI's tests reach on localhost, which is where the sandbox will have them."""
    found: dict[str, KnownService] = {}
    for job in ci.jobs:
        for container in job.services:
            name = container.image.partition(":")[0]
            if name in _KINDS and container.port:
                found.setdefault(name, _KINDS[name](container, job.env))
    return list(found.values())


def _postgres(container: CiContainer, env: dict[str, str]) -> KnownService:
    def setting(name: str, default: str) -> str:
        return value if _WORD.fullmatch(value := container.env.get(name, "")) else default

    user = setting("POSTGRES_USER", "postgres")
    database = setting("POSTGRES_DB", user)
    steps = [
        "PATH=$(echo /usr/lib/postgresql/*/bin):$PATH",
        f"initdb --auth=trust --username={user} --no-sync /tmp/postgres",
        f"""echo 'CREATE DATABASE "{database}"' | postgres --single -D /tmp/postgres postgres""",
        f"exec postgres -D /tmp/postgres -k /tmp -p {container.port} -c fsync=off",
    ]
    if database == "postgres":
        del steps[2]
    ready = f"pg_isready -h localhost -p {container.port}"
    env = {"PGHOST": "localhost", **_variables_about(env, r"postgres|^pg|database|(?:^|_)db(?:_|$)")}
    return KnownService("postgres", container.image, "postgresql", "\n".join(steps), ready, env)


def _redis(container: CiContainer, env: dict[str, str]) -> KnownService:
    command = f"redis-server --port {container.port} --dir /tmp"
    ready = f"redis-cli -p {container.port} ping"
    env = _variables_about(env, "redis")
    return KnownService("redis", container.image, "redis-server", command, ready, env)


def _variables_about(env: dict[str, str], subject: str) -> dict[str, str]:
    """CI's variables that tell the tests where a server is."""
    about = re.compile(subject, re.IGNORECASE)
    return {name: value for name, value in env.items() if about.search(name) or about.match(value)}


_KINDS = {"postgres": _postgres, "redis": _redis}
