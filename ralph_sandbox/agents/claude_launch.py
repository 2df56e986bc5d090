"""Runs in the sandbox, in the project's folder: sets up Claude Code's home, then executes Claude Code.

The CLI has one switch for all of a project's settings, skills and instructions. It stays off, because those
settings can redirect the model or turn permission prompts back on. This script installs the harmless parts as
the user's own instead.

The arguments are the options as JSON, then the CLI's command. It needs only Python 3.10's standard library.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

# By their full paths, because PATH begins with folders that a set-up or an agent can write. A helper that
# the CLI looks up by itself, such as git, is still the project's if it has one.
CLAUDE = "/usr/local/bin/claude"
GIT = "/usr/bin/git"
MAX_FILE_BYTES = 4 << 20  # the CLI reads no larger instructions


def main() -> None:
    options, command = json.loads(sys.argv[1]), sys.argv[2:]
    own = Path(os.environ["HOME"], ".claude")
    (own / "rules").mkdir(parents=True, exist_ok=True)
    levels = [Path(level) for level in options["levels"]]  # from the repo's root down to the project's folder
    if options["session"]:
        Path(options["session"]).mkdir(parents=True, exist_ok=True)
        (own / "projects").symlink_to(options["session"])
    for name in (read(own / "executables") or "").split("\0")[:-1]:
        (own / name).chmod(0o755)
    link_extensions(own, levels)
    if levels:
        add_instructions(own / "rules", levels)
    if options["repo_hooks"]:
        (own / "settings.json").write_text(json.dumps({"hooks": repo_hooks(levels)}))
    servers = repo_servers(levels) if options["repo_mcp"] else {}
    if servers := servers | table(own / "mcp.json", "mcpServers"):
        (own / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
        command.append(f"--mcp-config={own / 'mcp.json'}")
    sys.stdout.flush()
    os.environ.pop("CLAUDE_CONFIG_DIR", None)  # it could make the repo's settings pass for the user's
    os.execv(CLAUDE, command)


def read(path: Path) -> str | None:
    """The file's text, or None if it is unreadable, too large or no regular file."""
    try:
        if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES:
            return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        pass
    return None


def is_folder(path: Path) -> bool:
    return os.access(f"{path}/", os.R_OK | os.X_OK)


def link_extensions(own: Path, levels: list[Path]) -> None:
    """Links in the repo's extensions. As in the CLI, the user's skills win, but the repo's subagents."""
    for level in reversed(levels):
        for kind in ("skills", "commands"):
            link(level / ".claude" / kind, own / kind, depth=1 if kind == "skills" else 8)
    if is_folder(own / "agents"):
        (own / "agents").rename(own / "own-agents")
    for folder in (*(level / ".claude/agents" for level in reversed(levels)), own / "own-agents"):
        link(folder, own / "agents", depth=8)


def link(folder: Path, target: Path, depth: int) -> None:
    """Links what `folder` holds into `target`, down to `depth` folders. What is there already stays."""
    if not is_folder(folder):
        return
    if not os.path.lexists(target):
        target.symlink_to(folder)  # whole, so that the CLI also sees what the agent adds
        return
    if target.is_symlink():
        earlier = target.readlink()
        target.unlink()
        target.mkdir()
        link(earlier, target, depth)
    for entry in sorted(folder.iterdir()):
        there = target / entry.name
        if not os.path.lexists(there):
            there.symlink_to(entry)
        elif depth > 1 and is_folder(entry) and is_folder(there):
            link(entry, there, depth - 1)
        elif not entry.name.startswith("."):
            print(f"Not loaded, since another has the same name: {entry}")


