"""Finds the credential, the model's address and the variables that a run inherits from Claude Code."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from ralph_sandbox.config import credentials
from ralph_sandbox.config.credentials import BASE_URL
from ralph_sandbox.config.load import Config, Inherited
from ralph_sandbox.config.services import ModelService
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.user_claude.settings import names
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
    connection = chooser.connection()
    try:
        credential, upstream = chooser.credential(connection), credentials.upstream(values_of(connection))
    except UsageError as error:
        raise UsageError(
            error.cause, "\n".join([error.next_step, *warnings, *chooser.ignored_warning()])
        ) from None
    passed = chooser.passed(credential.subscription)
    now = Inherited(
        before.variables if before else values_of(passed),
        before.sources if before else {name: each.source for name, each in passed.items()},
        urlsplit(upstream).hostname or "",
        tuple(credential.headers),
    )
    if left_out := credentials.custom_headers(values_of(connection), credential.kind)[1]:
        warnings.append(f"Ignored in {credentials.CUSTOM_HEADERS}: {'; '.join(left_out)}.")
    warnings += [*chooser.ignored_warning(), *_connection_warnings(config, now, BASE_URL in connection)]
    return Access(replace(config, inherited=now), (ModelService(upstream, credential),), tuple(warnings))


def _connection_warnings(config: Config, now: Inherited, has_address: bool) -> Iterator[str]:
    """Yields reasons to think that the calls will not go where, or as, the user expects."""
    before, headers = config.inherited, credentials.CUSTOM_HEADERS
    if before and before.host not in ("", now.host):
        yield f"The run last called the model at {before.host}, and now calls {now.host}. Check {BASE_URL}."
    if before and (lost := [name for name in before.headers if name not in now.headers]):
        yield f"The run last sent the headers {', '.join(lost)}, which are not stored. Set {headers} again."
    if headers in config.settings.env:
        yield f"{headers} under [env] reaches the sandbox but not the model. Export it in your shell instead."
    for path in () if has_address else MANAGED_SETTINGS:
        if os.path.exists(path) and not names.among(path.name, config.settings.claude.ignore):  # noqa: PTH110
            yield f"{path} is not read. If it names a gateway for the model, export {BASE_URL}."
