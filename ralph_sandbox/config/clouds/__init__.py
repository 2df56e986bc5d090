"""The clouds that serve Claude, chosen and set up by the variables that Claude Code uses for them."""
