"""What a person should look at before merging a run. These are pointers for a review, not a verdict."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from ralph_sandbox.core.browser_hosts import is_background_host
from ralph_sandbox.core.errors import RalphError
from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.history import checks_of
from ralph_sandbox.core.state import State
from ralph_sandbox.core.summary import latest_tests, open_parked
from ralph_sandbox.core.text import split_names
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.changes import iterations_by_path
from ralph_sandbox.findings.check_inputs import CheckInputs, changed_checks, find_check_inputs
from ralph_sandbox.findings.dependencies import new_dependencies
from ralph_sandbox.findings.files import ChangedFile, changed_files
from ralph_sandbox.findings.launchers import changed_scripts, launcher
from ralph_sandbox.findings.leaks import new_secrets, secrets_in_history
from ralph_sandbox.findings.showing import safe_line, safe_path
from ralph_sandbox.findings.suites import is_test, weakened_tests
from ralph_sandbox.findings.uncommitted import uncommitted_files
from ralph_sandbox.workspace.repo import LINK_MODE, Repo

MAX_PER_KIND = 25

_FileVersions = frozenset[tuple[str, str]]  # (path, "mode blob")
# The most serious first.
_HEADINGS = {
    "secret": "Likely secrets",
    "uncommitted": "Your uncommitted files, now on the branch",
    "host": "Will run on your machine",
    "ci": "Will run in CI",
    "replaced_check": "Checks that were replaced",
    "checks": "Changes to what the checks execute",
    "tests": "Deleted or skipped tests",
    "lost_tests": "Lost tests that you allowed",
    "dependency": "New dependencies",
    "symlink": "Symbolic links",
    "hidden_text": "Text that reads differently than it runs",
    "restored": "Changes that were put back",
    "parked": "Parked tasks",
    "stranded": "Work that is not on the branch",
    "denied": "Denied hosts",
    "unread": "Not examined",
}
_REORDERING = re.compile("[\u202d\u202e\u2066-\u2068]")


def heading(kind: str) -> str:
    return _HEADINGS.get(kind, kind.replace("_", " ").capitalize())


def attention(repo: Repo, state: State) -> list[Finding]:
    """A run's findings, most serious first, each sanitised and masked. A missing repo is a finding too."""
    found = [*_from_journal(state), *_replaced_checks(state), *_uncommitted(repo, state)]
    if state.seed and state.commit != state.seed.base:
        commands = (*state.terms.verify, *filter(None, [state.terms.setup]))
        try:
            own = frozenset(state.user_files.items())
            found += _from_changes(repo, state.seed.base, state.commit, commands, state.terms.folder, own)
        except RalphError as error:
            found.append(Finding("unread", "All changes", f"they cannot be read: {error.cause}"))
    groups = grouped(dict.fromkeys(found))
    shown = [finding for kind in _HEADINGS for finding in groups.get(kind, [])[:MAX_PER_KIND]]
    iterations = {}
    with suppress(RalphError):  # the finding that the changes cannot be read says why
        iterations = iterations_by_path(repo, state, {finding.path for finding in shown if finding.path})
    return [finding for kind in _HEADINGS for finding in _capped(groups.get(kind, []), iterations)]


def with_later_kinds(repo: Repo, state: State, stored: Iterable[Finding]) -> list[Finding]:
    """The findings that the first release stored, with the kinds that it did not look for."""
    later = grouped([*_replaced_checks(state), *_uncommitted(repo, state)])
    groups = {kind: list(_capped(group, {})) for kind, group in later.items()} | grouped(stored)
    return [finding for kind in _HEADINGS | groups for finding in groups.get(kind, [])]


def grouped(findings: Iterable[Finding]) -> dict[str, list[Finding]]:
    groups: dict[str, list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.kind, []).append(finding)
    return groups


def _capped(group: list[Finding], iterations: Mapping[str, tuple[int, ...]]) -> Iterator[Finding]:
    for finding in group[:MAX_PER_KIND]:
        texts = safe_line(finding.subject), safe_line(finding.detail, 300), safe_path(finding.path)
        yield Finding(finding.kind, *texts, iterations.get(finding.path, ()))
    if len(group) > MAX_PER_KIND:
        yield Finding(group[0].kind, f"and {len(group) - MAX_PER_KIND:,} more")


