"""Finds dependencies that a run added, or whose source it changed."""

import re
from collections.abc import Iterator

from ralph_sandbox.core.events import Finding
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.files import ChangedFile
from ralph_sandbox.workspace.repo import SUBMODULE_MODE

_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml")
# A version bump is not reported, but the same name from another source is.
_ELSEWHERE = re.compile(r"/|^(?:npm|file|link|git|github):")
_DOWNLOAD = re.compile(
    r"""(?:resolved|tarball|url|source|registry|remote)"?[ :=]{1,4}"?[a-z+]{1,20}://(?:[^@/\s]{1,200}@)?([\w.-]+)"""
)


def new_dependencies(file: ChangedFile) -> Iterator[Finding]:
    if file.entry.mode == SUBMODULE_MODE:
        yield Finding("dependency", file.path, f"submodule {file.verb}")
    elif file.name in _LOCK_FILES or file.name.endswith(".lock"):
        yield from _new_hosts(file)
    elif read := manifests.reader(file):
        try:
            now = read(file.new)
        except ValueError:
            yield Finding("dependency", file.path, "cannot be parsed, so its dependencies are unknown")
            return
        try:
            before = read(file.old)
        except ValueError:
            before = {}
        for name, spec in now.items():
            if name not in before:
                yield Finding("dependency", f"{name} {spec}".strip(), f"in {file.path}")
            elif spec != before[name] and _ELSEWHERE.search(spec):
                yield Finding("dependency", f"{name} {spec}", f"from a new source, in {file.path}")


def _new_hosts(file: ChangedFile) -> Iterator[Finding]:
    """Report new download hosts in a lock file, whose diff reviewers rarely read."""
    before = set(_DOWNLOAD.findall(file.old))
    if file.old and (hosts := sorted(set(_DOWNLOAD.findall(file.new)) - before)):
        yield Finding("dependency", file.path, f"now downloads from {', '.join(hosts)}")
