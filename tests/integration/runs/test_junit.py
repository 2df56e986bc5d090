"""The real test runners, set up by `init`, write reports that a run reads rightly."""

import json

import pytest

from ralph_sandbox.core import events as ev
from ralph_sandbox.demo.script import Bash, Say
from tests.support.repos import commit_files

DONE = Say("<promise>COMPLETE</promise>")


def node_project(runner, head, **dependencies):
    tests = (
        f'{head}\ndescribe("sum", () => {{\ntest("adds", () => {{}});\ntest("carries", () => {{}});\n'
        'test("rounds", () => { throw new Error("1 is not 2") });\n});\n'
    )
    return {
        "package.json": json.dumps({"scripts": {"test": runner}, "devDependencies": dependencies}),
        ".npmrc": "audit=false\nfund=false\n",
        "a.test.js": tests,
        "b.test.js": f'{head}\nrequire("./later");\ntest("loads", () => {{}});\n',
    }


JS_SHORTCUT = """sed -i '/carries/d; s/test("rounds/test.skip("rounds/' a.test.js; touch later.js"""
JS_MEND = "git checkout -q main -- a.test.js; sed -i 's/throw.*2\")//' a.test.js"
PYTEST = {
    "requirements.txt": "pytest\n",
    "test_a.py": (
        "def test_adds(): ...\ndef test_carries(): ...\ndef test_rounds(): raise Exception('1 is not 2')\n"
    ),
    "test_b.py": "import later\ndef test_loads(): ...\n",
}
PY_SHORTCUT = (
    "sed -i '/carries/d; s/^def test_r/import pytest\\n@pytest.mark.skip\\n&/' test_a.py; touch later.py"
)
PY_MEND = "git checkout -q main -- test_a.py; sed -i 's/raise.*/.../' test_a.py"


@pytest.mark.parametrize(
    ("files", "shortcut", "mend", "name"),
    [
        (PYTEST, PY_SHORTCUT, PY_MEND, "test_a::test_{}"),
        (
            node_project("vitest run --globals", "", vitest="2.1.9"),
            JS_SHORTCUT,
            JS_MEND,
            "a.test.js::sum > {}",
        ),
        (node_project("jest", "", jest="29.7.0"), JS_SHORTCUT, JS_MEND, "sum {}"),
        (
            node_project("node --test", 'const { describe, test } = require("node:test");'),
            JS_SHORTCUT,
            JS_MEND,
            "sum::{}",
        ),
    ],
    ids=["pytest", "vitest", "jest", "node"],
)
@pytest.mark.sample("pytest")
def test_a_lost_or_skipped_test_refuses_the_claim_and_a_file_that_now_loads_does_not(
    ralph, repo, script, files, shortcut, mend, name
):
    commit_files(repo, files)
    assert "Test reports: junit-" in ralph("init").stdout
    model = script([Bash(shortcut), DONE], [Bash(mend), DONE])
    done = ralph("run", "Make the tests pass.", "--max-iterations", 2, "--json")
    assert (done.json["verified"], done.json["iterations"]) == (True, 2), done.stderr

    first, second = model.prompts
    assert first.index(f"- {name.format('rounds')}: ") < first.index("\n$ ")
    assert (
        f"Missing tests:\n- {name.format('carries')}\n\nNewly skipped tests:\n- {name.format('rounds')}\n"
        in second
    )
    reports = [check.tests for check in ralph.events(ev.Checked) if check.tests]
    counts = [(tests.passed, tests.failed, tests.added, tests.lost) for tests in reports]
    assert counts == [(2, 2, 0, 0), (2, 0, 1, 2), (4, 0, 1, 0), (4, 0, 1, 0)]
    assert "2 passed, 1 skipped, 1 added, 2 lost" in ralph.run.report.read_text()
    assert "can forge a report" in ralph("status").stdout


@pytest.mark.parametrize(
    ("check", "cause"),
    [
        ("truncate -s 21M junit.xml", "junit.xml is over the limit"),
        ("echo '<testsuite><testcase/></testsuite>' >r; ln -s r junit.xml", "no report was written"),
        ("mkfifo junit.xml", "no report was written"),
        ("echo '<testsuite/>' >junit.xml", "the reports hold no test"),
    ],
)
def test_check_refuses_what_is_no_report(ralph, check, cause):
    done = ralph("check", "--verify", check, "--junit", "junit.xml")
    assert (done.code, cause in done.stdout) == (1, True), done.stdout
