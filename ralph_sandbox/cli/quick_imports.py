"""Shortens the wait for a run to start, of which loading the controller is the largest part."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports() -> Iterator[None]:
    """Within the block, no garbage is collected, and `rich` cannot be imported.

    structlog loads rich and pygments if it can, for a coloured renderer that the run's JSON log never uses.
    """
    hide_rich = "rich" not in sys.modules
    if hide_rich:
        sys.modules["rich"] = None  # type: ignore[assignment]  # Python's way to make an import fail
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # modules last to the end, so no later collection needs to search them
        gc.enable()
        if hide_rich:
            del sys.modules["rich"]
