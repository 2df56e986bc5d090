"""What `init` makes of small projects of each kind."""

import json

import pytest

from ralph_sandbox.starter.detect import detect_settings
from ralph_sandbox.starter.folder import Folder
from tests.support.repos import make_repo, write_files

CI = ".github/workflows/ci.yml"
TESTS = {"tests/test_a.py": ""}
PACKAGE = '[build-system]\n[project]\nname = "a"\n'
EXTRAS = PACKAGE + '[project.optional-dependencies]\ntest = ["pytest"]\ncli = []\ndocs = []\n'


def package(scripts=None, **fields):
    return json.dumps({"scripts": {"test": "jest"} if scripts is None else scripts, **fields})


def workflow(*commands, **job):
    return json.dumps(
        {
            "jobs": {
                "a": {"steps": [one if isinstance(one, dict) else {"run": one} for one in commands], **job}
            }
        }
    )


@pytest.fixture
def look(tmp_path, monkeypatch):
    """test_init_reports.py has the flags for test reports, which would lengthen every command here."""
    monkeypatch.setattr("ralph_sandbox.starter.python.PYTEST_FLAGS", ())
    monkeypatch.setattr("ralph_sandbox.starter.node.node_report", lambda *_: None)

    def look(files, folder="", default_image=True):
        write_files(tmp_path, files)
        return detect_settings(Folder(tmp_path, tmp_path / folder), default_image)

    return look


@pytest.mark.parametrize(
    ("fields", "files", "setup"),
    [
        ({}, {}, "npm install"),
        ({}, {"npm-shrinkwrap.json": ""}, "npm ci"),
        ({"packageManager": "npm@10.9.0"}, {}, "npm install -g npm@10.9.0 && npm install"),
        ({"packageManager": "pnpm@9.1.0; curl a.test"}, {}, "npm install -g pnpm@9.1.0 && pnpm install"),
        (
            {"devEngines": {"packageManager": {"name": "pnpm", "version": "^11"}}},
            {},
            "npm install -g pnpm@11 && pnpm install",
        ),
        ({}, {"pnpm-lock.yaml": "", "package-lock.json": ""}, "npm install -g pnpm@10 && pnpm install"),
        ({}, {"pnpm-lock.yaml": "lockfileVersion: '6.0'"}, "npm install -g pnpm@8 && pnpm install"),
        ({"engines": {"pnpm": "9.x"}}, {"pnpm-lock.yaml": ""}, "npm install -g pnpm@9 && pnpm install"),
        (
            {},
            {"pnpm-lock.yaml": "", "mise.toml": 'tools.pnpm = "9.5"'},
            "npm install -g pnpm@9.5 && pnpm install",
        ),
        ({}, {"yarn.lock": "# yarn lockfile v1"}, "npm install -g yarn@1 && yarn install"),
        ({"volta": {"yarn": "1.22.19"}}, {"yarn.lock": ""}, "npm install -g yarn@1.22.19 && yarn install"),
        (
            {},
            {"yarn.lock": "__metadata:\n  version: 6"},
            "npm install -g @yarnpkg/cli-dist@3 && yarn install",
        ),
        (
            {"packageManager": "yarn@4.5.0"},
            {},
            "npm install -g @yarnpkg/cli-dist@4.5.0 && yarn install --no-immutable",
        ),
        (
            {"packageManager": "yarn@4.10.0"},
            {"yarn.lock": "", ".yarnrc.yml": "yarnPath: a.cjs"},
            "npm install -g @yarnpkg/cli-dist@4 && yarn install",
        ),
        ({}, {"bun.lock": ""}, "npm install -g bun && bun install"),
        ({"packageManager": "bun@1.2.0"}, {"yarn.lock": ""}, "npm install -g bun@1.2.0 && bun install"),
    ],
)
def test_a_node_project_gets_its_own_package_manager(look, fields, files, setup):
    assert look({"package.json": package(**fields), **files}).setup == setup


@pytest.mark.parametrize(
    ("scripts", "ci", "checks"),
    [
        (
            {"test": "jest", "lint": "eslint", "type-check": "tsc", "build": "tsc"},
            [],
            "type-check, lint, test",
        ),
        ({"test": 'echo "Error: no test specified" && exit 1', "build": "tsc"}, [], "build"),
        ({"test": "jest", "pretest": "npm run lint", "lint": "eslint"}, [], "test"),
        ({"test": "run-s test:*", "test:types": "tsc"}, [], "test"),
        ({"test": "jest", "build": "tsc"}, ["npm run build && npm test"], "build, test"),
        ({"test": "jest", "build": "tsc"}, ["npm test", "npm run build"], "test"),
        (
            {"test": "jest", "build": "tsc", "test:e2e": "a"},
            ["npm test", "npm run build", "npm run test:e2e"],
            "test",
        ),
        ({"test": "jest", "types": "tsc --noEmit"}, [], "types, test"),
        ({"test:lib": "jest"}, ["npm run test:lib"], "test:lib"),
        (
            {"test": "npm run test:unit && npm run e2e", "test:unit": "jest", "e2e": "playwright test"},
            [],
            "test:unit",
        ),
        ({"test": "jest --watchAll --verbose"}, [], "test -- --watchAll=false"),
    ],
)
def test_the_checks_are_the_scripts_that_can_run_each_once(look, scripts, ci, checks):
    found = look({"package.json": package(scripts), CI: workflow(*ci)})
    assert found.verify == [f"npm run {check}" for check in checks.split(", ")]


