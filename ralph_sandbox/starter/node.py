"""How a Node project installs and checks itself.

The package manager and its version come from `packageManager` or `devEngines`. Without those, the lock file
names the manager, and a version from Volta, mise or asdf beats the one that the lock file's format suggests.
"""

import re
import shlex
from dataclasses import dataclass

from ralph_sandbox.core.nested import items, string, strings, table
from ralph_sandbox.starter import versions
from ralph_sandbox.starter.ci import Ci
from ralph_sandbox.starter.folder import Folder
from ralph_sandbox.starter.node_scripts import choose_scripts
from ralph_sandbox.starter.part import Part, in_folder
from ralph_sandbox.starter.pins import Pin, read_pins
from ralph_sandbox.starter.proxy import without_proxy
from ralph_sandbox.starter.reports import node_report
from ralph_sandbox.starter.versions import NUMBER, numbers
from ralph_sandbox.workspace.rules import Globs

# Lock files and their managers. npm's come last: beside another, they were most likely left by mistake.
_LOCKS = {
    "pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun",
    "npm-shrinkwrap.json": "npm", "package-lock.json": "npm",
}  # fmt: skip
# For each lock file format, the major release that uses it without upgrading it.
_PNPM_FORMATS = {"5.3": "6", "5.4": "7", "6.0": "8", "6.1": "8"}
_YARN_FORMATS = {"4": "2", "5": "3", "6": "3"}
_OLDEST_NODE = {  # that each major release of a manager runs on
    "npm": {10: "18.17", 11: "20.17", 12: "22.22"},
    "pnpm": {8: "16.14", 9: "18.12", 11: "22.13"},
    "yarn": {4: "18.12"},
}
# These download a program from a host of their own as they install, and fail the install if they cannot.
_DOWNLOADERS = {
    "cypress": ("CYPRESS_INSTALL_BINARY", "0"),
    "puppeteer": ("PUPPETEER_SKIP_DOWNLOAD", "true"),
    "electron": ("ELECTRON_SKIP_BINARY_DOWNLOAD", "1"),
    "chromedriver": ("CHROMEDRIVER_SKIP_DOWNLOAD", "true"),
    "@sentry/cli": ("SENTRYCLI_SKIP_DOWNLOAD", "1"),
}
_FROM_GITHUB = re.compile(
    r"codeload\.github\.com/|(?:resolved|resolution|repo)\"?:? \"?(?:\S+@)?(?:git\+)?\w+://(?:git@)?github\.com/"
)


@dataclass(frozen=True)
class _Manager:
    name: str
    version: str = ""  # if empty: the image's own npm, or the newest release

    @property
    def major(self) -> int:
        return numbers(self.version.partition("-")[0] or "0")[0]

    @property
    def modern_yarn(self) -> bool:
        return self.name == "yarn" and self.major > 1


def node(folder: Folder, ci: Ci) -> Part:
    top = workspace_root(folder) or folder
    manager = _manager(top, ci)
    lock = next((name for name, owner in _LOCKS.items() if owner == manager.name and top.has(name)), None)
    part = Part(f"Node ({manager.name})", "node", policies=["npm"])
    part.setup = [
        *_install_manager(manager, top),
        in_folder(folder.path_to(top), _install_dependencies(manager, lock)),
    ]
    part.verify = _checks(folder, manager, ci, part.notes)
    _add_report(part, folder, manager, ci)
    if top != folder:
        _add_workspace(part, folder, top, manager, ci)
    oldest = _OLDEST_NODE.get(manager.name, {})
    needs = [version for major, version in oldest.items() if major <= manager.major]
    if needs and (wanted := versions.at_least(needs[-1])):
        part.pins.append(Pin("node", manager.name, needs[-1], wanted))
    package = top.json("package.json")
    if not (lock or _dependencies(top) or _member_globs(top) or package.get("packageManager")):
        part.tested.append("20")  # with nothing to install, the default image's will do
    _add_downloads(part, top, top.raw_text(lock) if lock else "")
    return part


