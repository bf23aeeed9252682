"""Commits finished snapshots as they arrive, grouping those that arrive close together."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Self

from dropvae.store.series import Record, Series, Staged

EVERY_S = 1.0  # a commit waits for the disk several times, which would dominate small snapshots


class Commits:
    def __init__(self) -> None:
        self._ready: dict[Series, list[Staged]] = defaultdict(list)
        self._last = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._commit()

    def add(self, store: Series, record: Record, folder: Path) -> None:
        self._ready[store].append(Staged(record, folder))
        if time.monotonic() - self._last > EVERY_S:
            self._commit()
            self._last = time.monotonic()

    def _commit(self) -> None:
        # Taken first, so that a commit that fails half way is left to recovery and not repeated.
        ready, self._ready = self._ready, defaultdict(list)
        for store, staged in ready.items():
            store.commit(staged)
