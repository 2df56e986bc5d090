"""Runs in the sandbox, in the project's folder: sets up Codex's home, then executes Codex.

Codex finds AGENTS.md, .agents/skills and .codex/skills by itself. This script adds the repo's CLAUDE.md and
.claude/skills. Not loaded: @ imports, instructions off the path from the root to the project's folder, and
the agents, commands and rules in .claude.

The arguments are the options as JSON, then Codex's command. It needs only Python 3.10's standard library.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

# By its full path, because PATH begins with folders that a set-up or an agent can write.
CODEX = "/usr/local/bin/codex"
MAX_INSTRUCTIONS = 1 << 20  # bytes of one file


def main() -> None:
    options, home = json.loads(sys.argv[1]), Path(os.environ["CODEX_HOME"])
    if session := options["session"]:
        Path(session).mkdir(parents=True, exist_ok=True)
        (home / "sessions").symlink_to(session)
    if levels := [Path(level) for level in options["levels"]]:  # from the repo's root down to the project
        (home / "AGENTS.md").write_text("\n\n".join(filter(None, map(claude_instructions, levels))))
        link_claude_skills(home / "skills", levels)
    else:
        # No setting keeps the repo's skills out: a `$name` in the prompt loads one. So start elsewhere.
        empty = home.with_name("empty")
        empty.mkdir()
        os.chdir(empty)
    os.execv(CODEX, sys.argv[2:])


def claude_instructions(folder: Path) -> str:
    """Returns the folder's CLAUDE.md, unless it only repeats its AGENTS.md."""
    text = start_of(folder / "CLAUDE.md")
    if not text or text == start_of(folder / "AGENTS.md"):
        return ""
    return f"From {folder / 'CLAUDE.md'}:\n\n{text}"


def start_of(path: Path) -> str:
    with suppress(OSError):
        if path.is_file():  # reading a FIFO would block
            with path.open("rb") as file:
                return file.read(MAX_INSTRUCTIONS).decode(errors="replace")
    return ""


def link_claude_skills(skills: Path, levels: list[Path]) -> None:
    """Of two skills with one name, the nearer to the project wins. One in .agents/skills always does."""
    skills.mkdir(exist_ok=True)
    taken = {name for level in levels for name in names_in(level / ".agents/skills")}
    for folder in (level / ".claude/skills" for level in reversed(levels)):
        for name in names_in(folder) - taken:
            (skills / name).symlink_to(folder / name)
            taken.add(name)


def names_in(folder: Path) -> set[str]:
    with suppress(OSError):
        return {entry.name for entry in folder.iterdir()}
    return set()


if __name__ == "__main__":
    main()
