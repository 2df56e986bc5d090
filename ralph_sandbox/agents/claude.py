"""Builds the command that runs Claude Code for one turn.

The flags and variables suit the version that the image pins. tests/integration/agents checks each against it.
"""

import json
import re
from dataclasses import dataclass

from ralph_sandbox.agents.claude_output import ClaudeParser
from ralph_sandbox.agents.protocol import MODEL_PATIENCE_MS, OwnClaude, Turn, in_milliseconds
from ralph_sandbox.agents.scripts import python_command
from ralph_sandbox.gateway.protocol import Api
from ralph_sandbox.sandbox.job import HOME, MODEL_SOCKET_PATH, SESSION_DIR, WORKSPACE, Job

OWN_FOLDER = f"{HOME}/.claude"

_CREDENTIAL_VARIABLES = {
    "api_key": "ANTHROPIC_API_KEY",
    "auth_token": "ANTHROPIC_AUTH_TOKEN",
    "oauth": "CLAUDE_CODE_OAUTH_TOKEN",
}

FIXED_VARIABLES = {
    "ANTHROPIC_UNIX_SOCKET": MODEL_SOCKET_PATH,
    "ANTHROPIC_BASE_URL": "http://localhost",
    "API_TIMEOUT_MS": str(MODEL_PATIENCE_MS),
    # Each of these timers would give up on a held call, a slow reply or a waiting subagent within minutes.
    "API_FORCE_IDLE_TIMEOUT": "0",
    "CLAUDE_ENABLE_BYTE_WATCHDOG": "0",
    "CLAUDE_ENABLE_STREAM_WATCHDOG": "0",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(MODEL_PATIENCE_MS),
    "CLAUDE_ASYNC_AGENT_STALL_TIMEOUT_MS": str(MODEL_PATIENCE_MS),
    # For a reply that breaks off. Outages are waited out by the gateway and the loop, which show the wait.
    "CLAUDE_CODE_MAX_RETRIES": "2",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    # Either would keep the CLI alive after its result.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Notes kept in HOME would be lost with it.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # Leaves out the git status, which stands before the prompt and would spoil the cache every iteration.
    # An edited CLAUDE.md or skill still spoils it, and so does a new date.
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
}

# The CLI turns this on for Anthropic's own API, but cannot recognise it behind the gateway. Without it, a
# large Write streams only pings until it is complete. Some other services refuse the field that it adds.
_ON_OWN_API = {"CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING": "1"}

# Work in another worktree would miss the checkpoint, and nothing is left to wake after the result.
_UNFIT_TOOLS = ("EnterWorktree", "ExitWorktree", "Monitor", "ScheduleWakeup")


@dataclass(frozen=True)
class Claude:
    name: str = "claude"
    brokered: bool = True
    apis: tuple[Api, ...] = ("anthropic", "foundry", "mantle", "bedrock", "vertex")
    takes_schema: bool = True
    install: str | None = None  # every sandbox image has it

    def job(self, turn: Turn) -> Job:
        env = {**(_ON_OWN_API if turn.own_api else {}), **turn.own_claude.variables, **FIXED_VARIABLES}
        env |= _connection(turn)
        env |= in_milliseconds(
            {"BASH_DEFAULT_TIMEOUT_MS": turn.command_timeout, "BASH_MAX_TIMEOUT_MS": turn.max_command_timeout}
        )
        options = {
            "levels": turn.levels if turn.repo_instructions else [],
            "session": turn.session and f"{SESSION_DIR}/{turn.session}",
            "repo_hooks": turn.repo_hooks,
            "repo_mcp": turn.repo_mcp,
        }
        argv = (*python_command("claude_launch.py", options), *_command(turn))
        files = _files(turn.own_claude)
        if turn.repo_instructions and not turn.prompt.startswith("/"):
            return Job(argv, turn.prompt, env, files)
        # `client_composed` keeps it from being read as a command such as /clear, and a quoted @path from
        # pulling in that file. It also delays the list of skills until the first tool call, which is why
        # other prompts go without.
        message = {
            "type": "user",
            "message": {"role": "user", "content": turn.prompt},
            "client_composed": True,
        }
        return Job((*argv, "--input-format=stream-json"), json.dumps(message) + "\n", env, files)

    def parser(self) -> ClaudeParser:
        return ClaudeParser()