def _from_journal(state: State) -> Iterator[Finding]:
    restored: dict[str, list[int]] = {}
    for iteration in (each for each in state.iterations if not each.undone):
        for path in iteration.restored:
            restored.setdefault(path, []).append(iteration.number)
        for repair in iteration.repairs:
            yield Finding("restored", state.terms.tasks_path or "The task list", repair)
    for path, numbers in restored.items():
        when = f"iteration {numbers[0]}" + (f" and {len(numbers) - 1} more" if numbers[1:] else "")
        barred = "out of scope or protected" if state.terms.scope else "protected"
        why = barred if state.terms.mode == "build" else f"not for `{state.terms.mode}` to change"
        yield Finding("restored", path, f"{why}; the agent changed it in {when}")
    if (tests := latest_tests(state)) and tests.allowed:
        named, more = split_names(tests.allowed)
        yield from (Finding("lost_tests", name, "missing or newly skipped") for name in named)
        if more:
            yield Finding("lost_tests", f"and {more:,} more")
    for title, reason in open_parked(state).items():
        yield Finding("parked", title, reason)
    if state.stranded:
        yield Finding("stranded", "The workspace's volume", "holds work that no checkpoint could bring back")
    if state.terms.in_place and state.iterations:
        yield Finding("unread", "Ignored files", "with --in-place, the agent could change them unrecorded")
    for host in (each for each in state.denied if not is_background_host(each.host)):
        times = "once" if host.denied == 1 else f"{host.denied:,} times"
        yield Finding("denied", f"{host.host}:{host.port}", f"refused {times}. {host.fix or host.verdict}")


def _replaced_checks(state: State) -> Iterator[Finding]:
    now = "; ".join(checks_of(state.terms)) or "none"
    for command, period in state.history.replaced_checks.items():
        when = (
            f"before iteration {period.first_iteration}" if period.first_iteration else "with no further work"
        )
        yield Finding("replaced_check", command, f"dropped on resuming, {when}; the checks now: {now}")


def _uncommitted(repo: Repo, state: State) -> Iterator[Finding]:
    with suppress(RalphError):  # without the commits, there is nothing to publish
        for path in uncommitted_files(repo, state):
            yield Finding("uncommitted", path, "a push would publish it, and a merge commit it")


@lru_cache(maxsize=1)  # live views call this repeatedly, and a commit never changes
def _from_changes(
    repo: Repo, base: str, commit: str, commands: tuple[str, ...], folder: str, own: _FileVersions
) -> tuple[Finding, ...]:
    """The findings in a range of commits. `own` are the user's own edits, from a refresh, and are skipped."""
    files = changed_files(repo, base, commit, first=lambda f: is_test(f) or bool(manifests.reader(f)))
    inputs = find_check_inputs(repo, commit, commands, folder)
    by_agent = (file for file in files if (file.path, f"{file.entry.mode} {file.entry.id}") not in own)
    each = (replace(finding, path=file.path) for file in by_agent for finding in _from_file(file, inputs))
    tests = (replace(finding, path=finding.subject) for finding in weakened_tests(files))
    return (*each, *tests, *secrets_in_history(repo, base, commit, files))


def _from_file(file: ChangedFile, inputs: CheckInputs) -> Iterator[Finding]:
    yield from changed_checks(file, inputs)
    if found := launcher(file):
        yield found
    yield from changed_scripts(file, inputs)
    if file.entry.mode == LINK_MODE:
        yield _link(file)
    if file.read:
        yield from new_secrets(file)
        yield from new_dependencies(file)
        if "\0" not in file.new and len(_REORDERING.findall(file.new)) > len(_REORDERING.findall(file.old)):
            yield Finding("hidden_text", file.path, "adds characters that change the direction of text")
    elif not file.deleted:
        yield Finding("unread", file.path, "too large to search, or one of too many")


def _link(file: ChangedFile) -> Finding:
    target = posixpath.normpath(posixpath.join(posixpath.dirname(file.path), file.new))
    outside = target.startswith("/") or target.split("/")[0].casefold() in ("..", ".git")
    return Finding("symlink", file.path, f"points {'out of the working tree, ' * outside}to {file.new}")
