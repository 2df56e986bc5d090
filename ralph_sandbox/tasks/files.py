"""Finds and reads the prompts and lists that a user names."""

import os
import re
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import closest, decode, one_line
from ralph_sandbox.core.units import format_size
from ralph_sandbox.tasks.lists import MAX_LIST_BYTES

MAX_PROMPT_BYTES = 1 << 20  # Claude Code sends this much, and refuses 3 MB

_PROSE = (".md", ".markdown", ".mdx", ".txt", ".rst", ".prompt")
_JSON_LISTS = ("prd.json", "tasks.json", "feature_list.json")
# One word with a slash or an extension, but not a /command. ASCII only, because some scripts write
# a whole sentence with no space.
_PATH = re.compile(r"[!-~]+/[!-~]*|[!-~]*\.[a-z]\w{0,7}", re.IGNORECASE | re.ASCII)


def find(name: str, *folders: Path) -> Path | None:
    """The path of `name` in the first of `folders` that has it."""
    # os.path, because it answers False for text that is too long or too odd to be a name.
    paths = (folder / os.path.expanduser(name) for folder in folders)  # noqa: PTH111
    return next((path for path in paths if name and os.path.exists(path)), None)  # noqa: PTH110


def is_prose(name: str) -> bool:
    return name.lower().endswith(_PROSE)


def looks_like_a_file(text: str, folder: Path) -> bool:
    """Whether a TASK argument was probably meant as a path, and not as the text of the task."""
    name = text.strip()
    if len(name) > 1000 or "://" in name:
        return False
    if not (is_prose(name) or name.lower().endswith(".json")):
        return bool(_PATH.fullmatch(name))
    # "Update README.md" is a task. A name with spaces must start like a path, or be in a real folder.
    parent = name.rpartition("/")[0]
    return " " not in name or name.startswith(("./", "../", "~/")) or find(parent, folder) is not None


def missing(name: str, folder: Path, otherwise: str = "Check the path.") -> UsageError:
    wanted = folder / name
    try:
        names = {path.name.lower(): path.name for path in wanted.parent.iterdir()}
    except (OSError, ValueError):
        names = {}
    close = closest(wanted.name.lower(), names, 0.75)
    hint = f"Did you mean {Path(name).with_name(names[close])}?" if close else otherwise
    return UsageError(f"There is no file {one_line(name)} in {folder}.", hint)


def read(path: Path, name: str) -> bytes:
    """Read a file or a pipe such as `<(command)`, up to one byte more than the largest allowed size."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_LIST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.", "Name a readable file.") from None


def prompt_text(content: bytes | str, name: str) -> str:
    """Decode and validate a prompt: the bytes of a file, or text from the command line."""
    if len(content if isinstance(content, bytes) else content.encode(errors="replace")) > MAX_PROMPT_BYTES:
        raise UsageError(
            f"The task ({name}) is larger than {format_size(MAX_PROMPT_BYTES)}.",
            "Put the bulk in files in the repo, and have the task name them.",
        )
    text = decode(content, name) if isinstance(content, bytes) else content
    # Python turns an argument's invalid bytes into surrogates.
    if re.search(r"[\0\ud800-\udfff]", text):
        raise UsageError(f"The task ({name}) holds a NUL, or bytes that are not UTF-8.", "Type it again.")
    if not text.strip():
        raise UsageError(f"The task ({name}) is empty.", "Say what the agent should do, and when it is done.")
    return text


def inside(root: Path, path: Path) -> str | None:
    """The path as git names it, or None if it lies outside the working tree."""
    # realpath, because `resolve` raises on a loop of links.
    real, top = Path(os.path.realpath(path)), root.resolve()
    if not real.is_relative_to(top):
        return None
    relative = real.relative_to(top).as_posix()
    return None if ".git" in relative.lower().split("/") else relative


def read_repo_chosen(root: Path, name: str) -> bytes:
    """Read a prompt or list that the repo named, not the user. Refuses outside files and ones like `.env`."""
    real = inside(root, root / name)
    if real is None:
        raise UsageError(f"{name} leads outside the repository.", "To use that file, give it as TASK.")
    if not is_prose(real) and Path(real).name not in _JSON_LISTS:
        raise UsageError(f"{real} is not a markdown or text file.", "To use that file, give it as TASK.")
    if not (root / name).is_file():
        raise missing(name, root)
    return read(root / name, name)
