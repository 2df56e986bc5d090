"""Classifies Claude Code's variables and settings by name. One in no list here is reported as ignored."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

MODEL, EFFORT = "ANTHROPIC_MODEL", "CLAUDE_CODE_EFFORT_LEVEL"

# The agent is given these. They hold no secret and widen no access, so they are stored with the run.
PASSED = (
    MODEL, EFFORT, "ANTHROPIC_DEFAULT_*MODEL", "ANTHROPIC_*_SUPPORTED_CAPABILITIES",
    "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL", "ANTHROPIC_BETAS", "CLAUDE_CODE_DISABLE_*",
    "CLAUDE_CODE_*MAX_*_TOKENS", "CLAUDE_CODE_AUTO_COMPACT_WINDOW", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE",
    "CLAUDE_CODE_ATTRIBUTION_HEADER", "MAX_THINKING_TOKENS", "MAX_MCP_OUTPUT_TOKENS",
    "BASH_MAX_OUTPUT_LENGTH", "DISABLE_PROMPT_CACHING*", "ENABLE_PROMPT_CACHING*",
    "DISABLE_INTERLEAVED_THINKING", "DISABLE_AUTO_COMPACT", "DISABLE_COMPACT", "ENABLE_TOOL_SEARCH",
    "MCP_TIMEOUT", "MCP_TOOL_TIMEOUT", "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING",
)  # fmt: skip
# Keys of a settings file that stand for one of those. The variable itself takes precedence.
KEYS = {"model": MODEL, "effortLevel": EFFORT}

# The variables of a shell that are Claude Code's.
IN_SHELL = ("ANTHROPIC_*", "CLAUDE_*", "API_TIMEOUT_MS", "VERTEX_REGION_*", "BASH_*_TIMEOUT_MS", *PASSED)
# A Claude Code session exports many CLAUDE_* variables, which vary by version. These are never among them.
SET_BY_HAND = ("CLAUDE_CODE_CLIENT_CERT", "CLAUDE_CODE_CLIENT_KEY*", "CLAUDE_CODE_EXTRA_BODY")
UNSUPPORTED_CLOUD = "CLAUDE_CODE_USE_ANTHROPIC_AWS"
# Keys of a settings file that name a command which fetches a credential. None is run. On AWS, a profile's
# `credential_process` does the same job.
HELPERS = ("apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh")
OVERRIDES = "modelOverrides"  # a table of models, and a cloud's name for each

# Ignored without a message: they are about the terminal, updates or prompts for permission, they ask for
# what a sandbox does anyway, or the [claude] setting reports on them.
NOT_REPORTED = (
    "CLAUDE_CONFIG_DIR", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_NO_FLICKER", "ANTHROPIC_DEFAULT_*_MODEL_NAME",
    "ANTHROPIC_DEFAULT_*_MODEL_DESCRIPTION", "ANTHROPIC_CUSTOM_MODEL_OPTION*", "DISABLE_TELEMETRY",
    "DISABLE_ERROR_REPORTING", "DISABLE_AUTOUPDATER", "DISABLE_*_COMMAND", "$schema", "theme", "tui",
    "verbose", "editorMode", "statusLine", "spinner*", "show*", "voice*", "*Notif*", "feedback*",
    "autoUpdate*", "skip*", "cleanupPeriodDays", "companyAnnouncements", "enabledPlugins", "*Marketplaces",
    "*abledMcpjsonServers", "enableAllProjectMcpServers", "permissions.allow", "permissions.defaultMode",
)  # fmt: skip
# In a repo's files, these become the policy's rules.
READ_IN_A_REPO = ("permissions.deny", "sandbox")


def among(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
