"""The `[claude]` setting: what a run copies from the user's own Claude Code folder."""

from ralph_sandbox.config.values import Table


class OwnClaudeSettings(Table):
    pass
