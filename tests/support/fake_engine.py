"""An engine with no containers, for testing the loop quickly.

Volumes are folders. The keeper is the real one, as a local process on those folders. The gateway and the
sandboxes are fakes that speak the real protocols: the agent is a Python function, and a check runs in bash.
"""

import compileall
import json
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ralph_sandbox.assets import asset_dir
from ralph_sandbox.engines.protocol import Exit, Output
from ralph_sandbox.gateway import protocol as gw


@dataclass
class Agent:
    """What a scripted turn can see and do. It returns the final message, a verdict, or None to hang."""

    prompt: str
    workspace: Path
    gateway: "FakeGateway"

    def write(self, path, text):
        (self.workspace / path).write_text(text)

    def spend(self, usd):
        self.gateway.report(gw.Usage("model", 10, 5, 0, 0, usd))


class FakeEngine:
    """`turns` are the agent's, in order. Each is a function of an `Agent`."""

    def __init__(self, folder, turns):
        self.folder = folder
        self.turns = deque(turns)
        self.prompts = []
        self.gateway = None
        self.containers = []

    def cluster(self):
        return None

    def start(self, spec):
        mounts = {mount.target: self.folder / mount.source for mount in spec.mounts if mount.source}
        if spec.role == "keeper":
            container = LocalKeeper(self.folder / f"keeper-code-{len(self.containers)}", mounts)
        elif spec.role == "files":
            container = LocalFiles(spec.command, mounts["/workspace"])
        elif spec.role == "gateway":
            container = self.gateway = FakeGateway()
        else:
            container = FakeSandbox(self, mounts["/workspace"])
        self.containers.append(container)
        return container

    def ensure_volume(self, run_id, purpose, owner=None):
        (self.folder / purpose).mkdir(parents=True, exist_ok=True)
        return purpose

    def ensure_volumes(self, run_id, owners):
        return {purpose: self.ensure_volume(run_id, purpose) for purpose in owners}

    def has_volume(self, run_id, purpose):
        return (self.folder / purpose).exists()

    def remove_volume(self, run_id, purpose):
        shutil.rmtree(self.folder / purpose, ignore_errors=True)

    def remove_containers(self, run_id):
        for container in self.containers:
            container.remove()


class FakeContainer:
    def __init__(self):
        self._pieces = queue.SimpleQueue()
        self._exit = None

    def read(self, timeout):
        with suppress(queue.Empty):
            piece = self._exit or self._pieces.get(timeout=timeout)
            if isinstance(piece, Exit):
                self._exit = piece
            return piece

    def kill(self):
        self._pieces.put(Exit(137))

    def remove(self):
        self.kill()


class FakeGateway(FakeContainer):
    def __init__(self):
        super().__init__()
        self.placeholders = []  # of each sandbox that it was opened to

    def send(self, data):
        match gw.decode(data):
            case gw.Configure() as configure:
                self.configure = configure
                self.report(gw.Ready(gw.COMMANDS))
            case gw.Open(placeholder):
                self.placeholders.append(placeholder)
                self.report(gw.Opened())
            case gw.Close():
                self.report(gw.Closed())
            case gw.Heartbeat():
                self.report(gw.Alive())

    def report(self, report):
        self._pieces.put(Output("stdout", gw.encode(report)))


class FakeSandbox(FakeContainer):
    def __init__(self, engine, workspace):
        super().__init__()
        self._engine, self._workspace = engine, workspace

    def send(self, data):
        if not data.strip():  # a heartbeat
            return
        job = json.loads(data)
        self._print("stdout", f"{job['marker']}can heartbeat")
        if (ending := self._check(job) if job["argv"][0] == "/bin/bash" else self._turn(job)) is not None:
            code, output = ending
            self._print("stdout", output)
            for stream in ("stdout", "stderr"):
                self._print(stream, f"{job['marker']}{code} ")
            self._pieces.put(Exit(code))

    def _check(self, job):
        done = subprocess.run(job["argv"], cwd=self._workspace, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout.rstrip()

    def _turn(self, job):
        engine = self._engine
        as_json = "--input-format=stream-json" in job["argv"]
        prompt = json.loads(job["stdin"])["message"]["content"] if as_json else job["stdin"]
        engine.prompts.append(prompt)
        message = engine.turns.popleft()(Agent(prompt, self._workspace, engine.gateway))
        answer = {"structured_output": message} if isinstance(message, dict) else {"result": message}
        result = {"type": "result", "is_error": False, "num_turns": 1, **answer}
        return None if message is None else (0, json.dumps(result))

    def _print(self, stream, line):
        self._pieces.put(Output(stream, f"{line}\n".encode()))


class LocalProcess(FakeContainer):
    def __init__(self, *arguments):
        super().__init__()
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=self._relay, daemon=True).start()

    def send(self, data):
        self._process.stdin.write(data)
        self._process.stdin.flush()

    def kill(self):
        self._process.kill()
        self._process.wait()

    def _relay(self):
        while data := self._process.stdout.read1():
            self._pieces.put(Output("stdout", data))
        self._pieces.put(Exit(self._process.wait()))


class LocalFiles(LocalProcess):
    def __init__(self, command, workspace):
        assert command[-1].count('"/workspace"') == 1, "or it would use this machine's own folder"
        super().__init__(*command[1:-1], command[-1].replace('"/workspace"', repr(str(workspace))))


@cache
def _compiled_keeper():
    """A folder with the keeper's code and its bytecode, so that each copy starts quickly."""
    folder = tempfile.TemporaryDirectory()
    shutil.copytree(asset_dir("docker") / "keeper", folder.name, dirs_exist_ok=True)
    compileall.compile_dir(folder.name, quiet=1)
    return folder


class LocalKeeper(LocalProcess):
    def __init__(self, code, mounts):
        shutil.copytree(_compiled_keeper().name, code)
        text = (code / "git.py").read_text()
        for place in ("/workspace", "/history", "/keeper"):
            assert text.count(f'Path("{place}")') == 1, "or it would use this machine's own folder"
            text = text.replace(f'Path("{place}")', f'Path("{mounts[place]}")')
        (code / "git.py").write_text(text)
        main = code / "main.py"
        main.write_text(main.read_text().replace('Path("/tmp")', f'Path("{code}")'))
        super().__init__("-E", "-S", "-X", "utf8", code / "main.py")
