"""Progress: a bar on a terminal or in a notebook, plain log lines in a batch job."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("dropvae")
LOG_EVERY_S = 30.0


@contextmanager
def progress(label: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the count by its argument."""
    if sys.stderr.isatty() or "ipykernel" in sys.modules:
        hidden = not log.isEnabledFor(logging.INFO)
        with tqdm(desc=label, total=total, initial=done, unit=f" {unit}", disable=hidden) as bar:
            yield bar.update
        return

    first, started = done, time.monotonic()
    logged = started

    def advance(count: int) -> None:
        nonlocal done, logged
        done, now = done + count, time.monotonic()
        if done > first and (done >= total or now - logged >= LOG_EVERY_S):
            logged, rate = now, (done - first) / max(now - started, 1e-9)
            left = tqdm.format_interval((total - done) / rate)
            log.info(f"{label}: {done:,}/{total:,} {unit}, {rate:,.1f}/s, {left} left")

    yield advance
