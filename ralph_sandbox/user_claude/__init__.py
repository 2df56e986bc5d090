"""What a run takes over from the user's own Claude Code: its settings, and copies of its files."""
