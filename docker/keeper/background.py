"""Runs a loop in a thread for the length of a `with` block."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def in_background(loop: Callable[[threading.Event], None]) -> Iterator[None]:
    """`loop` is given an event that is set when the block ends. The block does not wait for it."""
    done = threading.Event()
    threading.Thread(target=loop, args=(done,), daemon=True).start()
    try:
        yield
    finally:
        done.set()
