"""Parses JSON into objects that keep their line numbers, for errors, and their text, for rewriting."""

import json
import re
from typing import Any

from ralph_sandbox.core.errors import UsageError
from ralph_sandbox.core.text import one_line, split_lines

_TOKEN = re.compile(r'(?P<key>"(?:[^"\\]|\\.)*+")(?P<colon>\s*:)?|[{}]|\r\n?|\n')


class Object(dict[str, Any]):
    line: int
    key_lines: dict[str, int]
    copied_from: dict[str, "Object"]  # for a value that was copied here, the object that it came from
    place: tuple[str, slice]  # the file's text, and this object's part of it

    @property
    def source(self) -> str:
        return self.place[0][self.place[1]]

    def line_of(self, key: str) -> int:
        return self.key_lines.get(key, self.line)


def load(path: str, written: str) -> object:
    text = "\n".join(split_lines(written))
    objects: list[Object] = []  # in the order of their closing braces

    def keep(pairs: list[tuple[str, Any]]) -> Object:
        objects.append(Object(pairs))
        return objects[-1]

    try:
        # Not strict: a tab typed inside a string has only one meaning.
        document = json.loads(text, object_pairs_hook=keep, strict=False)
    except json.JSONDecodeError as error:
        raise _syntax_error(path, text, error) from None
    except (RecursionError, ValueError):
        cause = f"{path}:1: it is nested too deeply, or a number is too long."
        raise UsageError(cause, "Correct it.") from None
    _locate(path, written, objects)
    return document


def _locate(path: str, text: str, objects: list[Object]) -> None:
    line, closing = 1, iter(objects)
    open_objects: list[tuple[int, dict[str, int], int]] = []
    for token in _TOKEN.finditer(text):
        if token[0] == "{":
            open_objects.append((line, {}, token.start()))
        elif token[0] == "}":
            closed = next(closing)
            closed.line, closed.key_lines, start = open_objects.pop()
            closed.place, closed.copied_from = (text, slice(start, token.end())), {}
        elif token["colon"]:
            key, keys = json.loads(token["key"], strict=False), open_objects[-1][1]
            if key in keys:
                raise UsageError(f'{path}:{line}: "{one_line(key, 60)}" is given twice.', "Keep one.")
            keys[key] = line
        line += token[0].replace("\r\n", "\n").replace("\r", "\n").count("\n")


def _syntax_error(path: str, text: str, error: json.JSONDecodeError) -> UsageError:
    before, rest = text[: error.pos].rstrip(), text[error.pos :]
    line, cause = error.lineno, f"this is not JSON ({error.msg.removesuffix(' at').lower()})"
    if before.endswith(",") and rest.startswith(("]", "}")):
        line, cause = before.count("\n") + 1, "JSON allows no comma after the last item"
    elif re.match(r",\s*[\]}]", rest):  # where Python 3.13 points
        cause = "JSON allows no comma after the last item"
    elif rest.startswith(("//", "/*", "#", "```")):
        cause = "JSON allows no comments, titles or code fences"
    elif rest.startswith(("'", "\u201c", "\u2018")):
        cause = 'JSON needs straight double quotes (")'
    elif not text.strip():
        cause = "the file is empty"
    return UsageError(f"{path}:{line}: {cause}.", "Correct that line.")
