"""Finds the credential, the model's address and the variables that a run inherits from Claude Code."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from ralph_sandbox.agents.claude_models import is_alias
from ralph_sandbox.config import credentials
from ralph_sandbox.config.clouds.find import find_cloud
from ralph_sandbox.config.credentials import BASE_URL
from ralph_sandbox.config.run_config import Config, InheritedSettings
from ralph_sandbox.config.services import SERVICE_NAMES, ModelService
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.user_claude.settings import names
from ralph_sandbox.user_claude.settings.agent import chosen_model, named_models
from ralph_sandbox.user_claude.settings.cloud import CloudChoice
from ralph_sandbox.user_claude.settings.places import read_all
from ralph_sandbox.user_claude.settings.selection import SettingsFilter, switched_off, values_of

MANAGED_SETTINGS = (
    Path("/etc/claude-code/managed-settings.json"),
    Path("/Library/Application Support/ClaudeCode/managed-settings.json"),
)


@dataclass(frozen=True)
class Access:
    """The services for model calls, and the configuration with its inherited variables."""

    config: Config
    services: tuple[ModelService, ...] = ()
    warnings: tuple[str, ...] = ()


def inherit(config: Config, project: Path) -> Access:
    """Reads the user's Claude Code settings. Raises UsageError if there is no usable credential or address.

    The credential, address and headers are read on every start. A resumed run keeps its other settings.
    """
    before = config.inherited
    found, warnings = read_all(project, repo_files=before is None)
    chooser = SettingsFilter(config, [each for each in found if not switched_off(each, config)])
    cloud = CloudChoice(chooser)
    api = cloud.api()
    try:
        if api == "anthropic":
            connection = chooser.connection()
            variables = values_of(connection)
            service = ModelService(credentials.upstream(variables), chooser.credential(connection))
        else:
            variables = cloud.variables(api)
            service = find_cloud(api, variables)
    except UsageError as error:
        chooser.note_unused_helpers()
        raise UsageError(
            error.cause, "\n".join([error.next_step, *warnings, *chooser.ignored_warning()])
        ) from None
    overrides = cloud.model_overrides() if chooser.on_cloud else {}
    credential = service.credential
    passed = chooser.passed(credential.subscription)
    now = InheritedSettings(
        before.variables if before else values_of(passed),
        before.sources if before else {name: each.source for name, each in passed.items()},
        urlsplit(service.upstream).hostname or "",
        tuple(credential.headers),
        api,
        before.model_overrides if before else overrides,
        before.from_repo if before else tuple(name for name, each in passed.items() if each.in_repo),
    )
    if left_out := credentials.custom_headers(variables, credential.kind)[1]:
        warnings.append(f"Ignored in {credentials.CUSTOM_HEADERS}: {'; '.join(left_out)}.")
    has_address = chooser.on_cloud or BASE_URL in variables
    warnings += [*chooser.ignored_warning(), *_connection_warnings(config, now, service, has_address)]
    config = replace(config, inherited=now)
    if chooser.on_cloud:
        service = replace(service, named_models=named_models(config))
        warnings += _cloud_warnings(config, service)
    return Access(config, (service,), tuple(warnings))


def _cloud_warnings(config: Config, service: ModelService) -> Iterator[str]:
    if service.credential.session_token and not service.renew:
        yield (
            "The AWS keys in your environment are temporary, and nothing can renew them. For a long run, "
            "unset them and set AWS_PROFILE."
        )
    if config.settings.agent == "claude" and is_alias(chosen_model(config, False)[0] or "opus"):
        yield (
            f"No model's full id is given. On {SERVICE_NAMES[service.api]}, Claude Code's default and "
            "aliases can mean an older model, or one that your account lacks. Name one with --model."
        )


def _connection_warnings(
    config: Config, now: InheritedSettings, service: ModelService, has_address: bool
) -> Iterator[str]:
    """Yields reasons to think that the calls will not go where, or as, the user expects."""
    before, headers = config.inherited, credentials.CUSTOM_HEADERS
    if before and before.host not in ("", now.host):
        yield (
            f"The run last called the model at {before.host}, and now calls {now.host}. "
            f"Check {service.url_variable}."
        )
    if before and (lost := [name for name in before.headers if name not in now.headers]):
        yield f"The run last sent the headers {', '.join(lost)}, which are not stored. Set {headers} again."
    if headers in config.settings.env:
        yield f"{headers} under [env] reaches the sandbox but not the model. Export it in your shell instead."
    for path in () if has_address else MANAGED_SETTINGS:
        if os.path.exists(path) and not names.among(path.name, config.settings.claude.ignore):  # noqa: PTH110
            yield f"{path} is not read. If it names a gateway for the model, export {BASE_URL}."
