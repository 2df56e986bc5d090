"""Which paths enter the workspace, and which changes may leave it."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from pathspec import GitIgnoreSpec

from ralph_sandbox.core.errors import UsageError

SETTINGS_FILE = "ralph.toml"  # in any folder

# Left out of checkpoints even with no .gitignore. `build`, `target` and `vendor` often hold source.
# A folder with one of these names that the project already commits counts as source too.
DEPENDENCY_FOLDERS = (
    "node_modules", ".pnpm-store", ".next", ".nuxt", ".turbo", ".parcel-cache", ".nyc_output",
    ".venv", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox",
    "*.egg-info", ".gradle", ".terraform",
)  # fmt: skip
# An untracked folder that holds one of these is a virtualenv or a cache, whatever its name.
CACHE_MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")

# The files that say what a project installs.
MANIFESTS = (
    "package.json", "package-lock.json", "npm-shrinkwrap.json", "yarn.lock", ".yarnrc.yml", "pnpm-lock.yaml",
    "pnpm-workspace.yaml", "bun.lock", "bun.lockb", "deno.json", "deno.lock",
    "pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "requirements[-_.]*.txt",
    "*[-_]requirements.txt", "**/requirements/*.txt", "constraints.txt",
    "uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile", "Pipfile.lock",
    "go.mod", "go.sum", "go.work", "go.work.sum", "Cargo.toml", "Cargo.lock",
    "Gemfile", "Gemfile.lock", "*.gemspec", "composer.json", "composer.lock",
    "pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts",
    "gradle.lockfile", "libs.versions.toml", "mix.exs", "mix.lock", "pubspec.yaml", "pubspec.lock",
    "packages.lock.json",
)  # fmt: skip

SECRET_GLOBS = (
    ".env", ".env.*", "*.env", ".envrc", ".dev.vars",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.jks", "*.keystore", "*.kdbx", "*.ppk",
    "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".ssh", ".aws", ".gnupg", ".kube", "kubeconfig",
    ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".htpasswd", "**/.docker/config.json",
    "credentials.json", ".credentials.json", "client_secret*.json", "service[-_]account*.json",
    "secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml", "*.tfstate", "*.tfstate.*", "*.tfvars",
    "!*.example", "!*.sample", "!*.template", "!*.dist",
)  # fmt: skip


class Globs:
    """Globs as in .gitignore, compiled to one regular expression that the keeper can use too."""

    def __init__(self, globs: Iterable[str], any_case: bool = False) -> None:
        self.lines = [_normalised(glob) for glob in globs]
        expression = "(?!)"
        for line in self.lines:
            found, wanted = _translated(line)
            # The last glob that matches decides.
            expression = f"{expression}|(?={found})" if wanted else f"(?!{found})(?:{expression})"
        self.expression = f"(?s{'i' if any_case else ''}:{expression})"
        self._match = re.compile(self.expression).match

    def __contains__(self, path: str) -> bool:
        return self._match(path) is not None


@dataclass(frozen=True)
class PathRules:
    """A run's rules for paths. Unless noted, they are .gitignore globs from the repository's root."""

    hidden: tuple[str, ...] = ()  # the user's files that these match stay out, and are never changed
    include: tuple[str, ...] = ()  # ignored files to bring in, which never come back
    always: tuple[str, ...] = ()  # paths, committed even if ignored or protected: the task list
    protect: tuple[str, ...] = ()  # changes are put back
    only: tuple[str, ...] = ()  # if set, every other change is put back
    in_place: bool = False
    scope: tuple[str, ...] = ()  # like `only`, but ignored files in it stay ignored
    notes: tuple[str, ...] = ()  # progress notes, which may change whatever the scope
    policy_files: tuple[str, ...] = ()  # paths; protected, since a later run or a refresh reads them again
    artifacts: tuple[str, ...] = ()  # copied out of the checks
    reports: tuple[str, ...] = ()  # of tests: ignored, since an agent that runs the checks writes them too
    pass_env: tuple[str, ...] = ()  # variables, whose secret values no commit may hold

    # Restrictions are case-insensitive, because the user's file system may be.
    @cached_property
    def hidden_paths(self) -> Globs:
        return Globs(self.hidden, any_case=True)

    @cached_property
    def protected_paths(self) -> Globs:
        outside = ("*", *(f"!{glob}" for glob in (*self.scope, *self.notes))) if self.scope else ()
        policies = map(literal_glob, self.policy_files)
        return Globs((*outside, *self.protect, SETTINGS_FILE, *policies), any_case=True)

    @cached_property
    def secret_paths(self) -> Globs:
        return Globs(SECRET_GLOBS, any_case=True)

    @cached_property
    def included_paths(self) -> Globs:
        return Globs(self.include)

    @cached_property
    def only_paths(self) -> Globs:
        return Globs(self.only)


def literal_glob(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path).replace("\n", "?")


def glob_from(folder: str, glob: str) -> str:
    """Rewrites a glob that is relative to `folder`, as in a .gitignore there, to start at the root."""
    if not folder:
        return glob
    sign, body = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    anywhere = "/" not in body.rstrip("/") and body not in (".", "./") and not glob.startswith("..")
    path = posixpath.normpath(f"{literal_glob(folder)[1:]}/{'**/' * anywhere}{body.lstrip('/') or '.'}")
    return f"{sign}/{'**' if path == '.' else path}"


def _normalised(glob: str) -> str:
    sign, body = ("!", glob[1:]) if glob.startswith("!") else ("", glob)
    if ".." in body.split("/") or "\n" in body or not body.strip("/ "):
        raise _not_a_glob(glob)
    body = "**" if body in (".", "./") else re.sub(r"^(\./)+", "/", body)
    # `dir/` would miss a link of that name, and to pathspec `dir/*` stops at the first level.
    body = re.sub(r"(?<=.)/\*$", "/**", body.rstrip("/"))
    return sign + re.sub("^#", r"\\#", body)


def _translated(line: str) -> tuple[str, bool]:
    try:
        (pattern,) = GitIgnoreSpec.from_lines([line]).patterns
    except (ValueError, re.error):
        raise _not_a_glob(line) from None
    regex = getattr(pattern, "regex", None)
    if regex is None:
        raise _not_a_glob(line)
    found = re.sub(r"\(\?P<\w+>", "(?:", regex.pattern)
    return (found if found.startswith("^") else f".*?(?:{found})"), bool(pattern.include)


def _not_a_glob(glob: str) -> UsageError:
    return UsageError(
        f"{glob!r} is not a glob of paths inside the repository.",
        "Write it as in .gitignore, such as tests/ or *.lock.",
    )
