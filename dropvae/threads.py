"""Work in this process that libraries do outside the interpreter's lock, spread over its cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def threaded(function: Callable[[T], R], items: Iterable[T], most: int = 8) -> Iterator[R]:
    """``map`` on at most ``most`` threads. It runs only that far ahead, which bounds memory."""
    count = min(most, os.cpu_count() or 1)
    with ThreadPoolExecutor(count, "dropvae") as threads:
        submitted = (threads.submit(function, item) for item in items)
        waiting = deque(islice(submitted, count))
        while waiting:
            waiting.extend(islice(submitted, 1))
            yield waiting.popleft().result()
