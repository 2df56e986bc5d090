"""Finds the projects in and below a folder, and joins them into one set-up, list of checks and image.

Within a range of toolchain versions, it prefers one that CI tests, then the Dockerfile's, then one that the
project is otherwise known to work with, as from a package's classifiers. tools.py has the order after that.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch

from ralph_sandbox.config.locations import REPO_FILE
from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.starter import others, uncovered
from ralph_sandbox.starter.ci import Ci, image_version, read_ci
from ralph_sandbox.starter.folder import Folder, is_plain_path
from ralph_sandbox.starter.node import node, workspace_root
from ralph_sandbox.starter.part import Part, distinct, in_folder
from ralph_sandbox.starter.pins import TOOL_MANIFESTS, Pin, read_pins
from ralph_sandbox.starter.python import python, uv_workspace_root
from ralph_sandbox.starter.services import KnownService, services_in
from ralph_sandbox.starter.tools import IN_DEFAULT_IMAGE, choose, first_choice, series
from ralph_sandbox.starter.uncovered import listed
from ralph_sandbox.workspace.repo import Repo

_DETECTORS: dict[str, Callable[[Folder, Ci], Part]] = {
    "node": node,
    "python": python,
    "go": others.go,
    "rust": others.rust,
    "java": others.java,
    "ruby": others.ruby,
    "php": others.php,
}
MAX_DEPTH = 2
MAX_PARTS = 8
# Folders of documentation, examples and the like. A manifest in one does not belong to the project's build.
_AUXILIARY = re.compile(
    r"(?i)(?:^|/)_*(?:docs?|documentation|website|examples?|samples?|demos?|templates?|bench(?:marks?)?|fixtures?"
    r"|playgrounds?|tests?|e2e|fuzz|scripts|third[_-]party|android|ios)_*(?:/|$)"
)

Located = tuple[Folder, Part]


@dataclass(frozen=True)
class DetectedSettings:
    found: list[str]
    setup: str
    verify: list[str]
    junit: list[str]
    policies: list[str]
    tools: dict[str, str]
    apt: list[str]
    env: dict[str, str]
    services: list[KnownService]
    notes: list[str]


def detect_settings(home: Folder, default_image: bool) -> DetectedSettings:
    """Works out a project's settings. With `default_image`, tools that the image has are left out."""
    ci = read_ci(Folder(home.root, home.root))
    notes: list[str] = []
    below = _subfolders(home)
    located = _parts(home, below, ci, notes)
    if not any(part.verify for _, part in located) and (make := others.make(home)):
        located.append((home, make))
    parts = [part for _, part in located]
    setup = []
    for folder in distinct(folder for folder, _ in located):
        installs = [step for own, part in located if own == folder for step in part.setup]
        if steps := [*installs, *_preparations_in_ci(folder, ci)]:
            setup.append(in_folder(home.path_to(folder), " && ".join(steps)))
    jobs = [job for folder, _ in located for job in ci.commands(folder)]
    services = services_in(ci) if any(command.runs_tests for job in jobs for command in job) else []
    started = [service.name for service in services]
    tools = _image_tools(home, located, ci, default_image, notes)
    notes += [note for part in parts for note in part.notes]
    for folder in (home, *(one for one in below if not _AUXILIARY.search(home.path_to(one)))):
        notes += uncovered.in_folder(folder, started)
    return DetectedSettings(
        [part.name + f" in {home.path_to(folder)}" * (folder != home) for folder, part in located],
        " && ".join(setup),
        [in_folder(home.path_to(folder), check) for folder, part in located for check in part.verify],
        [
            f"{home.path_to(folder)}/{path}".removeprefix("./")
            for folder, part in located
            for path in part.junit
        ],
        distinct(policy for part in parts for policy in part.policies),
        tools,
        distinct([*(name for part in parts for name in part.apt), *(one.package for one in services)]),
        {name: value for part in parts for name, value in part.env.items()},
        services,
        distinct([*notes, *uncovered.in_ci(ci, started)]),
    )


def _subfolders(home: Folder) -> list[Folder]:
    """The folders below that hold a manifest or a compose file, and that git does not ignore."""
    patterns = (*uncovered.OTHER_TOOLCHAINS, *uncovered.COMPOSE_FILES)
    manifests = {name for names in TOOL_MANIFESTS.values() for name in names}
    split = (path.rpartition("/") for path in home.files if 0 < path.count("/") <= MAX_DEPTH)
    paths = distinct(
        path for path, _, name in split if name in manifests or any(fnmatch(name, one) for one in patterns)
    )
    ignored: tuple[str, ...] = ()
    with suppress(UsageError):  # there is no repository yet
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = tuple(name for name in Repo.open(home.root).git.fields(*listing) if name.endswith("/"))
    return [home.child(path) for path in paths if not f"{home.from_root(path)}/".startswith(ignored)]