def workspace_root(folder: Folder) -> Folder | None:
    """The folder above that installs this one's dependencies, if there is one."""
    for parent in folder.parents:
        globs = [re.sub(r"^(!?)(\./)?", r"\1/", glob.rstrip("/"), count=1) for glob in _member_globs(parent)]
        members = Globs(f"{glob}/package.json" for glob in globs if re.fullmatch(r"!?[\w@*/.-]+", glob))
        if f"{parent.path_to(folder)}/package.json" in members:
            return parent
    return None


def _member_globs(folder: Folder) -> list[str]:
    package = folder.json("package.json")
    return [
        *strings(folder.yaml("pnpm-workspace.yaml"), "packages"),
        *strings(package, "workspaces"),
        *strings(package, "workspaces", "packages"),
    ]


def _members(top: Folder) -> list[Folder]:
    if not _member_globs(top):
        return []
    paths = (path.removesuffix("/package.json") for path in top.files if path.endswith("/package.json"))
    return [child for child in map(top.child, paths) if workspace_root(child) == top]


def _dependencies(folder: Folder) -> dict[str, object]:
    package = folder.json("package.json")
    return {**table(package, "dependencies"), **table(package, "devDependencies")}


def _manager(top: Folder, ci: Ci) -> _Manager:
    package = top.json("package.json")
    declared = [string(package, "packageManager")]
    for engine in items(package, "devEngines", "packageManager"):
        declared.append(f"{string(engine, 'name')}@{string(engine, 'version')}")
    pattern = rf"\^?(npm|pnpm|yarn|bun)@[\^~>= ]*({NUMBER}(?:-[a-z]+\.[0-9]+)?)?"
    found = next(filter(None, (re.match(pattern, text) for text in declared)), None)
    signs = {**_LOCKS, "pnpm-workspace.yaml": "pnpm", ".yarnrc.yml": "yarn"}
    name = found[1] if found else next((owner for sign, owner in signs.items() if top.has(sign)), "npm")
    version = (found and found[2]) or read_pins(top).managers.get(name)
    return _Manager(name, version or _likely_version(name, top, ci))


def _likely_version(name: str, top: Folder, ci: Ci) -> str:
    if name == "yarn":
        found = re.search(r"(?m)^__metadata:\s+version: ([0-9]+)", top.raw_text("yarn.lock"))
        modern = found or (top.has(".yarnrc.yml") and not top.has("yarn.lock"))
        return _YARN_FORMATS.get(found[1] if found else "", "4") if modern else "1"
    if name != "pnpm":
        return ""
    found = re.search(r"lockfileVersion: ['\"]?([0-9.]+)", top.raw_text("pnpm-lock.yaml"))
    if found and found[1] in _PNPM_FORMATS:
        return _PNPM_FORMATS[found[1]]
    allowed = versions.npm_range(string(top.json("package.json"), "engines", "pnpm"))
    candidates = (*ci.versions("pnpm"), "10", "9", "11", "12")
    fitting = (one for one in candidates if not allowed or allowed.accepts(versions.padded(one, 999)))
    return next(fitting, "10")


def _install_manager(manager: _Manager, top: Folder) -> list[str]:
    """The commands that install `manager`. Corepack ignores the proxy on Node 20, and Node 25 lacks it."""
    if manager.name == "npm" and not manager.version:
        return []
    package, version = manager.name, manager.version
    if manager.modern_yarn:
        package = "@yarnpkg/cli-dist"
        # With `yarnPath`, Yarn runs the release that the project commits, which npm may not have.
        version = str(manager.major) if string(top.yaml(".yarnrc.yml"), "yarnPath") else version
    return [f"npm install -g {package}{'@' * bool(version)}{version}"]


def _install_dependencies(manager: _Manager, lock: str | None) -> str:
    if manager.name == "npm" and lock:
        return "npm ci"
    # Set-up has CI=1, where a modern Yarn refuses to write even the first lock file.
    return f"{manager.name} install" + " --no-immutable" * (manager.modern_yarn and not lock)


