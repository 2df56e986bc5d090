"""A scripted model that does whichever task the loop names."""

import re
import shlex
from collections import Counter, defaultdict

from ralph_sandbox.demo.script import Bash, Say
from tests.support.waiting import eventually

_MARK = """
import json, os, sys
name = sys.argv[1]
if os.path.exists("prd.json"):
    found = json.load(open("prd.json"))
    for story in found["userStories"]:
        story["passes"] |= story["title"] == name
    json.dump(found, open("prd.json", "w"), indent=2)
else:
    text = open("PRD.md").read()
    open("PRD.md", "w").write(text.replace(f"[ ] {name}\\n", f"[x] {name}\\n"))
"""


def checklist(*names):
    return "# Plan\n\n" + "".join(f"- [ ] {name}\n" for name in names)


def finish(name, command=None, **reply):
    """The steps that do a task, leave a note and mark it done."""
    work = command or f"echo {name} >> {name}.txt"
    mark = f"python3 -c {shlex.quote(_MARK)} {name}"
    return [
        Bash(f"{work}; printf '## {name}\\n---\\n' >> progress.txt; {mark}", **reply),
        Say(f"Did {name}."),
    ]


class TaskAgent:
    """`special` maps a task to a function of the number of its turn, from 1, that gives that turn's steps."""

    def __init__(self, usual=finish, **special):
        self.turns = Counter()
        self.prompts = defaultdict(list)
        self._usual, self._special = usual, special

    def __call__(self, prompt, number):
        name = _task_in(prompt)
        self.turns[name] += 1
        self.prompts[name].append(prompt)
        return self._special[name](self.turns[name]) if name in self._special else self._usual(name)


def hold(model, **conditions):
    """Has the model answer each of these tasks' prompts only once its condition holds."""
    answer = model.answer

    def held(request):
        if condition := conditions.get(_task_in(request.prompt)):
            eventually(condition)
        return answer(request)

    model.answer = held
    return model


def _task_in(prompt):
    named = re.search(r"Your task in this iteration: (.*)", prompt)
    return named[1] if named else "other"
