"""The loop, and what it runs: agent turns, checks and checkpoints."""
