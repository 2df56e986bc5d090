import json

import pytest

from ralph_sandbox.tasks.load import load_task
from tests.support.repos import ENV, make_repo, write_files

TESTED = json.dumps({"scripts": {"test": "ava", "lint": "eslint .", "build": "tsc"}})
PYTEST = "python3 -m pytest --junitxml=junit-pytest.xml --continue-on-collection-errors"
COMPOSER = json.dumps({"require": {"php": "^8.2"}, "scripts": {"test": "phpunit"}})


@pytest.mark.parametrize(
    ("files", "setup", "verify", "policy"),
    [
        (
            {"package.json": TESTED, "package-lock.json": ""},
            "npm ci",
            ("npm run lint", "npm run test"),
            "npm",
        ),
        ({"setup.py": "", "test_a.py": ""}, "pip install -e . pytest", (PYTEST,), "pip"),
        (
            {"composer.json": COMPOSER, "package.json": '{"scripts": {"lint": "eslint ."}}'},
            "npm install && composer install --no-interaction",
            ("npm run lint", "composer run-script --timeout=0 test"),
            "npm composer",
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
    task, warnings = load_task(world.root, world.root)
    assert (task.promise, warnings) == ("COMPLETE", ())
    assert task.title == "Finish the open tasks and make the checks pass"


def test_the_image_and_variables_are_written_and_trusted(world):
    files = {"package.json": '{"dependencies": {"cypress": "1"}}', "requirements.txt": "psycopg2"}
    write_files(world.root, {**files, ".nvmrc": "22.1"})
    assert "Next: `ralph-sandbox check` tries" in world.cli("init").stdout
    found = world.load().settings
    assert (found.image.tools, found.image.apt) == ({"node": "22.1|22"}, ("libpq-dev",))
    assert found.env == {"CYPRESS_INSTALL_BINARY": "0"}


def test_old_pinned_requirements_get_the_python_of_their_time(world, monkeypatch):
    monkeypatch.setitem(ENV, "GIT_COMMITTER_DATE", "2023-11-20T12:00:00")
    make_repo(world.root, {"requirements.txt": "greenlet==3.0.1"})
    world.cli("init")
    assert world.load().settings.image.tools == {"python": "3.11"}


def test_the_database_that_ci_starts_becomes_a_service(world):
    database = {"image": "postgres:16", "ports": ["5433:5432"], "env": {"POSTGRES_USER": "shop"}}
    env = {"DATABASE_URL": "postgres://shop@localhost:5433", "DB_KEY": "${{ secrets.A }}", "COLOR": "1"}
    job = {"services": {"a": database, "b": {"image": "mongo"}}, "steps": [{"run": "npm test", "env": env}]}
    workflow = json.dumps({"jobs": {"test": job}})
    write_files(world.root, {"package.json": TESTED, ".github/workflows/a.yml": workflow})
    assert "CI starts mongo. " in world.cli("init").stdout
    found = world.load().settings
    service = found.services["postgres"]
    assert (found.image.apt, service.ready) == (("postgresql",), "pg_isready -h localhost -p 5433")
    assert 'CREATE DATABASE "shop"' in service.command
    assert service.env == {"PGHOST": "localhost", "DATABASE_URL": env["DATABASE_URL"]}


def test_in_a_subfolder_with_a_manifest_init_writes_that_folders_files(world):
    make_repo(world.root, {"ralph.toml": "", "api/go.mod": "", "api/cmd/main.go": ""}, commit=False)
    api = world.root / "api"
    world.root = api / "cmd"
    assert f"check -C {api}/cmd`" in world.cli("init").stdout
    world.root = api
    assert world.load().settings.setup == "go mod download"
    assert (api / "PROMPT.md").exists()


def test_beside_kept_settings_init_names_the_versions_that_they_lack(world):
    write_files(world.root, {"ralph.toml": "", ".nvmrc": "22"})
    assert 'set `tools = { node = "22" }` under [image]' in world.cli("init").stdout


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
