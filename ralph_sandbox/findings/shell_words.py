"""Finds the files that a shell script runs as commands of their own. It goes by patterns."""

import re

_CAPTURED = re.compile(r"[$<]\((?!dirname|pwd|cd |git rev-parse)[^()\n]*\)|`[^`\n]*`")
_PLACE = re.compile(r"""\$\([^()\n]*\)"?/|\$\{?\w+\}?"?/""")  # as in "$(dirname "$0")/run.sh"
_SEPARATOR = re.compile(r"&&|\|\||[;\n(){}]")
_EXAMINED = re.compile(r"\|(?!\s*tee\b)|(?<![0-9&])>(?!&|\s*/dev/null)")
_WORD = re.compile(r""""([^"\n]*)"|'([^'\n]*)'|(\S+)""")
# What can stand before the file that a command runs: keywords, variables, flags, wrappers and interpreters.
_LEAD = re.compile(
    r"if|then|else|elif|do|while|until|!|exec|env|time|timeout|nice|xvfb-run|[0-9]+[smh]?|-.*|\w+=.*|\$.*"
    r"|uv|poetry|pdm|pipenv|hatch|bundle|npx|coverage|c8|nyc|run|cross-env"
    r"|(?:.*/)?(?:(?:ba|z|da)?sh|python[0-9.]*|node|tsx|ts-node|deno|bun|ruby|perl|php|bats)"
)


def from_root(word: str) -> str:
    return word.removeprefix("/workspace/").removeprefix("./")


def files_run_by(script: str) -> set[str]:
    """Those whose exit code counts. A program whose output is captured or piped is being tested instead."""
    found = set()
    for command in _SEPARATOR.split(_PLACE.sub("", _CAPTURED.sub("", script.replace("\\\n", " ")))):
        words = ["".join(groups) for groups in _WORD.findall(command.lstrip("\t @+"))]
        first = next((index for index, word in enumerate(words) if not _LEAD.fullmatch(word)), None)
        if first is None or _EXAMINED.search(command):
            continue
        if words[first - 1 : first] == ["-m"]:  # `python -m unittest` runs the project's own unittest.py
            found |= {words[first].replace(".", "/") + end for end in (".py", "/__main__.py", "/__init__.py")}
        else:
            found.add(from_root(words[first].strip('"')))
    return found
