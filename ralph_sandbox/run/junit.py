"""Reads JUnit XML. The agent's code wrote it, so entities are refused and all that is kept is bounded."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from ralph_sandbox.core.suite import FAILED, Status, Suite
from ralph_sandbox.core.text import one_line

MAX_TESTS = 200_000
MAX_DEPTH = 100
MAX_MESSAGES = 1000
NAME_WIDTH = 300

_NODE_CLASS = "test"  # Node's runner gives every test this class, and nests a suite for each `describe`
_JEST_LOAD_FAILURE = "Test suite failed to run"
_SCRIPT = re.compile(r".*\.[cm]?[jt]sx?")
_NOT_RUN = ("notrun", "skipped", "disabled")


class _UnreadableError(Exception):
    """Its text says what is wrong with the report."""


def read_reports(reports: Iterable[tuple[str, bytes]]) -> Suite:
    """The tests in all the reports, each given with its path. One that cannot be read is the `problem`."""
    statuses: dict[str, Status] = {}
    messages: dict[str, str] = {}
    seen: Counter[str] = Counter()
    problem = ""
    for path, data in reports:
        try:
            for name, status, message in _cases(data):
                if status in FAILED and statuses.get(name) in FAILED:
                    continue  # pytest lists a failed test again if its teardown fails too
                seen[name] += 1
                key = name if seen[name] == 1 else f"{name} #{seen[name]}"
                statuses[key] = status
                if message and len(messages) < MAX_MESSAGES:
                    messages[key] = message
                if len(statuses) > MAX_TESTS:
                    return Suite(problem=f"the reports hold more than {MAX_TESTS:,} tests")
        except _UnreadableError as error:
            problem = problem or f"{one_line(path)} {error}"
    return Suite(statuses, messages, problem)


def _cases(data: bytes) -> Iterator[tuple[str, Status, str]]:
    above: list[Element] = []
    try:
        for event, element in iterparse(io.BytesIO(data), ("start", "end"), forbid_dtd=True):
            if event == "start":
                if not above and element.tag not in ("testsuites", "testsuite"):
                    raise _UnreadableError("is not a JUnit report")
                if len(above) == MAX_DEPTH:
                    raise _UnreadableError("is nested too deeply")
                above.append(element)
                continue
            above.pop()
            if element.tag == "testcase":
                yield _case(element, above)
            elif element.tag in ("failure", "error") and above[-1].tag != "testcase":
                yield _name(above[-1].get("name", "")), "crashed", _message(element)
            if above and (above[-1].tag != "testcase" or element.tag not in ("failure", "error", "skipped")):
                above[-1].remove(element)  # it has been read, and the tree need not grow
    except DefusedXmlException:
        raise _UnreadableError("declares a document type or entities, which are not read") from None
    except (ParseError, LookupError, ValueError) as error:  # the last two are for an unknown encoding
        raise _UnreadableError(f"is not well-formed XML ({one_line(str(error), 100)})") from None


def _case(case: Element, above: list[Element]) -> tuple[str, Status, str]:
    group, name = case.get("classname", ""), case.get("name", "")
    if group == _NODE_CLASS:
        parts = [*filter(None, (each.get("name") for each in above if each.tag == "testsuite")), name]
    else:
        parts = [name] if group in ("", name) else [group, name]
    full = _name("::".join(parts))
    failure = next((child for child in case if child.tag in ("failure", "error")), None)
    # A test that is marked as to do, or expected to fail, counts as skipped. But jest-junit reports a
    # `test.todo` as passed, so that goes unnoticed.
    skipped = case.find("skipped")
    if failure is None or (skipped is not None and skipped.get("type") == "todo"):
        return full, "skipped" if skipped is not None or case.get("status") in _NOT_RUN else "passed", ""
    if group == _JEST_LOAD_FAILURE or (group == _NODE_CLASS and parts == [name] and _SCRIPT.fullmatch(name)):
        return full, "crashed", _message(failure)
    is_file = failure.get("message") == "collection failure" or (group == name and _SCRIPT.fullmatch(name))
    return full, "unloaded" if is_file else "failed", _message(failure)


def _name(text: str) -> str:
    """A long name is cut, and ends in its hash, so that two which begin alike stay apart."""
    name = one_line(text[: 10 * NAME_WIDTH], NAME_WIDTH)
    return f"{name} {hashlib.sha256(text.encode()).hexdigest()[:8]}" if len(text) > NAME_WIDTH else name


def _message(failure: Element) -> str:
    text = failure.get("message") or failure.text or ""
    return one_line(text.strip().partition("\n")[0][:1000], 150)
