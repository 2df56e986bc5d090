"""Finds the files that a run was given to work from, among those that an iteration deleted."""

import posixpath
import re
from collections.abc import Collection

# A folder that a Ralph tool keeps for one loop's prompt, list and specs.
_OWN_FOLDER = re.compile(r"(?:.*?/)??(?:\.?ralph|\.kiro|\.specify|\.taskmaster|specs/[^/]+)/")


def given_files(
    deleted: Collection[str], left: Collection[str], named: Collection[str], prompt: str, folder: str
) -> list[str]:
    """The deleted files to put back.

    `named` are the prompt's file and the task list, `prompt` is its text, and `left` is what remains. One
    spec may be deleted on purpose, so a folder of specs is restored only if it was emptied or a named file is
    gone.
    """
    folders = {found[0] for path in named if (found := _OWN_FOLDER.match(path))}
    if re.search(r"(?<![\w/-])(?:\./)?specs/", prompt):
        folders.add(posixpath.join(folder, "specs/"))
    if not any(path in deleted for path in named):
        folders = {each for each in folders if not any(path.startswith(each) for path in left)}
    return sorted(path for path in deleted if path in named or path.startswith(tuple(folders)))