def _checks(folder: Folder, manager: _Manager, ci: Ci, notes: list[str]) -> list[str]:
    scripts = _scripts(folder)
    members = _members(folder)
    chosen = choose_scripts(scripts, ci.commands(folder), monorepo=bool(members))
    checks = [_run(manager, name, scripts[name]) for name in chosen.names]
    if chosen.left_out:
        notes.append(
            f"These scripts in {folder.from_root('package.json')} need a browser or Docker, "
            f"so they are not among the checks: {', '.join(chosen.left_out)}."
        )
    members_test = not chosen.tests and any("test" in choose_scripts(_scripts(one)).names for one in members)
    if members_test:
        checks.append(_in_every_member(manager, "test"))
    if chosen.tests or members_test:
        checks[-1] = without_proxy(folder, notes) + checks[-1]
    return checks


def _add_report(part: Part, folder: Folder, manager: _Manager, ci: Ci) -> None:
    """Has the test script, which is the last check, write JUnit XML."""
    scripts = _scripts(folder)
    chosen = choose_scripts(scripts, ci.commands(folder), monorepo=bool(_members(folder)))
    report = chosen.tests and node_report(scripts[chosen.names[-1]], "jest-junit" in _dependencies(folder))
    if not report:
        return
    command = part.verify[-1]
    separator = "--" if report.flags and manager.name == "npm" and " -- " not in command else ""
    part.verify[-1] = " ".join(filter(None, (report.variables, command, separator, report.flags)))
    part.setup += filter(None, [report.install])
    part.junit = [report.path]


def _scripts(folder: Folder) -> dict[str, str]:
    scripts = table(folder.json("package.json"), "scripts")
    return {name: script for name, script in scripts.items() if isinstance(script, str)}


def _run(manager: _Manager, name: str, script: str) -> str:
    """The command that runs a script once, with watch mode off. The agent's shell does not have CI set."""
    command = f"{'CI=true ' * ('react-scripts test' in script)}{manager.name} run {shlex.quote(name)}"
    watches = re.search(r"\b(?:jest|vitest)\b[^&|;]* (--watch(?:All)?)(?: [^&|;]*)?$", script)
    return f"{command}{' --' * (manager.name == 'npm')} {watches[1]}=false" if watches else command


def _in_every_member(manager: _Manager, script: str) -> str:
    if manager.name == "pnpm":
        return f"pnpm --recursive run {script}"
    if manager.name == "bun":
        return f"bun run --filter '*' {script}"
    if manager.modern_yarn:
        return f"yarn workspaces foreach --all --topological run {script}"
    # Yarn 1's own form fails on a member that lacks the script.
    return f"npm run {script} --workspaces --if-present"


def _add_workspace(part: Part, folder: Folder, top: Folder, manager: _Manager, ci: Ci) -> None:
    """Adapts a workspace member: builds the siblings that it needs, and tests from the top if it cannot."""
    relative = folder.path_to(top)
    dependencies = _dependencies(folder)
    needed = [one for one in _members(top) if string(one.json("package.json"), "name") in dependencies]
    if any("build" in _scripts(one) for one in needed):
        if manager.name == "pnpm":
            part.setup.append("pnpm --filter '{.}^...' --if-present run build")
        elif "build" in _scripts(top):
            part.setup.append(in_folder(relative, f"{manager.name} run build"))
        else:
            part.setup.append(in_folder(relative, _in_every_member(manager, "build")))
    if not choose_scripts(_scripts(folder)).tests:
        outer = [in_folder(relative, check) for check in _checks(top, manager, ci, part.notes)]
        part.verify = outer or part.verify


def _add_downloads(part: Part, top: Folder, lock: str) -> None:
    """Turns off the programs that dependencies download on install, and allows GitHub if one is there."""
    declared = _dependencies(top)
    skipped = [
        name
        for name in _DOWNLOADERS
        if name in declared or re.search(rf"(?m)(?:node_modules/{name}\"|^ *['\"/]?{name}[@/][0-9^~n])", lock)
    ]
    part.env = dict(_DOWNLOADERS[name] for name in skipped)
    if skipped:
        part.notes.append(
            f"[env] keeps {', '.join(skipped)} from downloading a program at install. "
            "If the checks need it, remove that variable and allow its host."
        )
    direct = r"github:.*|git\S*github\.com.*|\w[\w-]*/[\w.-]+(?:#.*)?"
    if _FROM_GITHUB.search(lock) or any(re.fullmatch(direct, str(source)) for source in declared.values()):
        part.policies.append("github")
