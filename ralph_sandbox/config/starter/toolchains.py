"""Works out how a project installs and checks itself.

What `init` writes is trusted unseen, so no text of the project's is copied into it: only fixed commands, and
version numbers.
"""

import json
import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ralph_sandbox.config.document import read_text
from ralph_sandbox.core.errors import UsageError


@dataclass(frozen=True)
class Toolchain:
    name: str
    setup: str | None = None
    verify: tuple[str, ...] = ()
    policies: tuple[str, ...] = ()
    image: str | None = None  # one that has the toolchain, if ours does not
    apt: tuple[str, ...] = ()  # the same, as packages


_BY_FILE = {
    "go.mod": Toolchain(
        "Go", "go mod download", ("go vet ./...", "go test ./..."), ("go",), "golang:1", ("golang-go",)
    ),
    "Cargo.toml": Toolchain(
        "Rust", "cargo fetch", ("cargo test",), ("cargo",), "rust:1", ("cargo", "build-essential")
    ),
    "pom.xml": Toolchain(
        "Maven", None, ("mvn -B test",), ("maven",), "maven:3", ("maven", "default-jdk-headless")
    ),
    "gradlew": Toolchain(
        "Gradle", None, ("./gradlew --no-daemon test",), ("maven", "github"), None, ("default-jdk-headless",)
    ),
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements_dev.txt", "requirements-test.txt")
_PYTHON_FILES = ("pyproject.toml", "setup.py", "setup.cfg", *_REQUIREMENTS)


def detect(root: Path) -> list[Toolchain]:
    found = [_node(root), _python(root), _ruby(root)]
    found += [toolchain for name, toolchain in _BY_FILE.items() if _has(root, name)]
    toolchains = [toolchain for toolchain in found if toolchain]
    if not any(toolchain.verify for toolchain in toolchains) and (make := _make(root, alone=not toolchains)):
        toolchains.append(make)
    return toolchains


def _node(root: Path) -> Toolchain | None:
    if not _has(root, "package.json"):
        return None
    package = _parsed(root, "package.json", json.loads)
    scripts = _table(package, "scripts")
    pinned = re.match(r"(pnpm|yarn|bun)@([0-9]+\.[0-9]+\.[0-9]+)", str(package.get("packageManager")))
    locked = next((name for lock, name in _NODE_LOCKS.items() if _has(root, lock)), "npm")
    tool = pinned[1] if pinned else locked
    if tool == "pnpm":
        setup = f"npm install -g {pinned[0] if pinned else 'pnpm@10'} && pnpm install"
    elif tool == "yarn":
        # Not through corepack, which ignores the proxy on Node 20.
        modern = pinned and not pinned[2].startswith("1.")
        installer = f"@yarnpkg/cli-dist@{pinned[2]}" if pinned and modern else "yarn"
        # Set-up has CI=1, where a modern Yarn refuses to write even the first lock file.
        flag = " --no-immutable" if modern and not _has(root, "yarn.lock") else ""
        setup = f"npm install -g {installer} && yarn install{flag}"
    elif tool == "bun":
        setup = f"npm install -g {pinned[0] if pinned else 'bun'} && bun install"
    else:
        setup = "npm ci" if _has(root, "package-lock.json") else "npm install"
    # `npm init` writes a test script that only fails.
    usable = [name for name, script in scripts.items() if "no test specified" not in str(script)]
    checks: list[str] = [name for name in ("typecheck", "lint", "test") if name in usable]
    checks = checks or [name for name in ("build",) if name in usable]
    # Without CI, this runner waits for changes for ever.
    prefix = "CI=true " if "react-scripts" in str(scripts.get("test")) else ""
    verify = tuple(f"{prefix * (name == 'test')}{tool} run {name}" for name in checks)
    return Toolchain("Node", setup, verify, ("npm",))


def _python(root: Path) -> Toolchain | None:
    if not _has(root, *_PYTHON_FILES):
        return None
    pyproject = _parsed(root, "pyproject.toml", tomllib.loads)
    if _has(root, "uv.lock"):
        setup, run, tester = (
            "pip install uv && uv sync --all-extras",
            "uv run ",
            "uv run --with pytest pytest",
        )
    elif _has(root, "poetry.lock") or "poetry" in _table(pyproject, "tool"):
        setup, run, tester = "pip install poetry && poetry install", "poetry run ", "poetry run pytest"
    else:
        setup, run, tester = f"pip install {_pip_arguments(root, pyproject)}", "", "python3 -m pytest"
    uses_pytest = any("pytest" in _text(root, name) for name in _PYTHON_FILES)
    if _has(root, "manage.py") and not uses_pytest:
        tester = f"{run}python3 manage.py test"
    elif run == "poetry run " and not uses_pytest:
        tester = f"{run}python3 -m unittest"
    return Toolchain("Python", setup, (tester,), ("pip",))


def _pip_arguments(root: Path, pyproject: dict[str, Any]) -> str:
    arguments = [f"-r {name}" for name in _REQUIREMENTS if _has(root, name)]
    if "project" in pyproject or _has(root, "setup.py"):
        offered = _table(_table(pyproject, "project"), "optional-dependencies")
        extras = ",".join(name for name in ("dev", "test", "tests", "testing") if name in offered)
        arguments.append(f"-e '.[{extras}]'" if extras else "-e .")
    arguments += [
        f"--group {name}" for name in ("dev", "test") if name in _table(pyproject, "dependency-groups")
    ]
    return " ".join([*arguments, "pytest"])


def _ruby(root: Path) -> Toolchain | None:
    if not _has(root, "Gemfile"):
        return None
    check = "bundle exec rspec" if _has(root, ".rspec", "spec") else "bundle exec rake test"
    return Toolchain(
        "Ruby", "bundle install", (check,), ("rubygems",), "ruby:3", ("bundler", "build-essential")
    )


def _make(root: Path, alone: bool) -> Toolchain | None:
    targets = re.findall(r"(?m)^(test|check)\s*:(?!=)", _text(root, "Makefile"))
    if not targets:
        return None
    return Toolchain("Make", verify=(f"make {targets[0]}",), apt=("build-essential",) if alone else ())


def _has(root: Path, *names: str) -> bool:
    return any((root / name).exists() for name in names)


def _text(root: Path, name: str) -> str:
    return read_text(root / name, name) or ""


def _parsed(root: Path, name: str, parse: Callable[[str], object]) -> dict[str, Any]:
    text = _text(root, name)
    try:
        values = parse(text) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} cannot be read: {error}.", "Mend it, and run init again.") from None
    return values if isinstance(values, dict) else {}


def _table(values: dict[str, Any], name: str) -> dict[str, Any]:
    table = values.get(name)
    return table if isinstance(table, dict) else {}
