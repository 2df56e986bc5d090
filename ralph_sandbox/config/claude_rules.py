"""Turns the permission rules in a repository's Claude Code settings into policy entries."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from ralph_sandbox.config import locations
from ralph_sandbox.config.document import read_text
from ralph_sandbox.config.policy import Key, PolicyEntry
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line
from ralph_sandbox.gateway.egress.rules import Rule
from ralph_sandbox.sandbox.job import WORKSPACE
from ralph_sandbox.workspace.rules import MANIFESTS, glob_from

FILES = (".claude/settings.json", ".claude/settings.local.json")

_FETCH = re.compile(r"WebFetch\(\s*domain:\s*(.*?)\s*\)")
_PATH_RULE = re.compile(r"(Read|Edit)\(\s*(.+?)\s*\)")


@dataclass
class ClaudeRules:
    entries: list[PolicyEntry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, key: Key, value: str, where: str) -> None:
        self.entries.append(PolicyEntry(key, value, where))

    def hide(self, globs: list[tuple[str, str]]) -> None:
        """Adds one file's Read denials as hidden paths. Each glob comes with its file and line."""
        entries = [PolicyEntry(Key.HIDDEN, glob, where, imported=True) for glob, where in globs]
        if any(glob.startswith("!") for glob, _ in globs):
            # An exception reaches neither into a denied folder nor into another file's rules.
            folders = (e for e in entries if not e.value.startswith("!"))
            self.entries[:0] = [*entries, *(replace(e, value=_inside(e.value)) for e in folders)]
        else:
            self.entries += entries
        for glob, where in globs:
            # A manifest stays in the workspace, where only Claude Code's own rule can keep it unread.
            if not glob.startswith("!") and any(
                fnmatch(name, glob.rstrip("/").rpartition("/")[2]) for name in MANIFESTS
            ):
                self.add(Key.CLAUDE_DENY, _in_workspace("Read", glob), where)

    def add_host(self, key: Key, domain: str, where: str) -> bool:
        # In Claude Code's rules, `*.` stands for subdomains of any depth.
        try:
            self.add(key, str(Rule.parse(re.sub(r"^\*\.", "**.", domain), denial=key is Key.DENY)), where)
        except ValueError as error:
            self.warnings.append(f"{where}: this did not become a network rule: {one_line(str(error))}.")
            return False
        return True


def read_claude_rules(folder: Path) -> ClaudeRules:
    """Reads the rules of the project's `folder`, and of each folder above it in the repository."""
    found, root = ClaudeRules(), locations.enclosing_root(folder)
    for home in reversed(locations.up_to_root(folder, root)):
        for name in ((home / file).relative_to(root).as_posix() for file in FILES):
            text = read_text(root / name, name)
            if text and text.strip():
                _translate(_File(name, text, _parse(name, text)), home, home == folder.resolve(), found)
    return found


@dataclass(frozen=True)
class _File:
    name: str
    text: str
    values: object

    def strings(self, *path: str) -> Iterator[tuple[str, str]]:
        """Each string of the list at `path`, with its file and line."""
        value: Any = self.values
        start = 0
        for step in path:
            if not isinstance(value, dict):
                break
            if (value := value.get(step)) is None:
                return
            start = max(self.text.find(f'"{step}"', start), start)
        else:
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                line = self._line(start)
                for item in value:
                    # Only nearby: a search to the end for each of many escaped strings would be quadratic.
                    at = max(self.text.find(json.dumps(item, ensure_ascii=False), start, start + 4096), start)
                    line, start = line + self.text.count("\n", start, at), at
                    yield item.strip(), f"{self.name}:{line}"
                return
        raise UsageError(f"{self.name}:{self._line(start)}: {'.'.join(path)} must be a list of strings.")

    def _line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def _parse(name: str, text: str) -> object:
    # Refused, not skipped: the file may hold denials that its owner counts on.
    advice = "Mend it, so that its rules can be applied. JSON has no comments or trailing commas."
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{name}:{error.lineno}: this is not valid JSON ({error.msg}).", advice) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{name} is nested too deeply, or holds a huge number.", advice) from None


def _translate(file: _File, home: Path, is_cwd: bool, found: ClaudeRules) -> None:
    """Adds a file's rules to `found`. `home` holds its .claude folder, and may be the agent's cwd."""
    hidden = []
    for rule, where in file.strings("permissions", "allow"):
        if fetch := _FETCH.fullmatch(rule):
            found.add_host(Key.ALLOW, fetch[1], where)
    for rule, where in file.strings("permissions", "deny"):
        if (fetch := _FETCH.fullmatch(rule)) and found.add_host(Key.DENY, fetch[1], where):
            continue
        tool, pattern = match.groups() if (match := _PATH_RULE.fullmatch(rule)) else ("", "")
        glob = _workspace_glob(pattern, home) if pattern else None
        if glob and tool == "Read":
            hidden.append((glob, where))
        elif glob and not glob.startswith("!") and (pattern.startswith(("/", "~/")) or not is_cwd):
            found.add(Key.CLAUDE_DENY, _in_workspace(tool, glob), where)
            if pattern.startswith(("//**/", "~/**/")):
                found.add(Key.CLAUDE_DENY, rule, where)
        elif rule:
            found.add(Key.CLAUDE_DENY, rule, where)
    found.hide(hidden)
    for key, name in ((Key.ALLOW, "allowedDomains"), (Key.DENY, "deniedDomains")):
        for domain, where in file.strings("sandbox", "network", name):
            found.add_host(key, domain, where)


def _workspace_glob(pattern: str, home: Path) -> str | None:
    """A rule's path as a glob from the repository's root, or None if it lies outside the repository.

    tests/integration/agents/test_claude_denials.py compares this reading with the CLI's own.
    """
    sign, body = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
    if body.startswith(("//**/", "~/**/")):
        return sign + body[2:]
    if body.startswith(("//", "~/")):
        path, root = locations.resolve(home, body.removeprefix("/")), locations.enclosing_root(home)
        return f"{sign}/{path.relative_to(root)}" if root in path.parents else None
    body = body.removeprefix("./")
    if ".." in body.split("/") or not body.strip("/"):
        return None
    # Unlike git, the CLI finds `name/**` at any depth.
    if re.fullmatch(r"[^/]+/\*\*", body) and body != "**/**":
        body = f"**/{body}"
    return glob_from(locations.from_root(home), sign + body)


def _rooted(glob: str) -> str:
    return glob.lstrip("/") if "/" in glob.rstrip("/") else f"**/{glob}"


def _inside(glob: str) -> str:
    """A glob for the contents of the folders that `glob` matches. As in the CLI, `a/**` matches `a`."""
    return f"/{_rooted(glob).removesuffix('/**').rstrip('/')}/**/*"


def _in_workspace(tool: str, glob: str) -> str:
    return f"{tool}(/{WORKSPACE}/{_rooted(glob)})"
