"""The `[claude]` setting: what a run copies from the user's own Claude Code folder."""

import os
from pathlib import Path

from ralph_sandbox.config import locations
from ralph_sandbox.config.own_claude.settings import OwnClaudeSettings

__all__ = ["OwnClaudeSettings", "notices"]


def notices(settings: OwnClaudeSettings, root: Path) -> list[str]:
    """What to tell the user before a run. Raises UsageError for whatever would stop it."""
    if settings.load is not None:
        return []
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    found = [name for name in ("CLAUDE.md", "skills", "agents", "commands") if (folder / name).exists()]
    if not found:
        return []
    return [
        f'Not loaded: your {", ".join(found)}. Set load = "all" under [claude] in {locations.user_file()}.'
    ]
