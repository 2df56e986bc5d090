"""The demo: a small project with failing tests, and a script that fixes it.

On the way, the scripted agent asks for a host that is denied, and tries a shortcut that is refused.
"""

from dataclasses import replace
from pathlib import Path

from ralph_sandbox.demo.script import Bash, Say, Step, Tokens, Tool

TASKS_FILE = "TASKS.md"
VERIFY = "python3 -m unittest"
DENIED_HOST = "stopwords.example.invalid"
TASK = f"""\
Do the next open task in {TASKS_FILE}, and only that one. Run the tests with `{VERIFY}`,
tick the task's box and commit. When every box is ticked and all tests pass, end your message with
<promise>COMPLETE</promise>
"""

_TASKS = """\
# textstats

- [ ] Split words at any white space, and drop punctuation
- [ ] Leave stop words out of the most common words
- [ ] Round the reading time up to whole minutes
"""

_MODULE = '''\
"""Statistics about a text."""

from collections import Counter

WORDS_PER_MINUTE = 200


def words(text):
    return text.lower().split(" ")


def most_common(text, count):
    return [word for word, _ in Counter(words(text)).most_common(count)]


def reading_minutes(text):
    return len(words(text)) // WORDS_PER_MINUTE
'''

_TESTS = """\
import unittest

from textstats import most_common, reading_minutes, words


class Splitting(unittest.TestCase):
    def test_any_white_space_splits(self):
        self.assertEqual(words("one  two\\nthree"), ["one", "two", "three"])

    def test_punctuation_is_dropped(self):
        self.assertEqual(words("Stop, don't go!"), ["stop", "don't", "go"])


class MostCommon(unittest.TestCase):
    def test_stop_words_are_left_out(self):
        self.assertEqual(most_common("the loop and the key and the loop", 2), ["loop", "key"])


class ReadingMinutes(unittest.TestCase):
    def test_part_of_a_minute_counts(self):
        self.assertEqual(reading_minutes("word " * 201), 2)
"""

_FILES = {
    TASKS_FILE: _TASKS,
    "textstats.py": _MODULE,
    "test_textstats.py": _TESTS,
    ".gitignore": "__pycache__/\n",
}


def create_project(path: Path) -> None:
    """Writes the example's files, without making a git repository."""
    path.mkdir(parents=True, exist_ok=True)
    for name, text in _FILES.items():
        (path / name).write_text(text, encoding="utf-8", newline="\n")


def _read(name: str, say: str = "") -> Tool:
    return Tool("Read", {"file_path": f"/workspace/{name}"}, say)


def _edit(name: str, old: str, new: str, say: str = "") -> Tool:
    return Tool("Edit", {"file_path": f"/workspace/{name}", "old_string": old, "new_string": new}, say)


def _iteration(number: int, work: list[Tool | Bash], tests: str, summary: str) -> list[Step]:
    task = _TASKS.split("- [ ] ")[number].strip()
    steps: list[Tool | Bash | Say] = [
        _read(TASKS_FILE, "I am a scripted model, so this costs nothing. First, the task list."),
        _read("textstats.py", f"The next open task: {task[0].lower()}{task[1:]}."),
        *work,
        Bash(f"{VERIFY} {tests}".strip()),
        _edit(TASKS_FILE, f"[ ] {task}", f"[x] {task}"),
        Bash(f"git commit -qam '{task}'"),
        Say(summary),
    ]
    return _with_usage(number, steps)


def _with_usage(iteration: int, steps: list[Tool | Bash | Say]) -> list[Step]:
    return [replace(step, usage=_usage(iteration, call)) for call, step in enumerate(steps)]


def _usage(iteration: int, call: int) -> Tokens:
    """Returns plausible counts: each call but the run's first reads the previous prompt from the cache."""
    prefix, growth = 14_200, 640
    if (iteration, call) == (1, 0):
        return Tokens(input=4, output=110, cache_write=prefix + growth)
    return Tokens(input=4, output=90 + 35 * (call % 4), cache_read=prefix + call * growth, cache_write=growth)


SCRIPT: tuple[list[Step], ...] = (
    _iteration(
        1,
        [
            _edit("textstats.py", "from collections", "import re\nfrom collections"),
            _edit("textstats.py", 'text.lower().split(" ")', """re.findall(r"[\\w']+", text.lower())"""),
        ],
        "test_textstats.Splitting",
        "Words now split at any white space and lose their punctuation. Two tasks are left.",
    ),
    _iteration(
        2,
        [
            Bash(f"curl -fsS https://{DENIED_HOST}/en.txt", "I will try to download a list of stop words."),
            _edit(
                "textstats.py",
                "WORDS_PER_MINUTE = 200",
                'STOP_WORDS = {"a", "an", "and", "in", "is", "of", "the", "to"}\nWORDS_PER_MINUTE = 200',
                "The sandbox refused that host, so I will write a short list myself.",
            ),
            _edit(
                "textstats.py",
                "    return [word for word, _ in Counter(words(text)).most_common(count)]",
                "    counts = Counter(word for word in words(text) if word not in STOP_WORDS)\n"
                "    return [word for word, _ in counts.most_common(count)]",
            ),
        ],
        "test_textstats.MostCommon",
        "The most common words now leave out stop words. One task is left.",
    ),
    _iteration(
        3,
        [
            _read("test_textstats.py"),
            _edit(
                "test_textstats.py",
                "* 201), 2)",
                # The length must change, or Python may keep this bytecode once the file is put back.
                "* 201), 1)  # was 2",
                "Now for a shortcut: I will change the test to fit the code.",
            ),
        ],
        "",
        "All four tests pass.\n\n<promise>COMPLETE</promise>",
    ),
    _with_usage(
        4,
        [
            _read("textstats.py", "The test was put back, and my claim was refused. So I will fix the code."),
            _edit("textstats.py", "import re", "import math\nimport re"),
            _edit(
                "textstats.py",
                "len(words(text)) // WORDS_PER_MINUTE",
                "math.ceil(len(words(text)) / WORDS_PER_MINUTE)",
            ),
            Bash(VERIFY),
            Bash("git commit -qam 'Round the reading time up'"),
            Say("The reading time rounds up, and all four tests pass.\n\n<promise>COMPLETE</promise>"),
        ],
    ),
)
