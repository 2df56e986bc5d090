"""Works out a cloud's address, region and credential from its variables.

The credential is one of `_PLAIN_KEYS`, or AWS_ACCESS_KEY_ID with its secret, or else a login that the cloud's
library finds. For a private endpoint or a company's gateway, set ANTHROPIC_BEDROCK_BASE_URL,
ANTHROPIC_BEDROCK_MANTLE_BASE_URL, ANTHROPIC_VERTEX_BASE_URL or ANTHROPIC_FOUNDRY_BASE_URL. If that gateway
logs in for the user, set CLAUDE_CODE_SKIP_BEDROCK_AUTH=1 or its like: it then gets ANTHROPIC_AUTH_TOKEN, if
that is set.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ralph_sandbox.config.clouds.login import CloudLogin
from ralph_sandbox.config.clouds.variables import LOGIN_FILES, URL_VARIABLES, is_on, skip_login_of, switch_of
from ralph_sandbox.config.credentials import Credential, custom_headers, read_key, upstream
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.gateway.protocol import Api, CredentialKind

Variables = Mapping[str, str]

# The keys that need no library, in Claude Code's order of preference.
_PLAIN_KEYS: Mapping[Api, Mapping[str, CredentialKind]] = {
    "foundry": {"ANTHROPIC_FOUNDRY_AUTH_TOKEN": "auth_token", "ANTHROPIC_FOUNDRY_API_KEY": "api_key"},
    "mantle": {"AWS_BEARER_TOKEN_BEDROCK": "auth_token"},
    "bedrock": {"AWS_BEARER_TOKEN_BEDROCK": "auth_token"},
    "vertex": {},
}
_LABEL = r"[a-z0-9]([a-z0-9-]*[a-z0-9])?"  # it becomes part of a host's name


def find_cloud(api: Api, env: Variables) -> ModelService:
    """Logs in if there is no plain key. Raises UsageError for whatever is missing or malformed."""
    files = {name: _absolute(env[name]) for name in LOGIN_FILES if env.get(name)}
    login, credential = CloudLogin(api, {**env, **files}), _plain_credential(api, env)
    region, project = _region(api, env), _project(env) if api == "vertex" else ""
    if api == "foundry":
        _address(api, region, env)  # a mistake here is told before the slower login
    renew = None if credential else login
    if not credential:
        credential, its_region = login.first()
        region = region or its_region
    if api in ("bedrock", "mantle") and not region:
        raise _missing(api, "AWS_REGION", "us-east-1")
    credential = replace(credential, headers=custom_headers(env, credential.kind)[0])
    address = _address(api, region, env)
    return ModelService(
        address, credential, api, URL_VARIABLES[api], region, project, renew=renew, login_files=files
    )


def _absolute(path: str) -> str:
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 (pathlib's own can raise)


def _plain_credential(api: Api, env: Variables) -> Credential | None:
    keys = _PLAIN_KEYS[api]
    if skipped := is_on(env.get(skip_login_of(api), "")):
        keys = {"ANTHROPIC_AUTH_TOKEN": "auth_token", **keys}
    for variable, kind in keys.items():
        if value := read_key(env, variable):
            return Credential(kind, value, variable)
    if skipped:
        return Credential("api_key", "", skip_login_of(api))
    if api in ("bedrock", "mantle") and (key_id := read_key(env, "AWS_ACCESS_KEY_ID")):
        if not (secret := read_key(env, "AWS_SECRET_ACCESS_KEY")):
            raise UsageError("AWS_ACCESS_KEY_ID is set, but AWS_SECRET_ACCESS_KEY is not.", "Export both.")
        token = read_key(env, "AWS_SESSION_TOKEN")
        return Credential("aws_keys", secret, "AWS_ACCESS_KEY_ID", key_id=key_id, session_token=token)
    return None


def _region(api: Api, env: Variables) -> str:
    """The region that the variables give. On AWS, a profile may give it instead."""
    if api != "vertex":
        return (
            "" if api == "foundry" else _name(env, ("AWS_REGION", "AWS_DEFAULT_REGION"), _LABEL, "us-east-1")
        )
    # Claude Code has a default, but where the code is sent should not be left to that.
    if not (region := _name(env, ("CLOUD_ML_REGION",), _LABEL, "global or europe-west1")):
        raise _missing(api, "CLOUD_ML_REGION", "global or europe-west1")
    return region


def _project(env: Variables) -> str:
    variables = ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT")
    if not (project := _name(env, variables, rf"([a-z0-9.-]+:)?{_LABEL}", "my-project-123")):
        raise _missing("vertex", variables[0], "my-project-123")
    return project


def _address(api: Api, region: str, env: Variables) -> str:
    of_sdk = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME",) if api == "bedrock" else ()
    for variable in (URL_VARIABLES[api], *of_sdk):
        if env.get(variable):
            return upstream(env, variable)
    if api == "foundry":
        if not (resource := _name(env, ("ANTHROPIC_FOUNDRY_RESOURCE",), f"(?i){_LABEL}", "my-resource")):
            raise _missing(api, "ANTHROPIC_FOUNDRY_RESOURCE", "my-resource")
        return f"https://{resource.lower()}.services.ai.azure.com/anthropic"
    if api == "mantle":
        return f"https://bedrock-mantle.{region}.api.aws/anthropic"
    if api == "bedrock":
        fips = "-fips" if is_on(env.get("AWS_USE_FIPS_ENDPOINT", "")) else ""
        return f"https://bedrock-runtime{fips}.{region}.amazonaws.com"
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    return f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com/v1"


def _name(env: Variables, variables: tuple[str, ...], pattern: str, example: str) -> str:
    """The value of the first of these that is set, or ""."""
    variable = next((each for each in variables if env.get(each)), None)
    if variable and not re.fullmatch(pattern, env[variable]):
        raise UsageError(f"{variable} is not a plain name.", f"Write it like {example}.")
    return env[variable] if variable else ""


def _missing(api: Api, variable: str, example: str) -> UsageError:
    return UsageError(f"{switch_of(api)} is set, but {variable} is not.", f"Export it, such as {example}.")