@pytest.mark.parametrize(
    ("files", "setup", "check"),
    [
        ({"pyproject.toml": EXTRAS}, "pip install -e '.[test]' pytest", "python3 -m pytest"),
        (
            {
                "pyproject.toml": EXTRAS,
                CI: workflow("pip install '.[cli,gone]'", "pytest tests -m 'not slow'"),
            },
            "pip install -e '.[test,cli]' pytest",
            "python3 -m pytest tests -m 'not slow'",
        ),
        (
            {
                "setup.py": "",
                "tox.ini": "[testenv]\ndeps =\n  mock>=4\n  old: six\n  -r{toxinidir}/ci.txt",
                "ci.txt": "",
            },
            "pip install -r ci.txt && pip install -e . 'mock>=4' pytest",
            "python3 -m pytest",
        ),
        (
            {
                "pyproject.toml": PACKAGE
                + '[tool.hatch.envs.test]\ndependencies = ["mock"]\n[dependency-groups]\ntests = []'
            },
            "pip install -e . --group tests mock pytest",
            "python3 -m pytest",
        ),
        (
            {"manage.py": "", **{f"requirements/{name}.txt": "" for name in ("base", "local", "production")}},
            "pip install -r requirements/base.txt && pip install -r requirements/local.txt",
            "python3 manage.py test",
        ),
        (
            {"requirements.txt": "", "pytest.ini": "[pytest]\nmarkers =\n  slow\n  network: goes online"},
            "pip install -r requirements.txt && pip install pytest",
            "python3 -m pytest -m 'not network'",
        ),
        (
            {"pyproject.toml": '[project]\nname = "a"'},
            "pip install uv && uv sync",
            "uv run --with pytest python3 -m pytest",
        ),
        (
            {"pyproject.toml": EXTRAS, "uv.lock": ""},
            "pip install uv && uv sync --all-extras",
            "uv run python3 -m pytest",
        ),
        (
            {
                "pyproject.toml": EXTRAS + '[tool.uv]\nconflicts = [[]]\nrequired-version = ">=0.9"',
                "uv.lock": "",
            },
            "pip install 'uv>=0.9' && uv sync --extra test",
            "uv run python3 -m pytest",
        ),
        (
            {
                "pyproject.toml": "[tool.poetry.group.test.dependencies]\npytest = '*'",
                "poetry.lock": 'lock-version = "2.0"',
            },
            "pip install 'poetry<2' && poetry install --with test",
            "poetry run python3 -m pytest",
        ),
        (
            {"pyproject.toml": EXTRAS, "pdm.lock": ""},
            "pip install pdm && pdm install -G:all",
            "pdm run python3 -m pytest",
        ),
        ({"Pipfile": ""}, "pip install pipenv && pipenv install --dev", "pipenv run python3 -m unittest"),
    ],
)
def test_a_python_project_gets_what_its_tests_need(look, files, setup, check):
    found = look({**files, **TESTS})
    assert (found.setup, found.verify, found.policies) == (setup, [check], ["pip"])


def test_pytest_is_pointed_at_a_lone_tests_file_and_is_no_check_without_tests(look):
    assert look({"requirements.txt": ""}).verify == []
    assert look({"tests.py": ""}).verify == ["python3 -m pytest tests.py"]


def test_benchmarks_are_not_run_as_tests(look):
    assert look({"setup.py": "", "bench/test_a.py": ""}).verify == ["python3 -m pytest --ignore=bench"]


def setup_node(version):
    return {"uses": "actions/setup-node@v4", "with": {"node-version": version}}


@pytest.mark.parametrize(
    ("files", "tools"),
    [
        ({"package.json": package()}, {}),
        ({"package.json": package(), "package-lock.json": ""}, {"node": "24"}),
        ({"package.json": package(), ".nvmrc": "20"}, {}),
        ({"package.json": package(), ".nvmrc": "20.5"}, {"node": "20.5|20"}),
        ({"package.json": package(engines={"node": "^20.20"})}, {"node": "20"}),
        (
            {
                "package.json": package(),
                CI: workflow(
                    setup_node("${{ matrix.v }}"), "npm test", strategy={"matrix": {"v": ["18.x", "22"]}}
                ),
            },
            {"node": "22"},
        ),
        (
            {"package.json": package(packageManager="pnpm@11.0.0"), CI: workflow(setup_node("20"))},
            {"node": "24"},
        ),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.9"'}, {}),
        ({"pyproject.toml": PACKAGE + 'requires-python = ">=3.14"'}, {"python": "3.14"}),
        (
            {"pyproject.toml": PACKAGE + 'classifiers = ["Programming Language :: Python :: 3.11"]'},
            {"python": "3.11"},
        ),
        ({"requirements.txt": "", "Dockerfile": "FROM python:3.10-slim"}, {"python": "3.10"}),
        (
            {"requirements.txt": "", ".gitlab-ci.yml": "image: python:3.9\na:\n  script: [pytest]"},
            {"python": "3.9"},
        ),
        ({"go.mod": "go 1.22", "Cargo.toml": ""}, {"go": ">=1.22", "rust": "latest"}),
    ],
)
def test_the_image_gains_a_toolchain_unless_it_has_one_that_fits(look, files, tools):
    assert look(files).tools == tools


