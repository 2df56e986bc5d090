"""Files that something outside the sandbox runs or obeys, once they are merged."""

import re
from collections.abc import Iterator

from ralph_sandbox.core.events import Finding
from ralph_sandbox.core.nested import table
from ralph_sandbox.findings import manifests
from ralph_sandbox.findings.check_inputs import CheckInputs
from ralph_sandbox.findings.files import ChangedFile, fold_path, glob_pattern

# Kind, who acts on the file, and its names, at any depth. A folder's name also matches a link in its place.
_TABLE = (
    (
        "ci",
        "runs in CI, with its secrets",
        ".github/workflows .github/actions .gitlab-ci.yml .gitlab/ci .circleci .buildkite .ci .travis.yml "
        ".drone.yml .woodpecker* .forgejo .gitea .cirrus.yml .teamcity jenkinsfile* azure-pipelines*.y*ml "
        "bitbucket-pipelines.yml cloudbuild.y*ml buildspec.y*ml appveyor.yml .appveyor.yml action.y*ml",
    ),
    (
        "host",
        "a coding agent obeys it",
        ".claude .mcp.json claude.md claude.local.md agents.md gemini.md .cursor .cursorrules .codex .gemini "
        ".opencode opencode.json* .windsurf .aider.conf.yml .github/copilot-instructions.md "
        "ralph.toml .ralphrc",
    ),
    (
        "host",
        "your editor acts on it",
        ".vscode *.code-workspace .idea .zed .devcontainer .devcontainer.json .dir-locals.el .exrc .nvim.lua",
    ),
    (
        "host",
        "git acts on it",
        ".husky .githooks .git-hooks .pre-commit-config.y*ml lefthook*.y*ml .lefthook* .lintstagedrc* "
        ".gitattributes .gitmodules .gitconfig .lfsconfig",
    ),
    (
        "host",
        "your shell may run it",
        ".envrc mise.toml .mise.toml .mise flake.nix shell.nix .bashrc .bash_profile .zshrc .zshenv .profile",
    ),
    (
        "host",
        "acts when you install or build",
        ".npmrc .yarnrc .yarnrc.yml .yarn/plugins .yarn/releases .pnpmfile.cjs binding.gyp setup.py pip.conf "
        "uv.toml sitecustomize.py usercustomize.py *.pth build.rs .cargo .mvn mvnw gradlew gradle/wrapper "
        "*.gradle *.gradle.kts *.gemspec makefile gnumakefile *.mk justfile .justfile taskfile.y*ml rakefile "
        "cmakelists.txt dockerfile *.dockerfile containerfile docker-compose*.y*ml compose.y*ml vagrantfile",
    ),
)
# Scripts that npm and Composer run automatically.
_INSTALL_SCRIPT = re.compile(r"(?:pre|post)?(?:install|prepare|pack)|prepublish|(?:pre|post)-.*")
_PATTERNS = [(kind, effect, glob_pattern(patterns)) for kind, effect, patterns in _TABLE]


def launcher(file: ChangedFile) -> Finding | None:
    """A finding if CI or a tool on the user's machine acts on this file."""
    for kind, effect, pattern in _PATTERNS:
        if pattern.search(file.folded):
            return Finding(kind, file.path, f"{file.verb}; {effect}")
    if file.name == "pyproject.toml" and _build_code(file.old) != _build_code(file.new):
        return Finding("host", file.path, "its build backend or hooks changed; they run when you install")
    return None


def runs_in_ci(path: str) -> bool:
    return any(kind == "ci" and pattern.search(fold_path(path)) for kind, _, pattern in _PATTERNS)


def changed_scripts(file: ChangedFile, inputs: CheckInputs) -> Iterator[Finding]:
    """A finding for each changed package script, by whether the checks or the user's machine will run it."""
    if file.name not in ("package.json", "composer.json"):
        return
    old, new = manifests.scripts(file.old), manifests.scripts(file.new)
    for name in (name for name in old | new if old.get(name) != new.get(name)):
        change = f'script "{name}" ' + (f"is now: {new[name]}" if name in new else "was removed")
        if checked := inputs.runs_script(name):
            yield Finding("checks", file.path, change)
        if _INSTALL_SCRIPT.fullmatch(name) or not checked:
            yield Finding("host", file.path, change)


def _build_code(text: str) -> list[object]:
    top = manifests.lenient(".toml", text)
    system = table(top, "build-system")
    hooks = table(top, "tool", "hatch", "build", "hooks")
    return [system.get("build-backend"), system.get("backend-path"), hooks]
