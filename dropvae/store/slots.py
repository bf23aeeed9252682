"""Reading beside a writer, whose commits can put another snapshot into a slot on the time axis."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from dropvae.errors import DropvaeError
from dropvae.store.series import Record, Series
from dropvae.store.shards import Sharded, ShardReader


def check_slot(store: Path, slot: int, record: Record) -> None:
    """Call after reading: a commit takes a slot out of the ledger before it touches its shards."""
    now = []
    with suppress(FileNotFoundError):
        ledger = Series.ledger_of(store).stat()
        now = _records(store, (ledger.st_ino, ledger.st_mtime_ns, ledger.st_size))
    if slot >= len(now) or now[slot].content != record.content:
        raise DropvaeError(
            f"{store}: the snapshot at {record.time_s:g} s has been moved, redone or removed since "
            "this was opened; open it again"
        )


@contextmanager
def read_shard(
    array: Sharded, store: Path, slot: int, record: Record, key: tuple[int, ...]
) -> Iterator[ShardReader]:
    path = store / array.name / ".".join(map(str, ("c", slot, *key)))
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        finally:
            check_slot(store, slot, record)
        yield ShardReader(array, file)


@lru_cache(maxsize=64)
def _records(store: Path, _version: tuple[int, ...]) -> list[Record]:
    return Series(store).records
