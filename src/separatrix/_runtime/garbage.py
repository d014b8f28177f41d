"""Sparing Python's garbage collector searches that would find next to nothing."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused(*, leaves_garbage: bool = False) -> Iterator[None]:
    """For a block that makes many lasting objects. They are searched at most once, and not again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        if leaves_garbage or gc.get_freeze_count():  # What the program has frozen must stay so.
            gc.collect(generation=1)
        else:  # These two move every object to the oldest generation without a search.
            gc.freeze()
            gc.unfreeze()