def _parts(home: Folder, below: list[Folder], ci: Ci, notes: list[str]) -> list[Located]:
    located = [(home, _DETECTORS[tool](home, ci)) for tool in _tools_used(home)]
    left: list[str] = []
    for folder in below:
        relative = home.path_to(folder)
        for tool in _tools_used(folder):
            if (
                tool == "python"
                and _AUXILIARY.search(relative)
                and not folder.has("pyproject.toml", "setup.py")
            ):
                continue  # only a list of requirements, as in docs/
            above = [part for own, part in located if own in folder.parents and part.tool == tool]
            try:
                if above and _is_member(folder, tool):
                    continue
                # If the project above has checks, those decide how much of this subfolder is tested.
                covered = any(part.verify for part in above) or folder.has(REPO_FILE)
                if (
                    covered
                    or _AUXILIARY.search(relative)
                    or not is_plain_path(relative)
                    or len(located) >= MAX_PARTS
                ):
                    left.append(relative)
                else:
                    located.append((folder, _DETECTORS[tool](folder, ci)))
            except UsageError as error:
                notes.append(f"{error.cause} That project is left out.")
    if left:
        notes.append(f"The projects in {listed(left)} are left out. To work on one, run init in its folder.")
    idle = [(folder, part) for folder, part in located if not part.verify]
    if idle and len(idle) < len(located):
        # Node or Python at the top may be what builds the others. A Gemfile is often only for the docs.
        dropped = [(own, part) for own, part in idle if own != home or part.tool not in IN_DEFAULT_IMAGE]
        for folder, part in idle:
            fate = "is left out" if (folder, part) in dropped else "is only installed"
            notes.append(f"Found no checks for {part.name} in {folder.from_root('.')}/, so it {fate}.")
        located = [one for one in located if one not in dropped]
    return located


def _tools_used(folder: Folder) -> list[str]:
    used = [tool for tool, names in TOOL_MANIFESTS.items() if folder.has(*names)]
    # Many projects have a pyproject.toml only for a tool's settings, and then no Python files.
    declared = folder.has(*TOOL_MANIFESTS["python"][1:]) or "[project]" in folder.text("pyproject.toml")
    if "python" in used and not declared and not any(path.endswith(".py") for path in folder.files):
        used.remove("python")
    return used


def _is_member(folder: Folder, tool: str) -> bool:
    """Whether the project above builds this one too."""
    if tool == "rust":
        return any("workspace" in parent.toml("Cargo.toml") for parent in folder.parents)
    find = {"node": workspace_root, "python": uv_workspace_root}.get(tool)
    return find(folder) is not None if find else tool == "java"


def _preparations_in_ci(folder: Folder, ci: Ci) -> Iterator[str]:
    """Set-up commands that repeat the `mkdir` and `cp` steps that CI runs before the tests."""
    for job in ci.commands(folder):
        first = next((index for index, command in enumerate(job) if command.runs_tests), None)
        for command in job[:first] if first is not None else ():
            program, *paths = [word for word in command.words if not word.startswith("-")] or [""]
            inside = (is_plain_path(path.lstrip("./")) and not path.startswith(("/", "..")) for path in paths)
            if command.conditional or not paths or not all(inside):
                continue
            flags = [word for word in command.words if word.startswith("-")]
            if not all(re.fullmatch(r"-[aRrfpv]+|--parents|--recursive", flag) for flag in flags):
                continue  # another flag may take a value, or change what the paths mean
            if program == "mkdir":
                yield shlex.join(["mkdir", "-p", *paths])
            elif program == "cp" and len(paths) == 2 and folder.has(paths[0].removeprefix("./")):
                yield f"{{ test -e {paths[1]} || {shlex.join([program, *flags, *paths])}; }}"
        if first is not None:
            return


def _image_tools(
    home: Folder, located: list[Located], ci: Ci, default_image: bool, notes: list[str]
) -> dict[str, str]:
    read = [read_pins(folder) for folder in distinct([home, *(folder for folder, _ in located)])]
    notes += [problem for pins in read for problem in pins.problems]
    pins = [pin for _, part in located for pin in part.pins]
    pins += [pin for own in read for pin in own.found]
    tools = {}
    for tool in distinct([*(part.tool for _, part in located if part.tool), *(pin.tool for pin in pins)]):
        known = [version for _, part in located if part.tool == tool for version in part.tested]
        tested = ci.versions(tool) or _in_dockerfiles(located, tool) or known
        value = choose(tool, pins, tested if tool != "php" else ())
        notes += _unmet_pin_notes(tool, value, pins)
        built_in = IN_DEFAULT_IMAGE.get(tool, "") if default_image else ""
        same_series = built_in and value in (series(tool, built_in), built_in)
        if not (same_series and all(pin.wanted.accepts(built_in) for pin in pins if pin.tool == tool)):
            tools[tool] = value
    return tools


def _in_dockerfiles(located: list[Located], tool: str) -> list[str]:
    texts = (folder.text("Dockerfile") for folder, _ in located if (folder.path / "Dockerfile").is_file())
    images = (image for text in texts for image in re.findall(r"(?im)^FROM +(?:--\S+ +)*(\S+)", text))
    return [version for image in images for name, version in image_version(image) if name == tool]


def _unmet_pin_notes(tool: str, value: str, pins: list[Pin]) -> Iterator[str]:
    version = first_choice(value)
    for pin in pins:
        same_series = pin.wanted.version and series(tool, pin.wanted.version) == series(tool, version or "0")
        if pin.tool == tool and version and not same_series and not pin.wanted.accepts(version):
            yield f"{pin.file} asks for {tool} {pin.text}, but {series(tool, version)} is used."
