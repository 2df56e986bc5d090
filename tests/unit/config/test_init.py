import json

import pytest

from ralph_sandbox.tasks.assignment import load_assignment
from tests.support.repos import make_repo, write_files

TESTED = json.dumps({"scripts": {"test": "jest", "lint": "eslint .", "build": "tsc"}})
UNTESTED = json.dumps({"scripts": {"test": 'echo "Error: no test specified" && exit 1', "build": "tsc"}})
PNPM = json.dumps({"packageManager": "pnpm@9.1.0; curl a.test", "scripts": {"test": "vitest"}})
YARN = json.dumps({"packageManager": "yarn@4.5.0"})
BUN = json.dumps({"packageManager": "bun@1.2.0", "scripts": {"test": "bun test"}})
PACKAGE = '[project]\nname = "a"\n[project.optional-dependencies]\ndev = ["pytest"]\ndocs = []'
PYTEST = ("python3 -m pytest",)


@pytest.mark.parametrize(
    ("files", "setup", "verify", "policy"),
    [
        (
            {"package.json": TESTED, "package-lock.json": ""},
            "npm ci",
            ("npm run lint", "npm run test"),
            "npm",
        ),
        ({"package.json": UNTESTED}, "npm install", ("npm run build",), "npm"),
        ({"package.json": PNPM}, "npm install -g pnpm@9.1.0 && pnpm install", ("pnpm run test",), "npm"),
        ({"package.json": "", "yarn.lock": ""}, "npm install -g yarn && yarn install", (), "npm"),
        (
            {"package.json": YARN, "yarn.lock": ""},
            "npm install -g @yarnpkg/cli-dist@4.5.0 && yarn install",
            (),
            "npm",
        ),
        (
            {"package.json": YARN},
            "npm install -g @yarnpkg/cli-dist@4.5.0 && yarn install --no-immutable",
            (),
            "npm",
        ),
        ({"package.json": "", "bun.lock": ""}, "npm install -g bun && bun install", (), "npm"),
        (
            {"package.json": BUN, "yarn.lock": ""},
            "npm install -g bun@1.2.0 && bun install",
            ("bun run test",),
            "npm",
        ),
        ({"package.json": "", "pnpm-lock.yaml": ""}, "npm install -g pnpm@10 && pnpm install", (), "npm"),
        ({"pyproject.toml": PACKAGE}, "pip install -e '.[dev]' pytest", PYTEST, "pip"),
        ({"requirements.txt": "flask"}, "pip install -r requirements.txt pytest", PYTEST, "pip"),
        (
            {"pyproject.toml": PACKAGE, "uv.lock": ""},
            "pip install uv && uv sync --all-extras",
            ("uv run --with pytest pytest",),
            "pip",
        ),
        ({"go.mod": "module a"}, "go mod download", ("go vet ./...", "go test ./..."), "go"),
        ({"Cargo.toml": ""}, "cargo fetch", ("cargo test",), "cargo"),
        ({"Gemfile": "", ".rspec": ""}, "bundle install", ("bundle exec rspec",), "rubygems"),
        ({"pom.xml": ""}, None, ("mvn -B test",), "maven"),
        ({"gradlew": ""}, None, ("./gradlew --no-daemon test",), "maven github"),
        ({"Makefile": "all:\ncheck: all\n"}, None, ("make check",), "strict"),
        ({}, None, (), "strict"),
    ],
)
def test_what_init_writes_fits_the_project_and_runs_with_no_question(world, files, setup, verify, policy):
    write_files(world.root, files)
    assert world.cli("init").exit_code == 0
    found = world.load().settings
    assert (found.setup, found.verify, found.policy) == (setup, verify, tuple(policy.split()))
    assignment = load_assignment(world.root, world.root)
    assert (assignment.promise, assignment.warnings) == ("COMPLETE", ())
    assert assignment.title == "Finish the open tasks and make the checks pass"


@pytest.mark.parametrize(
    ("files", "base_image", "expected"),
    [
        (["go.mod"], "", ("golang:1", ())),
        (["go.mod"], "bootstrap", (None, ("golang-go",))),
        (["go.mod", "Cargo.toml"], "", (None, ("golang-go", "cargo", "build-essential"))),
    ],
)
def test_a_toolchain_comes_as_an_image_or_else_as_packages(world, monkeypatch, files, base_image, expected):
    monkeypatch.setenv("RALPH_BASE_IMAGE", base_image)
    write_files(world.root, dict.fromkeys(files, ""))
    world.cli("init")
    image = world.load().settings.image
    assert (image.base, image.apt) == expected


def test_init_overwrites_nothing_and_trusts_nothing_that_it_did_not_write(world):
    world.repo('allow = ["a.test"]')
    (world.root / "PROMPT.md").symlink_to(world.home / "elsewhere")
    assert "Kept your ralph.toml.\nKept your PROMPT.md." in world.cli("init").stdout
    assert (world.root / "ralph.toml").read_text() == 'allow = ["a.test"]'
    assert not (world.home / "elsewhere").exists()
    assert "a.test" in world.refusal()


def test_init_does_not_trust_the_repos_claude_settings(world):
    world.repo('{"permissions": {"allow": ["WebFetch(domain:a.test)"]}}', ".claude/settings.json")
    world.cli("init")
    assert "a.test" in world.refusal()


def test_init_adds_no_prompt_beside_another_tools_files_and_writes_at_the_top(world):
    make_repo(world.root, {"RALPH_TASK.md": "- [ ] One", "src/a": ""}, commit=False)
    top, world.root = world.root, world.root / "src"
    world.cli("init")
    assert sorted(path.name for path in top.glob("[!.]*")) == ["RALPH_TASK.md", "ralph.toml", "src"]


def test_a_broken_manifest_is_named_and_nothing_is_written(world):
    world.repo('{\n"scripts": }', "package.json")
    assert "package.json cannot be read: Expecting value: line 2" in str(world.cli("init").exception)
    assert not (world.root / "ralph.toml").exists()
