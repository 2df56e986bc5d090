"""Gets a token from a kubeconfig's login command. lightkube would wait for ever, and lacks v1.

The command gets no terminal, so the user must have signed in already, as with `kubectl`.
"""

import json
import os
import subprocess
from collections.abc import Generator

import httpx2
from lightkube import ConfigError
from lightkube.config.models import UserExec

TIMEOUT_SECONDS = 60.0


class LoginCommand(httpx2.Auth):
    def __init__(self, plugin: UserExec) -> None:
        self._plugin = plugin
        self._token = ""

    def auth_flow(self, request: httpx2.Request) -> Generator[httpx2.Request, httpx2.Response, None]:
        if self._token:
            request.headers["authorization"] = f"Bearer {self._token}"
            if (yield request).status_code != httpx2.codes.UNAUTHORIZED:
                return
        self._token = self._run()
        request.headers["authorization"] = f"Bearer {self._token}"
        yield request

    def _run(self) -> str:
        plugin = self._plugin
        info = {"kind": "ExecCredential", "apiVersion": plugin.apiVersion, "spec": {"interactive": False}}
        env = {each.name: each.value for each in plugin.env or ()} | {
            "KUBERNETES_EXEC_INFO": json.dumps(info)
        }
        try:
            done = subprocess.run(
                [plugin.command, *(plugin.args or ())],
                env=os.environ | env,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
            return str(json.loads(done.stdout)["status"]["token"])
        except subprocess.TimeoutExpired as error:
            raise ConfigError(f"{plugin.command} did not finish, and said: {_text(error.stderr)}") from None
        except subprocess.CalledProcessError as error:
            raise ConfigError(f"{plugin.command} said: {_text(error.stderr)}") from None
        except (ValueError, KeyError, TypeError):
            raise ConfigError(f"{plugin.command} gave no token") from None


def _text(output: bytes | None) -> str:
    return (output or b"nothing").decode(errors="replace")
