"""llama.cpp's server on the loopback, with a real model. What it needs is fetched once, into .venv."""

import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from tests.support.waiting import eventually

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERTER_PACKAGES = ("gguf==0.19.0", "huggingface_hub==2.8.0", "safetensors==0.8.0")
FOLDER = Path(__file__).parents[2] / ".venv" / "llama"
# So small a model cannot use tools, and rambles. It is held to one sentence of its own, and the promise.
GRAMMAR = r'root ::= [A-Za-z ,]{1,40} ".\n<promise>COMPLETE</promise>"'


@dataclass(frozen=True)
class Server:
    port: int
    log: Path
    key: str = "a-key-for-the-local-server"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def get(self, path):
        """The text of a good reply, or None."""
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request("GET", path, headers={"authorization": f"Bearer {self.key}"})
            reply = connection.getresponse()
            return reply.read().decode() if reply.status == 200 else None
        except ConnectionError:
            return None
        finally:
            connection.close()

    def totals(self):
        """The prompt tokens that it has evaluated and the tokens that it has written, by its own counters."""
        metrics = dict(re.findall(r"(?m)^llamacpp:(\w+) (\S+)$", self.get("/metrics")))
        return int(metrics["prompt_tokens_total"]), int(metrics["tokens_predicted_total"])

    def last_context(self):
        """The tokens in its context after the last call: the whole prompt, and all but the last written."""
        return int(re.findall(r"stop processing: n_tokens = (\d+)", self.log.read_text())[-1])


@contextmanager
def serving(log):
    command = [_program(), "--model", _model(), "--alias", "smollm2", "--grammar", GRAMMAR, "--metrics"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        server = Server(free.getsockname()[1], log)
    command += ["--host", "127.0.0.1", "--port", str(server.port), "--api-key", server.key]
    command += ["--threads", "1", "--parallel", "1", "--offline"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            eventually(lambda: process.poll() is not None or server.get("/health"), "llama-server")
            assert process.poll() is None, log.read_text()[-2000:]
            yield server
        finally:
            process.kill()


def _program():
    own = FOLDER / "conda" / "bin" / "llama-server"
    if found := shutil.which("llama-server") or shutil.which(own):
        return found
    installer = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    assert installer, "Put llama-server on PATH, or micromamba, which then installs it from conda-forge."
    where = ["--prefix", own.parents[1], "--override-channels", "--channel", "conda-forge"]
    subprocess.run([installer, "create", "--yes", "--quiet", *where, "llama.cpp"], check=True)
    return own


def _model():
    file, tools = FOLDER / "smollm2.gguf", FOLDER / "converter"
    if not file.exists():
        python, partial = tools / "bin" / "python", file.with_suffix(".partial")
        subprocess.run([sys.executable, "-m", "venv", "--clear", tools], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *CONVERTER_PACKAGES], check=True)
        subprocess.run([python, Path(__file__).with_name("to_gguf.py"), MODEL, partial], check=True)
        partial.rename(file)
        shutil.rmtree(tools)
    return file
