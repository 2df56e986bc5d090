"""The warnings that a run gives as its workspace is made, mostly about files that stay out."""

import os
import posixpath
from collections.abc import Iterator

from ralph_sandbox.core.text import list_paths
from ralph_sandbox.core.units import format_size
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import SETTINGS_FILE, Globs, PathRules
from ralph_sandbox.workspace.snapshot import UNTRACKED_LIMIT, Uncommitted


def start_warnings(
    repo: Repo, rules: PathRules, base: str, found: Uncommitted, included: list[str]
) -> Iterator[str]:
    if secrets := set(found.secrets) - set(included):
        yield f"Kept out, as they look like secrets: {list_paths(secrets)}. To bring one in: --include PATH"
    if large := set(found.large) - set(included):
        size = format_size(UNTRACKED_LIMIT)
        yield f"Kept out, as untracked and over {size}: {list_paths(large)}. To bring one in: --include PATH"
    if specs := _ignored_specs(repo, rules) - set(included):
        yield f"Specs kept out, as git ignores them: {list_paths(specs)}. To bring one in: --include PATH"
    if found.with_secrets:
        yield f"Uncommitted changes that hold a `pass_env` secret stay out: {list_paths(found.with_secrets)}."
    if found.unreadable:
        yield f"Kept out, as you may not read them: {list_paths(found.unreadable)}."
    if repo.is_mid_merge():
        yield "A merge or rebase of yours is unfinished. The run starts from the files as they are now."
    if found.nested and not rules.in_place:
        yield f"Kept out, as they are repositories of their own: {list_paths(found.nested)}."
    if found.edited_submodules:
        yield f"Uncommitted edits inside submodules stay out: {list_paths(found.edited_submodules)}."
    if rules.in_place and repo.root.stat().st_uid == 0:
        yield (
            "The tree belongs to root, so the agent runs as root without capabilities,"
            " and can leave root-owned (even setuid) files in it."
        )
    protect = [glob for glob in rules.protect if Globs([glob]).lines[0].lstrip("/") != SETTINGS_FILE]
    tracked = repo.files(base) if rules.hidden or rules.include or protect or rules.scope else []
    for flag, globs, paths in (
        ("--include", rules.include, included + tracked),
        ("--protect", protect, tracked),
        ("--scope", rules.scope, tracked),
    ):
        for glob in globs:
            wanted = Globs([glob.removeprefix("!")], any_case=flag != "--include")
            if not any(path in wanted for path in paths):
                yield f"{flag} {glob} matches no file in the workspace."
    if rules.hidden:
        held = {path for path in tracked if path in rules.hidden_paths}
        held.update(path for path in _paths_in_history(repo, base) if path in rules.hidden_paths)
        if held:
            yield f"Hidden, but still in git history, where the agent can read them: {list_paths(held)}."


def _ignored_specs(repo: Repo, rules: PathRules) -> set[str]:
    """The specs beside a task list that git ignores. They stay out, although the list itself goes in."""
    if rules.in_place or not rules.always:
        return set()
    folders = [posixpath.join(posixpath.dirname(path), "specs/") for path in rules.always]
    ignored = repo.git.fields("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", *folders)
    return {path for path in ignored if path.endswith(".md") and path not in rules.hidden_paths}


def _paths_in_history(repo: Repo, commit: str) -> set[str]:
    # Listing objects visits each tree once, which is far quicker than comparing every commit with its parent.
    with repo.git.stream("rev-list", "--objects", "--missing=allow-any", commit) as listing:
        names = {line[:-1].partition(b" ")[2] for line in listing}
    return {os.fsdecode(name) for name in names if name}
