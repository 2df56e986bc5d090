"""Finds the logins that a run uses, and refuses those that it cannot use safely."""

import os
from collections.abc import Iterator, Sequence

from ralph_sandbox.config.logins import Login
from ralph_sandbox.config.policy import Key, Policy
from ralph_sandbox.config.registries.logins import npm_logins, pip_logins
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.core.env_secrets import SHORTEST
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.egress.rules import Rule
from ralph_sandbox.gateway.names import HOST_ALIAS, Target, is_loopback

_OF_REGISTRY = {"npm": npm_logins, "pip": pip_logins}


def own_logins(settings: Settings) -> Iterator[Login]:
    """Those under [logins]. One for this machine's loopback also goes by the name that a sandbox uses."""
    for written, table in settings.logins.items():
        target, secret = Target.parse(written), os.environ.get(table.token_env, "").strip()
        for name in (target.host, HOST_ALIAS) if is_loopback(target.host) else (target.host,):
            yield Login(
                str(Target(name, target.port)), f'logins."{written}"', secret, table.user, table.token_env
            )


def find_logins(settings: Settings, policy: Policy) -> list[Login]:
    """Those under [logins], and with `registry_logins` those of the policy's registries on other hosts."""
    own = list(own_logins(settings))
    tools = policy.values(Key.REGISTRIES) if settings.registry_logins else ()
    found = (login for tool, find in _OF_REGISTRY.items() if tool in tools for login in find())
    return [*own, *(login for login in found if login.target not in {each.target for each in own})]


def login_warnings(logins: Sequence[Login], policy: Policy) -> Iterator[str]:
    rules = policy.rules()
    named = {Rule.parse(text).host: text for text in policy.values(Key.ALLOW)}
    for login in logins:
        if login.plain_http:
            yield f"The login in {login.source} is not used, since {login.host} is reached by plain HTTP."
        elif not rules.decide(login.target).allowed:
            if other := named.get(login.target.host):
                yield f"{login.source} is not used for {other}: without that port, it is for 443."
        elif 0 < len(login.secret) < SHORTEST:
            yield f"The secret of {login.source} is too short to be masked in that host's replies."


def require_usable(logins: Sequence[Login], passed: Sequence[str]) -> None:
    """Raises if a login cannot be sent, or if one of the variables `passed` to a sandbox holds it."""
    for login in logins:
        if problem := login.problem:
            raise UsageError(
                f"{login.source}: the login for {login.host} cannot be sent, as {problem}.",
                f"Export {login.variable} with the token." if login.variable else "Correct it there.",
            )
        for name in passed:
            if login.secret and os.environ.get(name, "").strip() == login.secret:
                raise UsageError(
                    f"{name} is passed into the sandbox, and holds the secret of {login.source}.",
                    "Stop passing it: the gateway adds the login from outside.",
                )
