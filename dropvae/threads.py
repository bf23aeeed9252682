"""Work in this process that libraries do outside the interpreter's lock, spread over its cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import islice
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


def threaded(function: Callable[[T], R], items: Iterable[T], most: int = 8) -> Iterator[R]:
    """``map`` on at most ``most`` threads. It runs only that far ahead, which bounds memory."""
    from dask.system import CPU_COUNT  # those of the job, not of the node

    count = min(most, CPU_COUNT)
    with ThreadPoolExecutor(count, "dropvae") as threads:
        submitted = (threads.submit(function, item) for item in items)
        waiting = deque(islice(submitted, count))
        while waiting:
            waiting.extend(islice(submitted, 1))
            yield waiting.popleft().result()


def in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS's own threads gain nothing on small matrices, and their number changes the rounding.

    The setting belongs to the whole process, so other threads leave it alone.
    """
    return _libraries().limit(limits=1, user_api="blas") if in_main_thread() else nullcontext()


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()  # those loaded by now, among which is NumPy's
