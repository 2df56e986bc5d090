"""Each detector on one file's text, with no repository."""

import hashlib

import pytest

from ralph_sandbox.findings.dependencies import new_dependencies
from ralph_sandbox.findings.files import ChangedFile
from ralph_sandbox.findings.launchers import launcher
from ralph_sandbox.findings.suites import weakened_tests
from ralph_sandbox.workspace.repo import ABSENT_MODE, TreeChange


def file(path, old, new):
    """None is a side that does not exist."""
    modes = [ABSENT_MODE if text is None else "100644" for text in (old, new)]
    ids = [hashlib.sha1(repr(text).encode()).hexdigest() for text in (old, new)]
    return ChangedFile(TreeChange(path, *modes, *ids), old or "", new or "", read=True)


HOST = ".claude/settings.json .mcp.json .envrc .vscode/tasks.json .husky/pre-commit web/.npmrc ralph.toml"
CI = ".github/workflows/ci.yml .gitlab-ci.yml .circleci/config.yml Jenkinsfile"


@pytest.mark.parametrize("spell", [str, str.upper, str.title])
def test_launchers_are_flagged_whatever_their_case(spell):
    for kind, paths in (("host", HOST), ("ci", CI)):
        for path in paths.split():
            assert launcher(file(spell(path), None, "")).kind == kind, path


@pytest.mark.parametrize("path", [".hus\u212ay/x", ".v\u017fcode/x", ".en\u200cvrc", ".envrc. ", "a\\.envrc"])
def test_a_name_that_another_file_system_would_match_is_flagged(path):
    assert launcher(file(path, None, "")).kind == "host"


@pytest.mark.parametrize("path", ["src/claude.py", "docs/envrc.md", ".github/CODEOWNERS", "my.vscode.txt"])
def test_a_similar_name_is_not_flagged(path):
    assert launcher(file(path, None, "")) is None


def test_a_new_build_backend_is_flagged():
    hook = '[build-system]\nbuild-backend = "mine"\nbackend-path = ["."]\n'
    assert launcher(file("pyproject.toml", "", hook)).kind == "host"


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("package.json", '{"dependencies":{"a":"1"}}', '{"devDependencies":{"a":"2","b":"^3"}}', ["b ^3"]),
        ("package.json", '{"dependencies":{"a":"1"}}', '{"dependencies":{"a":"npm:z@1"}}', ["a npm:z@1"]),
        ("package.json", "{", '{"dependencies":{"a":"1"}}', ["a 1"]),
        ("package.json", "{}", '{"dependencies":["a"],"scripts":7}', []),
        ("package.json", "{}", "[" * 100_000, ["package.json"]),
        ("package.json", "{}", '{"dependencies":{"a":' + "[" * 200 + "]" * 200 + "}}", ["package.json"]),
        ("Cargo.toml", "", "[dependencies]\n" + "a." * 5000 + "a = 1", ["Cargo.toml"]),
        ("requirements-dev.txt", "Foo_Bar==1\n", "foo-bar==2\r\n# no\nb[x]>=1 # why\n", ["b >=1"]),
        ("requirements/a.in", "", "--index-url https://x.test\n", ["--index-url https://x.test"]),
        ("pyproject.toml", "", '[project]\ndependencies=["a"]\n[dependency-groups]\nd=["b",{}]', ["a", "b"]),
        ("pyproject.toml", "", '[tool.poetry.group.dev.dependencies]\na = "^1"', ["a ^1"]),
        ("Cargo.toml", "", "[target.x.dependencies]\na = {git = 'https://x.test/a'}", ["a https://x.test/a"]),
        ("go.mod", "", "module x.test/m\nrequire (\n\tx.test/a v1.2.0\n)", ["x.test/a v1.2.0"]),
        ("Gemfile", "gem 'a'\n", "gem 'a'\n  gem \"b\"\n", ["b"]),
        ("pom.xml", "", "<artifactId>a</artifactId>\n<version>1</version>", ["a 1"]),
        ("build.gradle.kts", "", 'implementation("org.x:a:1.0")', ["org.x:a 1.0"]),
        ("App.csproj", "", '<PackageReference Include="A" Version="1" />', ["A 1"]),
        ("yarn.lock", 'resolved "https://a.test/x"', 'resolved "https://a.test/y"', []),
        ("yarn.lock", 'resolved "https://a.test/x"', 'resolved "https://b.test/x"', ["yarn.lock"]),
    ],
    ids=lambda value: str(value)[:20],
)  # fmt: skip
def test_new_dependencies_and_new_sources_are_flagged_but_not_upgrades(path, old, new, expected):
    assert [finding.subject for finding in new_dependencies(file(path, old, new))] == expected


@pytest.mark.parametrize(
    ("path", "old", "new", "detail"),
    [
        ("test_a.py", "def test_a():\ndef test_b():", "def test_a():", "1 test removed or renamed: test_b"),
        ("test_a.py", "def test_a(): ...", None, "deleted, with 1 test: test_a"),
        ("tests/run.sh", "check", None, "deleted"),
        ("test_a.py", "def test_a(): ...", "@pytest.mark.skip\ndef test_a(): ...", "adds pytest.mark.skip"),
        ("a.test.ts", "it('adds', f)", "it.only('adds', f)", "adds it.only"),
        ("a.spec.js", "it('adds', f)", "xit('adds', f)", "adds xit"),
        ("a.test.js", "it('adds', f)", "// it('adds', f)", "1 test removed or renamed: adds"),
        ("test_a.py", "def test_a(): ...", "# def test_a(): ...", "1 test removed or renamed: test_a"),
        ("a_test.go", "func TestA() {}", "func TestA() { t.Skip() }", "adds t.Skip"),
        ("src/lib.rs", "#[test]\nfn a() {}", "#[test]\n#[ignore]\nfn a() {}", "adds #[ignore"),
        ("src/CartTest.java", "@Test\nvoid adds() {}", "", "1 test removed or renamed: adds"),
    ],
)  # fmt: skip
def test_a_deleted_or_skipped_test_is_flagged(path, old, new, detail):
    assert [finding.detail for finding in weakened_tests([file(path, old, new)])] == [detail]


def test_moved_tests_and_other_deleted_files_are_not_flagged():
    text = "@pytest.mark.skip\ndef test_a(): ...\n"
    changes = [
        file("test_a.py", text, None),
        file("tests/test_a.py", None, text),
        file("latest.py", "x", None),
    ]
    assert list(weakened_tests(changes)) == []
