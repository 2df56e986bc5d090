"""A real workspace, and a shell in a locked-down container that plays the agent."""

from pathlib import Path

from ralph_sandbox.engines.protocol import ContainerSpec, Output
from ralph_sandbox.workspace.repo import Repo
from ralph_sandbox.workspace.rules import PathRules
from ralph_sandbox.workspace.workspace import Workspace
from tests.support.repos import git
from tests.support.sandboxes import PATIENCE, RUNTIME

_END = "--- exit code "
_ENV = {
    "HOME": "/tmp",
    "GIT_EDITOR": "true",
    **{f"GIT_{role}_NAME": "Agent" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "agent@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


class Shell:
    def __init__(self, engine, run_id, image, user, mounts):
        spec = ContainerSpec(run_id, "test", image, ("bash",), tuple(mounts), _ENV, user, runtime=RUNTIME)
        self.container = engine.start(spec)

    def __call__(self, script: str) -> str:
        """Runs in /workspace, and must succeed."""
        self.container.send(f"(set -e; cd /workspace\n{script}\n) 2>&1 </dev/null; echo {_END}$?.\n".encode())
        text = ""
        while _END not in text or not text.endswith(".\n"):
            piece = self.container.read(PATIENCE)
            assert isinstance(piece, Output), text
            text += piece.data.decode(errors="replace")
        output, _, code = text.rpartition(_END)
        assert code == "0.\n", output
        return output.strip()


class Run:
    """`agent(script)` edits the workspace; `workspace` is the controller's handle on it."""

    def __init__(self, engine, image, run_id, root: Path, scratch: Path, rules: PathRules, **options):
        self.engine, self.image, self.run_id, self.root = engine, image, run_id, root
        self._arguments = (engine, Repo.open(root), run_id, image, rules, scratch)
        self._options = {"runtime": RUNTIME, **options}
        self._agent = None
        self.workspace = self.new_workspace()

    def new_workspace(self) -> Workspace:
        workspace = Workspace(*self._arguments, **self._options)
        workspace.prepare()
        return workspace

    def start(self) -> "Run":
        self.seed = self.workspace.seed()
        self.branch, self.commit = self.seed.branch, self.seed.base
        return self

    def shell(self, mounts) -> Shell:
        return Shell(self.engine, self.run_id, self.image, self.workspace.user, mounts)

    def agent(self, script: str) -> str:
        self._agent = self._agent or self.shell(self.workspace.mounts)
        return self._agent(script)

    def iterate(self, script: str = ""):
        """Runs the script, then takes and records a checkpoint."""
        if script:
            self.agent(script)
        point = self.workspace.checkpoint("Iteration")
        assert git(self.root, "rev-parse", point.branch) == point.commit
        self.branch, self.commit = point.branch, point.commit
        return point

    def crash(self) -> None:
        self.engine.remove_containers(self.run_id)
        self._agent = None

    def resume(self):
        self.crash()
        self.workspace = self.new_workspace()
        return self.workspace.reopen(self.seed, self.branch, self.commit)

    def files(self) -> set[str]:
        return set(git(self.root, "ls-tree", "-r", "-z", "--name-only", self.commit).split("\0")[:-1])

    def text(self, path: str) -> str:
        return git(self.root, "show", f"{self.commit}:{path}")

    def subjects(self) -> list[str]:
        return git(self.root, "log", "--format=%s", f"{self.seed.base}..{self.commit}").splitlines()

    def ever_touched(self) -> set[str]:
        listing = git(self.root, "log", "--format=", "--name-only", "-m", f"{self.seed.base}..{self.commit}")
        return set(listing.split("\n")) - {""}
