"""The `[claude]` setting: what a run copies from the user's own Claude Code folder."""