def add_instructions(rules: Path, levels: list[Path]) -> None:
    """Adds what `--add-dir` does not load: AGENTS.md, rules for some paths, and subfolders' instructions."""
    rules = rules / "ralph-repo"
    rules.mkdir(exist_ok=True)
    for number, level in enumerate(levels):
        # The CLI skips AGENTS.md beside a CLAUDE.md, but Ralph prompts have the agent leave lessons there.
        text = read(level / "AGENTS.md")
        if text and text not in (read(level / "CLAUDE.md"), read(level / ".claude/CLAUDE.md")):
            (rules / f"agents-{number}.md").symlink_to(level / "AGENTS.md")
    if is_folder(levels[-1] / ".claude/rules"):
        (rules / "rules").symlink_to(levels[-1] / ".claude/rules")
    texts = [*(text for level in levels[:-1] for text in outer_rules(level)), *subfolder_rules()]
    for number, text in enumerate(texts):
        (rules / f"rule-{number}.md").write_text(text, errors="replace")


def outer_rules(level: Path) -> list[str]:
    """The path rules of a folder above the project's. They always load, since the CLI cannot match them."""
    texts = []
    for folder, _, names in sorted(os.walk(level / ".claude/rules")):
        for path in (Path(folder, name) for name in sorted(names) if name.endswith(".md")):
            parts = re.match(r"---\s*\n(.*?\n)---\s*?\n(.*)", read(path) or "", re.DOTALL)
            if parts and re.search(r"^paths\s*:", parts[1], re.MULTILINE):
                texts.append(
                    f"From {path}. It applies only to these paths in {level}:\n{parts[1]}\n{parts[2]}"
                )
    return texts


def subfolder_rules() -> list[str]:
    """Instructions for one folder become a rule that loads when the agent reads a file there."""
    listing = [GIT, "-c", "core.fsmonitor=false", "ls-files", "-z", "--", "*/CLAUDE.md", "*/AGENTS.md"]
    listed = subprocess.run(listing, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout
    texts = []
    for path in map(Path, dict.fromkeys(os.fsdecode(listed).split("\0")[:-1])):
        text = read(path)
        if not text or path.parent == Path(".claude"):
            continue
        if path.name == "AGENTS.md" and text == read(path.with_name("CLAUDE.md")):
            continue
        folder = path.parent.parent if path.parent.name == ".claude" else path.parent
        pattern = re.sub(r"[{},]", "?", re.sub(r"[][*?!#\\]", r"\\\g<0>", str(folder)))
        paths = json.dumps([f"{pattern}/**"], ensure_ascii=False)
        # Copied in: an import would load at the start, whatever the paths say. So the file's own relative
        # @ imports are not followed.
        texts.append(f"---\npaths: {paths}\n---\nFrom {path}:\n\n{text}")
    return texts


def table(path: Path, key: str) -> dict[str, Any]:
    """The object under `key` in a JSON file. A broken file is only reported, so the agent can mend it."""
    if not os.path.lexists(path):
        return {}
    try:
        found: dict[str, Any] = {**json.loads(read(path) or "").get(key, {})}
    except (ValueError, TypeError, AttributeError, RecursionError):
        print(f"{path} is not valid, so its {key} are off.")
        return {}
    return found


def repo_servers(levels: list[Path]) -> dict[str, Any]:
    """The MCP servers of every level. All start in the project's folder, wherever they are declared."""
    return {name: own for level in levels for name, own in table(level / ".mcp.json", "mcpServers").items()}


def repo_hooks(levels: list[Path]) -> dict[str, list[Any]]:
    hooks: dict[str, list[Any]] = {}
    for level in levels:
        path = level / ".claude/settings.json"
        for event, groups in table(path, "hooks").items():
            try:
                for hook in (hook for group in groups for hook in group["hooks"]):
                    if level != levels[-1] and hook["type"] == "command":
                        run_in(level, hook)
                hooks.setdefault(event, []).extend(groups)
            except (TypeError, KeyError, AttributeError):
                print(f"The {event} hooks in {path} are not valid, so they are off.")
    return hooks


def run_in(level: Path, hook: dict[str, Any]) -> None:
    """Makes a hook from a folder above the project's run there, as its author expects."""
    command = hook["command"]
    if "args" in hook:
        command = shlex.join(
            word.replace("${CLAUDE_PROJECT_DIR}", str(level)) for word in (command, *hook.pop("args"))
        )
    hook["command"] = f'cd {shlex.quote(str(level))} && export CLAUDE_PROJECT_DIR="$PWD" || exit\n{command}'


if __name__ == "__main__":
    main()
