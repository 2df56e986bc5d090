"""Shortens the wait for a command to start, of which loading its modules is the largest part."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """For a block of imports. What they create lasts to the end, so later collections skip it too."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def without_rich() -> Iterator[None]:
    """Within the block, `rich` cannot be imported, unless it has been already.

    structlog loads rich and pygments if it can, for a coloured renderer that the run's JSON log never uses,
    and has no switch for that. The API leaves `rich` alone, since its caller may want that renderer.
    """
    hide = "rich" not in sys.modules
    if hide:
        sys.modules["rich"] = None  # type: ignore[assignment]  # Python's way to make an import fail
    try:
        yield
    finally:
        if hide:
            del sys.modules["rich"]
