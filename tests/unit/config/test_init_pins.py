import json

import pytest

from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.pins import read_pins
from ralph_sandbox.starter.tools import choose
from tests.support.repos import write_files


def chosen(root, folder=""):
    pins = read_pins(Folder(root, root / folder))
    return {pin.tool: choose(pin.tool, pins.found) for pin in pins.found}, pins.problems


def engines(text):
    return json.dumps({"engines": {"node": text}})


@pytest.mark.parametrize(
    ("name", "text", "tool", "value"),
    [
        (".nvmrc", "22\n", "node", "22"),
        (".nvmrc", "# ours\r\nv22.14.0 # since March\r\n", "node", "22.14.0|22"),
        (".nvmrc", "lts/Iron", "node", "20"),
        (".nvmrc", "lts/*", "node", "24"),
        (".node-version", "\ufeff22.x", "node", "22"),
        ("package.json", engines(">= 12.20"), "node", "24"),
        ("package.json", engines("^18.18 || ^20.9"), "node", "20"),
        ("package.json", engines(">=25"), "node", "26"),
        ("package.json", engines("23.x"), "node", "23"),
        ("package.json", engines(">=30"), "node", "30"),
        ("package.json", engines("22.14.0"), "node", "22.14.0|22"),
        ("package.json", '{"volta": {"node": "18.20.4"}, "engines": {"node": ">=16"}}', "node", "18.20.4|18"),
        ("package.json", '{"devEngines": {"runtime": [{"name": "node", "version": "^22"}]}}', "node", "22"),
        (".python-version", "3.12.4\n3.11\n", "python", "3.12.4|3.12"),
        (".python-version", "cpython@3.10", "python", "3.10"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.14"', "python", "3.14"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.9, <3.12"', "python", "3.11"),
        ("pyproject.toml", '[project]\nrequires-python = "~=3.10.2"', "python", "3.10"),
        ("pyproject.toml", '[project]\nrequires-python = "==3.11.4"', "python", "3.11.4|3.11"),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "^3.8"', "python", "3.13"),
        ("pyproject.toml", '[tool.poetry.dependencies]\npython = "~3.10 || ~3.9"', "python", "3.10"),
        ("setup.cfg", "[options]\npython_requires = >=3.6,<3.11", "python", "3.10"),
        ("setup.py", 'setup(python_requires=">=2.7, !=3.0.*, <3.13")', "python", "3.12"),
        ("Pipfile", '[requires]\npython_version = "3.11"', "python", "3.11"),
        ("runtime.txt", "python-3.11.9", "python", "3.11.9|3.11"),
        ("go.mod", "module a\n\ngo 1.22 // ours\n\ntoolchain go1.23.4\n", "go", ">=1.23.4"),
        ("rust-toolchain", "1.80.1", "rust", "1.80.1|1.80"),
        ("rust-toolchain.toml", '[toolchain]\nchannel = "stable"', "rust", "latest"),
        ("Cargo.toml", '[workspace.package]\nrust-version = "1.74"', "rust", ">=1.74"),
        (".tool-versions", "pnpm 9.1.0\nnodejs 20.11.1 18.0.0\nruby system", "node", "20.11.1|20"),
        ("mise.toml", '[tools]\npython = ["3.12", "3.11"]', "python", "3.12"),
        (".config/mise.toml", '[tools]\ngo = { version = "latest" }', "go", "latest"),
        (".ruby-version", "ruby-3.3.5-p100", "ruby", "3.3.5|3.3"),
        ("Gemfile", 'ruby "~> 3.3.0"', "ruby", "3.3"),
        ("Gemfile", "ruby '>= 3.1', '< 3.3'", "ruby", "3.2|3.1"),
        (".java-version", "1.8", "java", "8"),
        (".tool-versions", "java temurin-17.0.9+9", "java", "17"),
        (".sdkmanrc", "java=21.0.2-tem\nmaven=3.9.6", "java", "21"),
        ("pom.xml", "<maven.compiler.source>1.8</maven.compiler.source>", "java", "17"),
        ("pom.xml", "<java.version>21</java.version>", "java", "21"),
        ("build.gradle.kts", "languageVersion = JavaLanguageVersion.of(11)", "java", "11"),
        ("composer.json", '{"require": {"php": "~8.3"}}', "php", "8.4|8.5|8.3"),
        ("composer.json", '{"require": {"php": "^7.4|~8.1.0"}}', "php", "8.1|7.4"),
    ],
)
def test_a_pin_becomes_a_version_to_install(tmp_path, name, text, tool, value):
    write_files(tmp_path, {name: text})
    assert chosen(tmp_path) == ({tool: value}, ())


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        (".nvmrc", "22; touch x", '.nvmrc asks for node "22; touch x", which is not a version'),
        (".python-version", "my-virtualenv", 'python "my-virtualenv"'),
        ("rust-toolchain.toml", '[toolchain]\nchannel = "nightly"', 'rust "nightly"'),
        ("package.json", engines("newest"), 'node "newest"'),
        ("mise.toml", "[tools", "mise.toml cannot be read"),
        (".tool-versions", "elixir 1.16", "elixir, which `[image] tools` does not offer"),
        (".nvmrc/file", "", ".nvmrc is not a regular file"),
    ],
)
def test_a_pin_that_cannot_be_used_is_named(tmp_path, name, text, problem):
    write_files(tmp_path, {name: text})
    tools, (told,) = chosen(tmp_path)
    assert not tools
    assert problem in told


def test_a_subfolder_takes_the_nearest_pin_of_each_tool_that_it_uses(tmp_path):
    files = {".tool-versions": "nodejs 18\npython 3.11\nruby 3.3", "a/.nvmrc": "22", "a/package.json": "{}"}
    write_files(tmp_path, {**files, "a/requirements.txt": ""})
    assert chosen(tmp_path, "a") == ({"node": "22", "python": "3.11"}, ())
