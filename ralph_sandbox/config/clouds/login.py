"""Gets a credential from a cloud's own library, which runs in a process of its own each time.

So a library that hangs can be ended, a login that the user has renewed since is found, and the variables
from Claude Code's settings file apply without entering this process.

The library runs on the controller's machine, so it follows the shell's proxy and CA variables, and not the
settings `proxy` and `extra_ca`.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ralph_sandbox.config.credentials import Credential
from ralph_sandbox.config.services import SERVICE_NAMES
from ralph_sandbox.core.errors import LoginError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.host.python_packages import is_installed, pip_command

TIMEOUT = 90  # seconds


@dataclass(frozen=True)
class _Library:
    extra: str  # of this package, and the argument of fetch.py
    package: str
    module: str
    how_to_log_in: str


_AWS = _Library(
    "aws",
    "botocore",
    "botocore",
    "Log in, as with `aws sso login`, or set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK.",
)
_LIBRARIES: Mapping[Api, _Library] = {
    "foundry": _Library(
        "azure",
        "azure-identity",
        "azure.identity",
        "Log in with `az login`, or set ANTHROPIC_FOUNDRY_API_KEY.",
    ),
    "mantle": _AWS,
    "bedrock": _AWS,
    "vertex": _Library(
        "google",
        "google-auth[requests]",
        "google.auth",
        "Log in with `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
    ),
}


@dataclass(frozen=True)
class CloudLogin:
    """Calling it returns a fresh credential, or raises LoginError."""

    api: Api
    variables: Mapping[str, str] = field(repr=False)  # the cloud's own, from the shell and the settings file

    def first(self) -> tuple[Credential, str]:
        """Returns a credential, and the region of the AWS profile if it has one."""
        library = _LIBRARIES[self.api]
        if not is_installed(library.module):
            raise LoginError(
                f"A login to {SERVICE_NAMES[self.api]} needs {library.package}, which is not installed.",
                f"Type: {pip_command(library.package)}",
            )
        answer = self._ask()
        return self._credential(answer), answer.get("region") or ""

    def __call__(self) -> Credential:
        return self._credential(self._ask())

    def _credential(self, answer: dict[str, Any]) -> Credential:
        return Credential(
            "aws_keys" if answer.get("key_id") else "auth_token",
            answer["value"],
            f"the login from {answer['source']}",
            key_id=answer.get("key_id") or "",
            session_token=answer.get("session_token") or "",
            expires=answer.get("expires"),
        )

    def _ask(self) -> dict[str, Any]:
        library = _LIBRARIES[self.api]
        failed = f"There is no login for {SERVICE_NAMES[self.api]}"
        try:
            # -P keeps a repo's files off the import path. With no terminal, nothing can wait for a password.
            done = subprocess.run(
                [sys.executable, "-P", "-m", f"{__package__}.fetch", library.extra],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env={**os.environ, **self.variables},
                cwd=os.path.expanduser("~"),  # noqa: PTH111
                timeout=TIMEOUT,
                start_new_session=True,
                check=False,
            )
            answer: dict[str, Any] = json.loads(done.stdout)
        except subprocess.TimeoutExpired:
            cause = f"{failed}: {library.module} gave no answer in {TIMEOUT}s."
            raise LoginError(cause, "Check this machine's network.", lasting=False) from None
        except (OSError, ValueError):
            raise LoginError(f"{failed}: {library.module} crashed.", library.how_to_log_in, False) from None
        if "error" in answer:
            cause = f"{failed}: {one_line(answer['error'], 400).rstrip('.')}."
            step = library.how_to_log_in if answer["lasting"] else "Check this machine's network."
            if "CERTIFICATE_VERIFY_FAILED" in answer["error"]:
                step = (
                    f"Name your company's CA bundle in {'AWS' if library is _AWS else 'REQUESTS'}_CA_BUNDLE."
                )
            raise LoginError(cause, step, answer["lasting"])
        return answer