def test_another_base_image_is_not_assumed_to_have_our_versions(look):
    assert look({"package.json": "", ".nvmrc": "20"}, default_image=False).tools == {"node": "20"}


def test_what_ci_prepares_is_prepared_but_only_inside_the_project(look):
    steps = [
        "mkdir data /srv/a; mkdir -m 700 keys",
        "mkdir data",
        "cp -r .env.ci .env",
        {"run": "mkdir b", "if": "x"},
        "npm test",
        "mkdir c",
    ]
    found = look({"package.json": package(), ".env.ci": "", CI: workflow(*steps)})
    assert found.setup == "npm install && mkdir -p data && { test -e .env || cp -r .env.ci .env; }"


def test_tests_about_proxies_run_without_the_sandboxs(look):
    found = look({"package.json": package(), "test/a.js": "process.env.https_proxy = ''"})
    assert found.verify[0].startswith("env -u HTTP_PROXY -u HTTPS_PROXY ")
    assert found.notes[0].startswith("test/a.js tests the proxy variables")


def test_dependencies_that_need_more_than_the_registry(look):
    found = look(
        {
            "package.json": package(dependencies={"a": "someone/a#v1"}),
            "package-lock.json": '"node_modules/cypress": {',
            "requirements.txt": "psycopg2==2.9\nmysqlclient-stubs",
            **TESTS,
        }
    )
    assert found.env == {"CYPRESS_INSTALL_BINARY": "0"}
    assert (found.policies, found.apt) == (["npm", "github", "pip"], ["libpq-dev"])


def test_projects_in_subfolders_are_joined_and_the_rest_are_named(look, tmp_path):
    make_repo(tmp_path, {".gitignore": "dist"}, commit=False)
    names = ("web", "examples/a", "a b", "dist", "own", "web/node_modules")
    found = look(
        {
            **{f"{name}/package.json": package() for name in names},
            "web/.nvmrc": "22",
            "own/ralph.toml": "",
            "services/api/go.mod": "",
            "broken/package.json": "{",
        }
    )
    assert found.setup == "(cd web && npm install) && (cd services/api && go mod download)"
    assert found.verify[0] == "(cd web && npm run test)"
    assert found.tools == {"node": "22", "go": "latest"}
    assert "broken/package.json cannot be read" in found.notes[0]
    assert found.notes[1].startswith("The projects in a b, own, examples/a are left out.")


WORKSPACE = {
    "package.json": package({"build": "turbo build"}, packageManager="pnpm@10.1.0"),
    "pnpm-workspace.yaml": "packages: ['./packages/*', '!packages/old']",
    ".nvmrc": "22",
    "packages/a/package.json": package(dependencies={"b": "workspace:*"}),
    "packages/b/package.json": package({"build": "tsc"}, name="b"),
    "packages/old/package.json": package(),
}


def test_a_workspace_is_installed_once_and_all_its_members_are_tested(look):
    found = look(WORKSPACE)
    assert found.setup == "npm install -g pnpm@10.1.0 && pnpm install"
    assert found.verify == ["pnpm run build", "pnpm --recursive run test"]
    assert found.notes[0].startswith("The projects in packages/old are left out.")


def test_a_member_is_installed_from_the_top_and_tested_alone(look):
    found = look(WORKSPACE, "packages/a")
    assert found.setup == (
        "npm install -g pnpm@10.1.0 && (cd ../.. && pnpm install)"
        " && pnpm --filter '{.}^...' --if-present run build"
    )
    assert (found.verify, found.tools) == (["pnpm run test"], {"node": "22"})


@pytest.mark.parametrize(
    ("files", "note"),
    [
        (
            {"compose.yaml": "services: {db: {image: 'postgres:16'}, app: {build: ., image: a}}"},
            "compose.yaml starts postgres:16. ",
        ),
        ({"docker/docker-compose.yml": "services: ["}, "docker/docker-compose.yml cannot be read"),
        ({CI: workflow("npm test", services={"a": {"image": "redis"}})}, "CI starts redis."),
        ({CI: workflow("sudo apt-get install -y gettext", "npm test")}, "CI installs gettext."),
        ({"api/mix.exs": ""}, "api/mix.exs needs Elixir"),
        ({"Gemfile": ""}, "Found no checks for Ruby"),
        ({".nvmrc": "22", ".node-version": "18"}, ".node-version asks for node 18, but"),
        ({"package.json": package({"test": "karma start"})}, "need a browser or Docker"),
    ],
)
def test_what_is_seen_and_not_covered_is_named(look, files, note):
    (told,) = look({"package.json": package(), **files}).notes
    assert note in told
