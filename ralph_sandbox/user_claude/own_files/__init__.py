"""The `[claude]` setting: what a run copies from the user's own Claude Code folder.

Only Claude Code's sandbox gets the copies, and never a set-up or a check. They are not stored with the run,
so `resume` copies them again. The agent can read them, and could write them into the repo.
"""
