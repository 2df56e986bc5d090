"""The coding agents. Each builds the command for one turn, and parses that command's output."""
