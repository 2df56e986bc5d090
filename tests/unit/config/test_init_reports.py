"""Which test scripts `init` gets a report from. tests/integration/runs/test_junit.py runs what it writes."""

import json

import pytest

from ralph_sandbox.launch.build_spec import run_spec
from ralph_sandbox.starter.detect import detect_settings
from ralph_sandbox.starter.folder import Folder
from tests.support.repos import make_repo, write_files


def look(folder, files):
    write_files(folder, files)
    return detect_settings(Folder(folder, folder), True)


@pytest.mark.parametrize(
    ("script", "report"),
    [
        ("vitest run --coverage", "junit-vitest.xml"),
        ("tsc && cross-env TZ=UTC jest --ci", "junit-jest.xml"),
        ("node --experimental-vm-modules node_modules/jest/bin/jest.js", "junit-jest.xml"),
        ("c8 node --import tsx --test test/", "junit-node.xml"),
        ("jest && tsd", None),
        ("vitest run a && vitest run b", None),
        ("vitest --reporter=dot", None),
        ("node test.js", None),
        ("mocha", None),
    ],
)
def test_a_script_that_ends_in_a_known_runner_writes_a_report(tmp_path, script, report):
    found = look(tmp_path, {"package.json": json.dumps({"scripts": {"test": script}})})
    assert found.junit == ([report] if report else [])
    assert report in found.verify[-1] if report else found.verify == ["npm run test"]


def test_flags_reach_the_runner_through_each_manager_and_a_subfolder_has_its_own_report(tmp_path):
    web = {"scripts": {"test": "jest --watchAll"}, "devDependencies": {"jest-junit": "16"}}
    app = {"scripts": {"test": "vitest"}, "packageManager": "pnpm@9.1.0"}
    found = look(tmp_path, {"web/package.json": json.dumps(web), "app/package.json": json.dumps(app)})
    assert found.junit == ["app/junit-vitest.xml", "web/junit-jest.xml"]
    assert "pnpm run test --reporter=default" in found.verify[0]
    assert "npm run test -- --watchAll=false --reporters=default --reporters=jest-junit)" in found.verify[1]
    assert "jest-junit" not in found.setup


def test_checks_that_replace_the_file_s_own_do_not_have_to_write_its_report(world, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    make_repo(world.root, {"setup.py": "", "test_a.py": ""})
    world.cli("init")

    def spec(**flags):
        return run_spec(world.root, "Work.", flags)

    assert (
        spec().junit == spec(verify=["pytest -x --junitxml=junit-pytest.xml"]).junit == ("junit-pytest.xml",)
    )
    other = spec(verify=["make test"])
    assert (other.junit, "lost tests are not looked for" in " ".join(other.warnings)) == ((), True)
