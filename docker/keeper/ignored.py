"""Finds which files git ignores, and whether the rule is the user's or the agent's."""

import os

import git
from git import GIT_DIR
from rules import Rules

USERS_COMMIT = GIT_DIR / "users-commit"  # names the latest commit whose .gitignore files are the user's


def among(paths: list[str]) -> set[str]:
    return {path.removeprefix("./") for path in _check(paths)}


def inside(*paths: str) -> list[str]:
    return git.fields(git.run("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *paths))


def hidden_by_agent(found: list[str], rules: Rules) -> list[str]:
    """The new protected files that are ignored only by a rule that the agent added.

    A folder in `found` is judged by its own path, so protecting `tests/` does not reach into vendor/.
    """
    rows = _check([path for path in found if _is_guarded(path, rules)], "--verbose")
    users = {source: _users_rules(source) for source in set(rows[::4]) if source.endswith(".gitignore")}
    hidden = [
        path.removeprefix("./")
        for source, rule, path in zip(rows[::4], rows[2::4], rows[3::4], strict=True)
        if source in users and rule.strip() not in users[source]
    ]
    paths = [file for path in hidden for file in (inside(path) if path.endswith("/") else [path])]
    rules.mark_caches(paths)
    return [path for path in paths if _is_guarded(path, rules) and not path.endswith("/")]


def _is_guarded(path: str, rules: Rules) -> bool:
    return rules.is_protected(path) and not (rules.is_private(path) or rules.is_dependency(path))


def _users_rules(source: str) -> set[str]:
    text = os.fsdecode(git.attempt("cat-file", "blob", f"{USERS_COMMIT.read_text()}:{source}").stdout)
    return {line.strip() for line in text.removeprefix("\ufeff").split("\n")}


def _check(paths: list[str], *options: str) -> list[str]:
    if not paths:
        return []
    asked = git.joined(f"./{path}" for path in paths)
    command = ("check-ignore", "--no-index", "-z", "--stdin", *options)
    return git.fields(git.attempt(*command, stdin=asked, GIT_LITERAL_PATHSPECS="0").stdout)
