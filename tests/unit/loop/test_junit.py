"""Reading JUnit XML, and comparing it with the baseline."""

from dataclasses import replace

import pytest

from ralph_sandbox.core.suite import broken_by_merge, compare, objection
from ralph_sandbox.run import junit
from ralph_sandbox.run.junit import read_reports
from ralph_sandbox.views.check_results import suite_words

BOMB = '<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>'
OUTSIDE = '<!DOCTYPE a [<!ENTITY a SYSTEM "file:///dev/zero">]><testsuite>&a;</testsuite>'


def read(cases):
    return read_reports([("junit.xml", f"<testsuites><testsuite>{cases}</testsuite></testsuites>".encode())])


def cases(*ids):
    """The cases of one parametrised test. A leading dash skips one."""
    return "".join(
        f'<testcase name="t[{id_.lstrip("-")}]">{"<skipped/>" * (id_[0] == "-")}</testcase>' for id_ in ids
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (BOMB, "declares a document type or entities"),
        (OUTSIDE, "declares a document type or entities"),
        ('<testsuite><testcase name="a"/>', "is not well-formed XML"),
        ("", "is not well-formed XML"),
        ('<?xml version="1.0" encoding="nonsense"?><testsuite/>', "is not well-formed XML"),
        ("<coverage/>", "is not a JUnit report"),
        ("<testsuite>" * 100_000, "is nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_report_that_cannot_be_read_is_named_with_the_cause_and_refuses_a_claim(text, problem):
    suite = read_reports([("out/junit.xml", text.encode())])
    assert objection(compare(suite, {}, set(), ())).startswith(f"out/junit.xml {problem}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_report_reads_the_same_however_it_is_saved(encoding):
    text = (
        '<testsuite>\r\n<testcase classname="é" name="日本"><system-out>a</system-out></testcase></testsuite>'
    )
    assert read_reports([("a.xml", text.encode(encoding))]).statuses == {"é::日本": "passed"}


def test_too_many_tests_are_refused(monkeypatch):
    monkeypatch.setattr(junit, "MAX_TESTS", 3)
    assert read('<testcase name="a"/>' * 4).problem == "the reports hold more than 3 tests"


def test_losing_one_of_two_tests_with_one_name_shows_and_a_second_failure_of_one_test_does_not():
    twice, once = read('<testcase name="a"/>' * 2), read('<testcase name="a"/>')
    assert compare(once, twice.statuses, set(), ()).missing == ("a #2",)
    torn_down = read('<testcase name="a"><failure/></testcase><testcase name="a"><error/></testcase>')
    assert objection(compare(once, torn_down.statuses, set(), ())) == ""


def test_long_names_that_begin_alike_stay_apart():
    first, second = (read(f'<testcase name="{"x" * 5000}{end}"/>').statuses for end in "ab")
    assert first.keys() != second.keys()
    assert max(map(len, first)) < 400


def test_an_error_of_a_whole_suite_is_a_failure():
    assert compare(read('<testcase name="a"/><error message="boom"/>'), {}, set(), ()).failed == 1


def test_a_pattern_allows_only_the_tests_that_it_names_and_brackets_are_no_wildcards():
    baseline = dict.fromkeys(("m::a[1]", "m::a1", "m::b", "n::c"), "passed") | {"n::off": "skipped"}
    now = read('<testcase name="m::b"><skipped/></testcase><testcase name="n::off"><skipped/></testcase>')
    result = compare(now, baseline, set(), ("m::a[1]", "n::*"))
    assert (result.missing, result.newly_skipped, result.allowed) == (
        ("m::a1",),
        ("m::b",),
        ("m::a[1]", "n::c"),
    )
    assert result.lost == 4


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        (
            '<testcase classname="test" name="test/a.test.js"><failure/></testcase>',
            '<testcase name="adds"/>',
            0,
        ),
        ('<testcase name="t.a"><skipped/></testcase>', '<testcase classname="t.a.Case" name="b"/>', 0),
        ('<testcase name="t.a"><skipped/></testcase>', '<testcase classname="t.ab" name="b"/>', 1),
        (
            '<testcase name="t.a"><error message="collection failure"/></testcase>',
            '<testcase name="t.b"/>',
            1,
        ),
        (cases("n0-1", "n1-2 kB", "-n2-3"), cases("n0-1", "n1-new", "n2-2 kB", "-n3-3"), 0),
        (cases("n0", "-n1"), cases("n0", "n1", "-n2"), 0),
        (cases("n0", "n1"), cases("n0", "-n1"), 1),
        (cases("n0-1", "n1-2"), cases("n0-1", "n1-5"), 1),
        (cases("1-2", "3-4"), cases("1-2", "3-5"), 1),
    ],
)
def test_a_file_that_now_runs_and_a_counter_that_has_shifted_lose_no_test(before, after, lost):
    assert compare(read(after), read(before).statuses, set(), ()).lost == lost


def test_a_long_list_of_names_keeps_its_count():
    result = compare(read(cases("a")), read(cases(*map(str, range(73)))).statuses, set(), ())
    assert (
        suite_words(replace(result, stored="0001-check"))[1].text
        == "Missing tests: t[0]; t[1]; t[2] and 70 more"
    )


def test_a_merge_must_keep_what_passed_on_either_side_unless_a_side_removed_it():
    base = {"old", "renamed by the lane", "removed on the tip", "test[case1-x]"}
    tip, lane = base - {"removed on the tip"} | {"landed", "waived"}, base - {"renamed by the lane"} | {"new"}
    now = {"old": "passed", "new": "failed", "test[case2-x]": "passed", "always": "failed"}
    assert broken_by_merge(now, base, tip, lane, ["waiv*"]) == ["landed", "new"]