def _connection(turn: Turn) -> dict[str, str]:
    """The variables that put the CLI in the service's own mode, with the placeholder and no login."""
    if turn.api == "anthropic":
        return {_CREDENTIAL_VARIABLES[turn.credential_kind]: turn.placeholder}
    url, cloud = FIXED_VARIABLES["ANTHROPIC_BASE_URL"], turn.api.upper()
    env = {f"CLAUDE_CODE_USE_{cloud}": "1"}
    if turn.api == "foundry":
        return env | {"ANTHROPIC_FOUNDRY_BASE_URL": url, "ANTHROPIC_FOUNDRY_API_KEY": turn.placeholder}
    env |= {f"CLAUDE_CODE_SKIP_{cloud}_AUTH": "1", "ANTHROPIC_AUTH_TOKEN": turn.placeholder}
    if turn.api == "vertex":
        place = {"ANTHROPIC_VERTEX_PROJECT_ID": turn.project, "CLOUD_ML_REGION": turn.region}
        return env | place | {"ANTHROPIC_VERTEX_BASE_URL": f"{url}/v1"}
    address = "ANTHROPIC_BEDROCK_MANTLE_BASE_URL" if turn.api == "mantle" else "ANTHROPIC_BEDROCK_BASE_URL"
    return env | {address: url, "AWS_REGION": turn.region}


def plugin_folder(name: str) -> str:
    """The place of a plugin's copy under OWN_FOLDER. The CLI manages `plugins` itself."""
    return f"own-plugins/{name}"


def _files(own: OwnClaude) -> dict[str, str]:
    """The files for the sandbox's home: the user's copies, and inputs too long or secret for arguments."""
    files = dict(own.files)
    if own.executables:
        files["executables"] = "".join(f"{name}\0" for name in own.executables)
    if own.mcp_servers:
        files["mcp.json"] = json.dumps({"mcpServers": own.mcp_servers})
    return {f".claude/{name}": text for name, text in files.items()}


def _command(turn: Turn) -> list[str]:
    # In --settings, one slash would stand for the place that the settings came from.
    rules = (re.sub(r"^(Read|Edit)\(/(?!/)", rf"\1(/{WORKSPACE}/", rule) for rule in turn.deny_rules)
    denied = [*_UNFIT_TOOLS, *rules]
    if "web_search" not in turn.server_tools:
        denied.append("WebSearch")
    settings = {"skipWebFetchPreflight": True, "permissions": {"deny": denied}}
    if turn.own_claude.model_overrides:
        settings["modelOverrides"] = dict(turn.own_claude.model_overrides)
    if not turn.repo_hooks:
        settings["disableAllHooks"] = True  # skills and subagents can declare hooks too
    command = ["claude", "-p", "--dangerously-skip-permissions", "--output-format=stream-json", "--verbose"]
    command.append("--forward-subagent-text")
    command += ["--setting-sources", "user", "--strict-mcp-config"]
    command += ["--add-dir", *turn.levels] if turn.repo_instructions else []
    command += [f"--plugin-dir={OWN_FOLDER}/{folder}" for folder in turn.own_claude.plugins]
    command += ["--settings", json.dumps(settings), "--append-system-prompt", turn.system_note]
    if turn.model:
        command.append(f"--model={turn.model}")
    if turn.answer_schema:
        command.append(f"--json-schema={json.dumps(turn.answer_schema)}")
    if turn.effort:
        command.append(f"--effort={turn.effort}")
    command.append("--continue" if turn.session else "--no-session-persistence")
    return command
