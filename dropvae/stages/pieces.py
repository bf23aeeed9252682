"""The cells that training sees: which are held out, and how they are read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from dropvae.cluster.pool import Pool
from dropvae.files import read_json
from dropvae.store.cells import CHUNK_CELLS, SnapshotCells
from dropvae.store.output import Output
from dropvae.threads import threaded

HOLD_OUT = 10  # one block in this many
PIECES_A_TASK = 16

Study = Mapping[str, Sequence[SnapshotCells]]  # by run
BlockKey = tuple[str, float, int]  # run, time, block
_Piece = tuple[SnapshotCells, int, int, slice]  # block, chunk, and rows within that chunk


@dataclass(frozen=True)
class Rows:
    """Cells that follow one another in a block: a slab of columns."""

    snapshot: SnapshotCells
    block: int
    start: int
    stop: int


def current_cells(output: Output, runs: Sequence[str], threshold: float) -> Study:
    """Each run's snapshots, less any that could not be redone for this threshold."""
    return {
        run: [s for s in output.cells(run).snapshots() if s.record.threshold == threshold]
        for run in runs
    }


def split(study: Study) -> tuple[list[Rows], list[Rows], dict[BlockKey, int]]:
    """Training rows, validation rows, and the first validation row of each block that has any.

    Whole blocks are held out, spread over runs, times and places. A study with too few blocks
    for that gives up the last slab of columns of each.
    """
    blocks = [(run, s, b) for run in sorted(study) for s in study[run] for b in s.cloudy_blocks]
    # Steps of the golden ratio never fall in step with the number of blocks in a snapshot.
    rank = np.argsort(np.argsort((0.12 + np.arange(len(blocks)) * (5**0.5 - 1) / 2) % 1))
    training, validation, firsts = [], [], {}
    for (run, snapshot, block), place in zip(blocks, rank, strict=True):
        count = snapshot.record.counts[block]
        if len(blocks) < HOLD_OUT:
            first = count - count // HOLD_OUT
        else:
            first = 0 if place < len(blocks) // HOLD_OUT else count
        if first:
            training.append(Rows(snapshot, block, 0, first))
        if first < count:
            validation.append(Rows(snapshot, block, first, count))
            firsts[run, snapshot.record.time_s, block] = first
    return training, validation, firsts


def held_out(output: Output) -> dict[BlockKey, int]:
    """The first row, in each block that has any, that validated the present model."""
    path = output.state / "train.json"
    entries = read_json(path)["held_out"] if path.exists() else []
    return {(run, time_s, block): first for run, time_s, block, first in entries}


class StoredPieces:
    """The trainer's view of stored cells, read by Dask workers or by threads of this process."""

    def __init__(self, rows: Sequence[Rows], pool: Pool, platform: str = "cpu") -> None:
        self._pieces: list[_Piece] = []
        for part in rows:
            for chunk in range(part.start // CHUNK_CELLS, ceil(part.stop / CHUNK_CELLS)):
                offset = chunk * CHUNK_CELLS
                within = slice(max(part.start - offset, 0), min(part.stop - offset, CHUNK_CELLS))
                self._pieces.append((part.snapshot, part.block, chunk, within))
        self.sizes = np.array([rows.stop - rows.start for *_, rows in self._pieces], np.int64)
        # Receiving cells from workers takes one thread longer than a GPU takes to use them.
        feed, suitable = pool.settings.feed, pool.started and platform == "cpu"
        self._pool = pool if feed == "workers" or (feed == "auto" and suitable) else None

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        groups = [
            [self._pieces[i] for i in indices[start : start + PIECES_A_TASK]]
            for start in range(0, len(indices), PIECES_A_TASK)
        ]
        if self._pool:
            ahead = 32  # tasks, which bounds the cells in flight to half a gigabyte
            results: Iterator[list[np.ndarray]] = self._pool.map(
                "read-cells", _read, [(group,) for group in groups], ahead
            )
        else:
            results = threaded(_read, groups, 16)
        for arrays in results:
            yield from arrays


def _read(pieces: list[_Piece]) -> list[np.ndarray]:
    return [
        spectra[rows]
        for snapshot, block, chunk, rows in pieces
        for spectra in snapshot.spectra(block, [chunk])
    ]
