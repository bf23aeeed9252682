"""Progress: a bar on a terminal or in a notebook, plain log lines in a batch job."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("dropvae")
LOG_EVERY_S = 30.0


class _Stderr(logging.Handler):
    """Writes around any bar, to whatever stderr is now; notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        stamp = "" if _watched() else time.strftime("%Y-%m-%d %H:%M:%S ")
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        tqdm.write(f"{stamp}{level}{self.format(record)}", file=sys.stderr)


def show_log() -> None:
    """Send messages to stderr, unless the program has set up logging itself."""
    if not log.hasHandlers():
        log.addHandler(_Stderr())
        log.propagate = False
    if log.level == logging.NOTSET:
        log.setLevel(logging.INFO)


def _watched() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(label: str, total: int, unit: str, done: int = 0) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances the count by its argument."""
    if _watched():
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
