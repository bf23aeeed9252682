"""Putting off signals until work can stop cleanly."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager


@contextmanager
def catching(numbers: Sequence[int]) -> Iterator[list[int]]:
    """Yield a list that collects these signals. Only the main thread can catch them."""
    caught: list[int] = []
    before = {
        number: signal.signal(number, lambda received, _: caught.append(received))
        for number in (numbers if threading.current_thread() is threading.main_thread() else ())
    }
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
