"""Reads a project's Dockerfile and the files that it copies.

A build runs outside the gateway, so all that goes into it must be something `trust` can show. The context
is therefore never a folder, only the files that the Dockerfile names one by one. It also keeps an ignored
`.env` from reaching the sandbox through `COPY . .`.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import decode, split_lines

# Lock files fit many times over; the whole context is held in memory and hashed on every run.
MAX_FILE_BYTES = 20 << 20


@dataclass(frozen=True)
class Dockerfile:
    instructions: tuple[str, ...]  # one line each, without comments
    images: tuple[str, ...]  # those named after FROM, other than stages and variables
    files: dict[str, bytes] = field(repr=False)  # what COPY and ADD take, by path from its folder


def read_dockerfile(path: Path) -> Dockerfile:
    instructions: list[str] = []
    images: list[str] = []
    files: dict[str, bytes] = {}
    stages = {"scratch"}
    for number, line in _lines(path):
        instructions.append(line)
        where = f"{path}:{number}"
        keyword, flags, words = _parse(line)
        if needs := _buildkit_feature(keyword, flags, words):
            raise UsageError(
                f"{where}: {needs} needs BuildKit, and ralph-sandbox uses the classic builder.",
                "Build the image with `docker build`, and name it in image.base.",
            )
        if keyword == "FROM" and words:
            if words[0].lower() not in stages and "$" not in words[0]:
                images.append(words[0])
            stages.update(word.lower() for word in words[2:])
        elif keyword in ("COPY", "ADD") and "--from" not in flags:
            files.update(_source(path.parent, name, where) for name in words[:-1] if "://" not in name)
    if not any(is_from(line) for line in instructions):
        raise UsageError(f"{path} has no FROM line.", "Start it with one, such as: FROM node:22")
    return Dockerfile(tuple(instructions), tuple(dict.fromkeys(images)), files)


def is_from(instruction: str) -> bool:
    return instruction.split()[0].upper() == "FROM"


def _lines(path: Path) -> list[tuple[int, str]]:
    """Each instruction, with its continuation lines joined, and the number of its first line."""
    try:
        text = decode(path.read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"Could not read {path}: {error.strerror}.", "Check image.dockerfile.") from None
    found: list[tuple[int, str]] = []
    continued = False
    for number, line in enumerate(split_lines(text), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        first, before = found.pop() if continued else (number, "")
        continued = line.rstrip().endswith("\\")
        found.append((first, before + (line.rstrip()[:-1] if continued else line)))
    return [(number, line.strip()) for number, line in found if line.strip()]


def _parse(instruction: str) -> tuple[str, list[str], list[str]]:
    keyword, *words = instruction.split()
    flags = []
    while words and words[0].startswith("--"):
        flags.append(words.pop(0).partition("=")[0])
    try:
        listed = json.loads(" ".join(words))
    except ValueError:
        listed = None
    return keyword.upper(), flags, [str(word) for word in listed] if isinstance(listed, list) else words


def _buildkit_feature(keyword: str, flags: list[str], words: list[str]) -> str | None:
    if keyword not in ("RUN", "COPY", "ADD"):
        return None
    if any(re.match(r"<<-?['\"]?[A-Za-z]", word) for word in words):
        return "a here-document"
    return next((f"{keyword} {flag}" for flag in flags if flag not in ("--from", "--chown")), None)


def _source(folder: Path, name: str, where: str) -> tuple[str, bytes]:
    relative = Path(name.lstrip("/"))
    path = folder.resolve() / relative
    if set(name) & set("*?[$") or path.is_dir():
        raise UsageError(
            f"{where}: {name} is a folder or a pattern, and only single files can be copied.",
            "Name each file. The project itself is at /workspace when it runs, so it needs no COPY.",
        )
    # Resolving changes a path that has `..` or a symbolic link in it.
    if path.resolve() != path or not path.is_file():
        raise UsageError(
            f"{where}: {name} is not a regular file in {folder}.", "Put it beside the Dockerfile."
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UsageError(f"{where}: {name} is over {MAX_FILE_BYTES >> 20} MB.", "Download it in a RUN step.")
    try:
        return relative.as_posix(), path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"{where}: could not read {name}: {error.strerror}.", "Check its permissions."
        ) from None
