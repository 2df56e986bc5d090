"""Tests that a run deleted or switched off: the cheapest way to make a suite pass."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ralph_sandbox.core.events import Finding
from ralph_sandbox.findings.files import ChangedFile

_CODE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|rb|java|kt|scala|cs|php|swift|exs|c|cc|cpp|sh|bats)$")
_TEST_PATH = re.compile(r"(?:^|[/._-])(?:tests?|specs?)[/._-]|(?:[a-z](?:Tests?|Spec))\.\w+$")
_TEST = re.compile(
    r"^[ \t]*(?:async |public )?(?:def|func|function) ([tT]est\w*)"
    r"|#\[(?:\w{1,20}::)?test\][^{;]{0,200}?fn (\w+)"
    r"|(?:@Test|\[Fact|\[Test)\b[^{;]{0,200}?(?:void|fun|Task) (\w+)"
    r"""|^[ \t]*x?(?:it|test)(?:\.\w{1,12})?[ (]\s{0,80}(?:"([^"\n]+)"|'([^'\n]+)'|`([^`\n]+)`)""",
    re.MULTILINE,
)
_SKIP = re.compile(
    r"\b(?:pytest\.(?:mark\.)?(?:skip(?:if)?|xfail|importorskip)|unittest\.(?:skip\w*|expectedFailure)"
    r"|skipTest|SkipTest|markTestSkipped|t\.Skip(?:f|Now)?"
    r"|(?:it|test|describe|suite|context|this|t)\.(?:skip(?:If)?|only|todo|fixme|failing|fails))\b"
    r"|@(?:skip(?:If|Unless)?|expectedFailure|Disabled|Ignore)\b|#\[ignore\b|\bSkip ?= ?\""
    r"""|\b(?:xit|xtest|xdescribe|fit|fdescribe)(?=[ (]["'`])|\bskip: ?true"""
)
_NAMES_SHOWN = 4


def is_test(file: ChangedFile) -> bool:
    return bool(_CODE.search(file.name) and (_TEST_PATH.search(file.folded) or _TEST_PATH.search(file.path)))


def weakened_tests(files: Sequence[ChangedFile]) -> Iterator[Finding]:
    """Find removed tests and added skips. A moved test is not reported, but a renamed one is."""
    suites = [file for file in files if is_test(file) or file.name.endswith(".rs")]
    changes = [(file, _tests(file.old), _tests(file.new)) for file in suites]
    arrived = Counter(name for _, old, new in changes for name in (new - old).elements())
    kept = {file.entry.id for file in suites}
    for file, old, new in changes:
        lost = list((old - new - arrived).elements())
        if lost:
            shown = ", ".join(lost[:_NAMES_SHOWN]) + (", ..." if len(lost) > _NAMES_SHOWN else "")
            count = f"{len(lost)} test{'s' * (len(lost) > 1)}"
            what = f"deleted, with {count}" if file.deleted else f"{count} removed or renamed"
            yield Finding("tests", file.path, f"{what}: {shown}")
        elif file.deleted and not old and is_test(file) and file.entry.old_id not in kept:
            yield Finding("tests", file.path, "deleted")
    moved = {file.entry.old_id for file in suites}
    for file in suites:
        added = Counter(_SKIP.findall(file.new)) - Counter(_SKIP.findall(file.old))
        if added and file.entry.id not in moved:
            markers = ", ".join(f"{marker} ({n}x)" if n > 1 else marker for marker, n in added.items())
            yield Finding("tests", file.path, f"adds {markers}")


def _tests(text: str) -> Counter[str]:
    return Counter("".join(groups) for groups in _TEST.findall(text))
