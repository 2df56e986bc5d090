"""Says why the call of `doctor --live` failed, and what to try."""

import re

from ralph_sandbox.config import locations
from ralph_sandbox.config.credentials import DEFAULT_UPSTREAM
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.config.settings import Settings
from ralph_sandbox.gateway.dialer import Endpoint
from ralph_sandbox.gateway.names import bypasses
from ralph_sandbox.gateway.protocol import ModelFailure

_WAIT = "A run would wait and try again. Repeat this later."
# What happened and what to try, for the kinds that leave no doubt.
_BY_KIND = {
    "no_credit": ("has no credit for this account", "Add credit, or raise the account's spend limit."),
    "usage_limit": ("says that the plan's limit is reached", _WAIT),
    "rate_limit": ("is limiting this account's rate", _WAIT),
    "server_error": ("is overloaded or failing", _WAIT),
}
# What a cloud's login must be allowed to do.
_PERMISSIONS = {
    "foundry": "the role Azure AI User or Cognitive Services User on the resource",
    "mantle": "permission to call bedrock-mantle, and access to the model in this region",
    "bedrock": "bedrock:InvokeModel and InvokeModelWithResponseStream, and access to the model there",
    "vertex": "the role Vertex AI User in the project, with the model enabled in Model Garden",
}


def explain(failure: ModelFailure, service: ModelService, settings: Settings, model: str) -> tuple[str, str]:
    """The cause, with the service's own words, and the next step."""
    if failure.kind == "refused":
        return f"The gateway refused the call. {failure.message}", ""
    if failure.kind == "unreachable":
        return failure.message, _about_the_connection(failure.message, service, settings)
    what, step = _BY_KIND.get(failure.kind) or _about_the_refusal(failure, service, model)
    return (
        f"{service.host} {what} (status {failure.status}): {failure.message}",
        step,
    )


def _about_the_refusal(failure: ModelFailure, service: ModelService, model: str) -> tuple[str, str]:
    names_model = model in failure.message or re.search(r"\bmodel\b", failure.message, re.IGNORECASE)
    if failure.status == 403 and service.api in _PERMISSIONS:
        return f"forbade the call to {model}", f"The login needs {_PERMISSIONS[service.api]}."
    if names_model and failure.status != 401:
        return (
            f"refused a call to the model {model}",
            "Name a model that this account has there, with --model.",
        )
    if failure.kind == "rejected_key":
        return _about_the_key(failure, service)
    if failure.status in (404, 405):
        api = "Responses" if service.api == "openai" else "Messages"
        return f"has no {api} API at this address", _about_the_url(service)
    if service.api == "openai":
        return "refused the request", "If it is a gateway, check that it serves all of the Responses API."
    return (
        "refused the request",
        "If it is a gateway that lacks newer features, export CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1.",
    )


def _about_the_key(failure: ModelFailure, service: ModelService) -> tuple[str, str]:
    credential = service.credential
    if failure.message == "HTTP status 403":
        return (
            "forbade the call, and gave no reason",
            "A firewall or a proxy may be in the way. Else check the key.",
        )
    step = "Check that it is whole, current and meant for this address."
    if service.renew:
        step = "Check that the login is the right account's, and that this machine's clock is right."
    elif credential.value.startswith("sk-ant-oat") and not credential.subscription:
        step = "It looks like a subscription's token, which belongs in CLAUDE_CODE_OAUTH_TOKEN."
    elif (service.api, credential.kind) == ("anthropic", "api_key") and service.upstream != DEFAULT_UPSTREAM:
        step += " A gateway that wants a Bearer token takes ANTHROPIC_AUTH_TOKEN instead."
    return f"rejected {credential.variable}", step


def _about_the_url(service: ModelService) -> str:
    if service.api != "anthropic":
        endings = {"foundry": "/anthropic", "mantle": "/anthropic", "bedrock": "the host's name"}
        usual = endings.get(service.api, "/v1")
        return (
            f"Check the region, if there is one, and {service.url_variable}, which usually ends in {usual}."
        )
    if ending := re.search(r"/v1(/messages)?$", service.upstream):
        return f"Take {ending[0]} off the end of ANTHROPIC_BASE_URL: the gateway adds /v1/messages."
    return f"Check {service.url_variable}: the gateway adds /v1/messages to it."


def _about_the_connection(message: str, service: ModelService, settings: Settings) -> str:
    target = Endpoint.parse(service.upstream).target
    if "CERTIFICATE_VERIFY_FAILED" in message:
        if re.search("mismatch|expired|not yet valid", message):
            return (
                f"Check {service.url_variable} and this machine's clock: "
                "the certificate is for another name or time."
            )
        return f'If you trust who signed it, set extra_ca = "its PEM file" in {locations.user_file()}.'
    if "[SSL" in message:
        return f"Check {service.url_variable}: that port may speak http and not https."
    if re.search(r"web page \(status 2|\(status 3", message):
        return (
            f"It may be a sign-in page; ANTHROPIC_CUSTOM_HEADERS can carry a login. {_about_the_url(service)}"
        )
    if re.search("status 40[45]", message):
        return _about_the_url(service)
    if settings.proxy and not bypasses(settings.no_proxy, target):
        proxy = Endpoint.parse(settings.proxy).target
        if re.search("(status|answered) 407", message):
            return f"The proxy {proxy} wants a login. Write HTTPS_PROXY like http://USER:PASSWORD@{proxy}."
        return f"The call goes through the proxy {proxy}. Check that, or add {target.host} to NO_PROXY."
    if re.search("status 5", message):
        return f"What stands in front of the service cannot reach it. {_WAIT}"
    if "broke off" in message:
        return "Repeat this. If it fails again, something cuts the reply, or the port wants https."
    if "does not answer as" in message:
        return _about_the_url(service)
    return (
        f"Check {service.url_variable}, and that the engine's machine can reach it. "
        "If it needs a proxy, set HTTPS_PROXY."
    )
