"""What a run inherits from the user's Claude Code variables and settings files.

Each setting is used or reported as ignored. A message gives its name and place, never its value.
"""
