"""Builds the command and the configuration that run Codex for one turn.

They suit the version that codex_install.sh pins. tests/integration/agents checks them against it.

In that version:

- A shell command has no timeout. The model polls one that is still running, and each poll is a model call.
- Web search is offered only to gpt-5.5 and to models that Codex does not know.
- When a kept conversation changes its model, the old one may first be called to sum it up. A changed system
  note arrives only after a compaction.
- A prompt may have at most 1,048,576 characters.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from ralph_sandbox.agents.codex_output import COMPACTED_EVENT, CodexParser
from ralph_sandbox.agents.protocol import MODEL_PATIENCE_MS, Turn
from ralph_sandbox.agents.scripts import python_command, script
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.sandbox.job import HOME, MODEL_URL, SESSION_DIR, Job

DEFAULT_MODEL = "gpt-6.3-astra"  # the pinned version's own
KEY_VARIABLE = "RALPH_MODEL_KEY"  # not OPENAI_API_KEY, which the project's own code may use

# Codex prints nothing when it compacts its context. This hook adds a line to its output.
_ON_COMPACTION = f"""echo '{{"type": "{COMPACTED_EVENT}"}}' >/proc/$PPID/fd/1"""

_FIXED_SETTINGS: Mapping[str, object] = {
    "model_provider": "gateway",
    "model_providers.gateway": {
        "name": "ralph-sandbox",
        "base_url": f"{MODEL_URL}/v1",
        "env_key": KEY_VARIABLE,
        "wire_api": "responses",
        "supports_websockets": False,
        "stream_idle_timeout_ms": MODEL_PATIENCE_MS,
        # Two retries in all, for a reply that breaks off. The gateway and the loop wait out an outage.
        "request_max_retries": 0,
        "stream_max_retries": 2,
    },
    "features.unbounded_connection_retries": False,
    # Each of these would reach for a host of OpenAI's or GitHub's, or for a route that is not served.
    "check_for_update_on_startup": False,
    "analytics.enabled": False,
    "feedback.enabled": False,
    "otel.metrics_exporter": "none",
    "features.plugins": False,
    "features.apps": False,
    "features.image_generation": False,
    "skills.bundled.enabled": False,
    "features.fast_mode": False,  # the gateway refuses that dearer tier
    "features.goals": False,  # the loop decides whether the work goes on
    "features.omit_skill_descriptions": False,  # a skill's description says when to use it
    "project_doc_max_bytes": 1 << 20,  # by default AGENTS.md is cut at 32 KiB, without a word
    "hooks.PostCompact": [{"hooks": [{"type": "command", "command": _ON_COMPACTION}]}],
}
# The repo is never marked as trusted. So its .codex settings, which could redirect the model, stay off, and
# the only hook is ours.
_COMMAND = (
    "codex", "exec", "--json", "--strict-config", "--skip-git-repo-check",
    "--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust",
)  # fmt: skip


@dataclass(frozen=True)
class Codex:
    name: str = "codex"
    brokered: bool = True
    apis: tuple[Api, ...] = ("openai",)
    takes_schema: bool = False  # --output-schema takes only a schema with no optional field

    @property
    def install(self) -> str:
        return script("codex_install.sh")

    def job(self, turn: Turn) -> Job:
        options = {
            "levels": turn.levels if turn.repo_instructions else [],
            "session": turn.session and f"{SESSION_DIR}/{turn.session}",
        }
        # On the command line, since a kept conversation would otherwise keep its model.
        command = [*_COMMAND, f"--model={turn.model or DEFAULT_MODEL}"]
        command += ["resume", "--last"] if turn.session else ["--ephemeral"]
        return Job(
            (*python_command("codex_launch.py", options), *command, "-"),
            stdin=turn.prompt,
            env={KEY_VARIABLE: turn.placeholder, "CODEX_HOME": f"{HOME}/.codex"},
            files={".codex/config.toml": _config(turn)},
        )

    def parser(self) -> CodexParser:
        return CodexParser()


def _config(turn: Turn) -> str:
    note = turn.system_note
    if not turn.repo_instructions:
        note += f"\n\nYou start in an empty folder. The project is in {turn.levels[-1]}: run commands there."
    settings = {
        **_FIXED_SETTINGS,
        "developer_instructions": note,
        "web_search": "live" if "web_search" in turn.server_tools else "disabled",
    }
    if turn.effort:
        settings["model_reasoning_effort"] = turn.effort
    return "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items())


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    # JSON's scalars are valid TOML, but for a bare DEL and the surrogates of a name that is not UTF-8.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f").encode(errors="replace").decode()
