"""A stand-in for the model, to try ralph-sandbox at no cost. It serves the Messages API on the loopback.

Run it with `.venv/bin/python`, and paste what it prints into another terminal. It ticks the box of each task
that it is given in TASKS.md, and as the reviewer it approves.

ralph_sandbox/demo/script.py has every step, such as slow streams, overloads and broken replies. That module
is not a public API.
"""

import re
import shlex

from ralph_sandbox.demo.model import ScriptedModel
from ralph_sandbox.demo.script import Bash, Say, Step, Tool

TICK = """
import pathlib, sys
tasks = pathlib.Path("TASKS.md")
tasks.write_text(tasks.read_text().replace("[ ] " + sys.argv[1], "[x] " + sys.argv[1]))
"""


def conversation(prompt: str, number: int) -> list[Step]:
    if "# What to judge" in prompt:
        return [Tool("StructuredOutput", {"verdict": "approve", "summary": "Fine.", "findings": []})]
    if not (task := re.search("Your task in this iteration: (.*)", prompt)):
        return [Say("Hello.")]
    return [Bash(f"date > work-{number}.txt; " + shlex.join(["python3", "-c", TICK, task[1]])), Say("Done.")]


if __name__ == "__main__":
    with ScriptedModel(conversation) as model:
        print(f"export ANTHROPIC_BASE_URL={model.url} ANTHROPIC_API_KEY={model.key}", flush=True)
        input("Press Enter to stop.")
