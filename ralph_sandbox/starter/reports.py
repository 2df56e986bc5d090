"""Makes the test runners that `init` knows write JUnit XML, beside their usual output."""

import re
from dataclasses import dataclass

PYTEST_REPORT = "junit-pytest.xml"
# Otherwise one file that cannot be imported hides all the tests from the baseline.
PYTEST_FLAGS = (f"--junitxml={PYTEST_REPORT}", "--continue-on-collection-errors")

_NODE_REPORTERS = {"spec": "stdout", "junit": "junit-node.xml"}
_RUNNER = re.compile(r"(?:^|[ /])(vitest|jest(?:\.js)?|node(?= (?:.* )?--test(?: |$)))(?: |$)")


@dataclass(frozen=True)
class NodeReport:
    path: str
    variables: str = ""  # these go before the command
    flags: str = ""  # and these after it
    install: str = ""


def node_report(script: str, has_jest_junit: bool) -> NodeReport | None:
    """How to get a report from a test script that ends in a known runner, and names no reporter."""
    *earlier, last = re.split(r"&&|\|\|?|;", script)
    found = _RUNNER.search(last.strip())
    if not found or "reporter" in last or any(_RUNNER.search(step.strip()) for step in earlier):
        return None
    if found[1] == "vitest":
        flags = "--reporter=default --reporter=junit --outputFile.junit=junit-vitest.xml"
        return NodeReport("junit-vitest.xml", flags=flags)
    if found[1] == "node":  # it takes no flag after a file's name
        options = (
            f"--test-reporter={name} --test-reporter-destination={to}" for name, to in _NODE_REPORTERS.items()
        )
        variables = f'NODE_OPTIONS="$NODE_OPTIONS {" ".join(options)}"'
        return None if "NODE_OPTIONS" in script else NodeReport(_NODE_REPORTERS["junit"], variables)
    reporter = "jest-junit" if has_jest_junit else '"$(npm root -g)/jest-junit"'
    return NodeReport(
        "junit-jest.xml",
        "JEST_JUNIT_OUTPUT_FILE=junit-jest.xml JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true",
        f"--reporters=default --reporters={reporter}",
        "" if has_jest_junit else "npm install -g jest-junit@16",
    )
