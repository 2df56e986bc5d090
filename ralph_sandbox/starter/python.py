"""How a Python project installs and checks itself."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatch
from statistics import median

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.nested import lookup, string, strings, table
from ralph_sandbox.starter.ci import Ci, ShellWords, values_after
from ralph_sandbox.starter.folder import Folder, is_plain_path
from ralph_sandbox.starter.part import Part, distinct
from ralph_sandbox.starter.pins import read_pins
from ralph_sandbox.starter.proxy import without_proxy
from ralph_sandbox.starter.python_needs import TestDependencies, read_test_dependencies
from ralph_sandbox.starter.reports import PYTEST_FLAGS, PYTEST_REPORT
from ralph_sandbox.starter.versions import numbers
from ralph_sandbox.workspace.repo import Repo

# Packages that have no wheel, or load a system library, and the Debian package that has it.
_LIBRARIES = {
    "psycopg2": "libpq-dev",
    "mysqlclient": "default-libmysqlclient-dev",
    "python-ldap": "libldap-dev libsasl2-dev",
    "python-magic": "libmagic1",
    "pycairo": "libcairo2-dev",
    "weasyprint": "libpangoft2-1.0-0",
    "opencv-python": "libgl1 libglib2.0-0",
}
_FROM_GITHUB = re.compile(r'git\+https://github\.com/|\b(?:git|url) = "https://github\.com/[^"]*(?:\.git|#)')
_YEAR = 365.25 * 24 * 3600
_BENCHMARK = re.compile(r"(bench|benchmarks?)/(?:.*/)?test_[^/]*\.py$")
_ONLINE = re.compile(r"(?:(?:requires?|needs?|uses?)_)?(?:network|internet|online)")
_EXCLUSIONS = re.compile(r"not \w+( and not \w+)*", re.ASCII)  # a value of pytest's -m
_TEST_FILE = re.compile(r"(?:^|/)(?:test[^/]*|[^/]*_tests?|conftest)\.py$|(?:^|/)tests?/.*\.py$")


def python(folder: Folder, ci: Ci) -> Part:
    project = folder.toml("pyproject.toml")
    needs = read_test_dependencies(folder, ci)
    manager = _manager(folder)
    part = Part(f"Python ({manager})", "python", policies=["pip"])
    locks = "".join(map(folder.raw_text, ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock")))
    manifests = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", *needs.files)
    declared = "\n".join(map(folder.text, manifests))
    names_pytest = "pytest" in locks + declared + " ".join(needs.packages)
    has_pytest = names_pytest or folder.has("pytest.ini", "conftest.py")
    django = folder.has("manage.py") and not has_pytest

    if manager == "pip":
        part.setup = _pip(folder, needs, pytest=not django)
    else:
        steps = [words for words in ci.words(folder) if words[0] == manager]
        part.setup = [_install_manager(manager, folder), _install_dependencies(manager, folder, needs, steps)]
    run = "" if manager == "pip" else f"{manager} run "
    if django:
        tester = "manage.py test"
    elif manager in ("pip", "uv") or has_pytest:
        run += "--with pytest " * (manager == "uv" and not needs.installs_pytest)
        tester = shlex.join(["-m", "pytest", *_pytest_arguments(folder, ci, part), *PYTEST_FLAGS])
    else:
        tester = "-m unittest"
    if any(map(_TEST_FILE.search, folder.files)) or _pytest_settings(folder):
        part.verify.append(f"{run}{without_proxy(folder, part.notes)}python3 {tester}")
        part.junit = [PYTEST_REPORT] * tester.startswith("-m pytest")

    for package, libraries in _LIBRARIES.items():
        if re.search(rf"(?im)(?:^|[\"' ]){package}(?![\w-])", declared):
            part.apt += libraries.split()
    if _FROM_GITHUB.search(locks + declared):
        part.policies.append("github")
    listed = "\n".join([*strings(project, "project", "classifiers"), declared])
    part.tested = re.findall(r"Programming Language :: Python :: (3\.[0-9]{1,2})\b", listed)
    part.tested = part.tested or _version_from_pin_dates(folder)
    return part


def _version_from_pin_dates(folder: Folder) -> list[str]:
    """The Python that was a year old when most requirements were pinned. Old pins lack newer wheels."""
    if "==" not in folder.text("requirements.txt"):
        return []
    try:
        git = Repo.open(folder.root).git
    except UsageError:
        return []
    path = folder.from_root("requirements.txt")
    blame = git.attempt("blame", "--line-porcelain", "--no-textconv", "HEAD", "--", path)
    times = [int(time) for time in re.findall(rb"(?m)^committer-time ([0-9]{1,11})$", blame.stdout)]
    # Python 3.N came out in October of the year 2011 + N.
    minor = int(1970 + median(times) / _YEAR - 1.75) - 2011 if times else 13
    return [f"3.{max(minor, 9)}"] if minor < 13 else []


def uv_workspace_root(folder: Folder) -> Folder | None:
    for parent in folder.parents:
        workspace = table(parent.toml("pyproject.toml"), "tool", "uv", "workspace")
        inside, outside = (
            any(fnmatch(parent.path_to(folder), glob.removeprefix("./")) for glob in strings(workspace, key))
            for key in ("members", "exclude")
        )
        if inside and not outside:
            return parent
    return None


def _manager(folder: Folder) -> str:
    project = folder.toml("pyproject.toml")
    tools = table(project, "tool")
    if folder.has("uv.lock") or uv_workspace_root(folder):
        return "uv"
    if folder.has("poetry.lock") or "poetry" in tools:
        return "poetry"
    if folder.has("pdm.lock"):
        return "pdm"
    if folder.has("Pipfile"):
        return "pipenv"
    # pip cannot install the dependencies of an application that is not a package.
    application = "project" in project and not _is_package(folder) and not folder.has("requirements.txt")
    return (
        "uv" if application or lookup(tools, "uv", "workspace") or lookup(tools, "uv", "sources") else "pip"
    )


def _is_package(folder: Folder) -> bool:
    project = folder.toml("pyproject.toml")
    if folder.has("setup.py") or "options" in folder.ini("setup.cfg"):
        return True
    builds = "build-system" in project or bool(lookup(project, "tool", "setuptools"))
    return "project" in project and (builds or _has_module(folder, string(project, "project", "name")))


def _has_module(folder: Folder, project_name: str) -> bool:
    module = project_name.lower().replace("-", "_")
    return is_plain_path(module) and folder.has(module, f"{module}.py", f"src/{module}")


def _pip(folder: Folder, needs: TestDependencies, pytest: bool) -> list[str]:
    """The pip commands, one for each file: files may disagree, and one with hashes must stand alone."""
    commands = [f"pip install -r {name}" for name in needs.files]
    rest = []
    if _is_package(folder):
        rest += ["-e", f".[{','.join(needs.extras)}]" if needs.extras else "."]
    rest += [word for group in needs.groups for word in ("--group", group)]
    rest += distinct([*needs.packages, *["pytest"] * pytest])
    return [*commands, f"pip install {shlex.join(rest)}"] if rest else commands


def _install_manager(manager: str, folder: Folder) -> str:
    wanted = manager
    required = string(folder.toml("pyproject.toml"), "tool", "uv", "required-version").replace(" ", "")
    if version := read_pins(folder).managers.get(manager):
        wanted += f"=={version}" + ".*" * (len(numbers(version)) < 3)
    elif manager == "uv" and re.fullmatch(r"[0-9.*<>=!~,]+", required):
        wanted += "==" * required[0].isdigit() + required
    elif manager == "poetry" and folder.has("poetry.lock"):
        # Poetry 2 refuses projects that Poetry 1 only warns about.
        wanted += "<2" * bool(re.search(r'(?m)^lock-version = "(1\.|2\.0)', folder.raw_text("poetry.lock")))
    return f"pip install {shlex.quote(wanted)}"


def _install_dependencies(
    manager: str, folder: Folder, needs: TestDependencies, steps: list[ShellWords]
) -> str:
    """The install command. It takes every extra, unless CI shows which are needed or some conflict."""
    if manager == "pipenv":
        return "pipenv sync --dev" if folder.has("Pipfile.lock") else "pipenv install --dev"
    project = folder.toml("pyproject.toml")
    installs = [words for words in steps if {"sync", "install"} & set(words[1:2])]
    everything = not installs or any({"--all-extras", "-G:all", ":all"} & set(words) for words in installs)
    everything = everything and not lookup(project, "tool", "uv", "conflicts")
    if manager == "pdm":
        return "pdm install" + (" -G:all" if everything else _flags("-G", needs.extras))
    flag = "--extra" if manager == "uv" else "--extras"
    extras = " --all-extras" if everything else _flags(flag, needs.extras)
    extras *= needs.offers_extras
    if manager == "poetry":
        no_root = any("--no-root" in words for words in installs) and not _poetry_can_install_root(folder)
        return f"poetry install{extras}{_flags('--with', needs.groups)}{' --no-root' * no_root}"
    members = " --all-packages" * bool(
        lookup(project, "tool", "uv", "workspace") or uv_workspace_root(folder)
    )
    return f"uv sync{members}{extras}{_flags('--group', needs.groups)}"


def _poetry_can_install_root(folder: Folder) -> bool:
    project = folder.toml("pyproject.toml")
    name = string(project, "tool", "poetry", "name") or string(project, "project", "name")
    return _has_module(folder, name) or bool(lookup(project, "tool", "poetry", "packages"))


def _flags(flag: str, values: Iterable[str]) -> str:
    return "".join(f" {flag} {value}" for value in values)


def _pytest_settings(folder: Folder) -> dict[str, object]:
    own = table(folder.toml("pyproject.toml"), "tool", "pytest")
    return (
        table(folder.toml("pytest.toml"), "pytest")
        or table(folder.ini("pytest.ini"), "pytest")
        or table(own, "ini_options")
        or own
        or table(folder.ini("tox.ini"), "pytest")
        or table(folder.ini("setup.cfg"), "tool:pytest")
    )


def _pytest_arguments(folder: Folder, ci: Ci, part: Part) -> list[str]:
    """Selects the tests as CI does, and leaves out those that are marked as needing the internet."""
    settings = _pytest_settings(folder)
    calls = [
        command.words[command.words.index("pytest") + 1 :]
        for job in ci.commands(folder)
        for command in job
        if "pytest" in command.words and command.runs_tests
    ]
    paths = [[word for word in words if _is_tests(folder, word, words)] for words in calls]
    # The widest selection: other jobs run the slow or special parts.
    widest = min(range(len(calls)), key=lambda index: len(" ".join(paths[index])), default=None)
    call = () if widest is None else calls[widest]
    arguments = [] if widest is None or "testpaths" in settings else paths[widest]
    if not arguments and folder.has("tests.py") and "python_files" not in settings:
        named = any(re.search(r"(?:^|/)test_[^/]*\.py$", path) for path in folder.files)
        arguments = [] if named else ["tests.py"]
    if not arguments and "testpaths" not in settings:
        for name in distinct(found[1] for found in map(_BENCHMARK.match, folder.files) if found):
            arguments.append(f"--ignore={name}")
            part.notes.append(f"The benchmarks in {folder.from_root(name)} are not among the checks.")
    ignored = values_after(call, "--ignore")
    arguments += [f"--ignore={path}" for path in ignored if is_plain_path(path.rstrip("/"))]

    lines = (line for text in strings(settings, "markers") for line in text.split("\n"))
    online = [name for line in lines if _ONLINE.fullmatch(name := re.split(r"[:(]", line)[0].strip())]
    in_ci = (mark for mark in values_after(call, "-m") if _EXCLUSIONS.fullmatch(mark))
    marks = distinct([*filter(None, next(in_ci, "").split(" and ")), *(f"not {name}" for name in online)])
    # A second -m would replace the project's own.
    if marks and not re.search(r"(?:^|\s)-m", " ".join(strings(settings, "addopts"))):
        arguments += ["-m", " and ".join(marks)]
        if online:
            part.notes.append(
                f"The tests marked {', '.join(online)} are left out. "
                "To run them, allow their hosts and change `verify`."
            )
    return arguments


def _is_tests(folder: Folder, word: str, words: ShellWords) -> bool:
    """Whether `word` is a path that pytest is asked to run, and not the value of an option."""
    path = word.removeprefix("./").rstrip("/")
    options = ("--cov", "--ignore", "--deselect", "-c", "--rootdir", "--cov-config", "-p", "-k", "-m")
    return is_plain_path(path) and folder.has(path) and word not in values_after(words, *options)
