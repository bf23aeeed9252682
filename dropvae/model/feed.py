"""The order in which cells reach the trainer: an endless stream of shuffled pieces."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

PIECE_CELLS = 8192


class Pieces(Protocol):
    """Cells in groups that are cheap to read. The cells of one piece are neighbours."""

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each piece."""

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """Unit-mass (cell, bin) float32, in the order asked. Called from a background thread."""


class ArrayPieces:
    """Pieces in memory: (row, column) arrays, each cut into pieces of at most ``size`` rows."""

    def __init__(self, arrays: np.ndarray | Sequence[np.ndarray], size: int = PIECE_CELLS) -> None:
        self._pieces = [
            np.asarray(array[start : start + size], np.float32)
            for array in ([arrays] if isinstance(arrays, np.ndarray) else arrays)
            for start in range(0, len(array), size)
        ]
        self.sizes = np.array([len(piece) for piece in self._pieces], dtype=np.int64)

    def read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return (self._pieces[i] for i in indices)


class Stream:
    """All pieces in a random order, then in another, for ever. A position is all its state."""

    def __init__(self, pieces: Pieces, columns: int, seed: int) -> None:
        self._pieces, self._seed = pieces, seed
        self._sizes = np.asarray(pieces.sizes, dtype=np.int64)
        self.columns = columns
        self.cells = int(self._sizes.sum())

    def read(self, start: int, stop: int, rows: int) -> np.ndarray:
        """The cells from position start to stop, padded with zeros to (rows, column)."""
        result = np.zeros((rows, self.columns), np.float32)
        spans = list(self._locate(start, stop)) if stop > start else []
        pieces = self._pieces.read([index for index, _ in spans]) if spans else ()
        for (_, first), piece in zip(spans, pieces, strict=True):
            part = piece[max(start - first, 0) : stop - first]
            result[max(first - start, 0) :][: len(part)] = part
        return result

    def _locate(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Each piece that overlaps these positions, and the position of its first cell."""
        for epoch in range(start // self.cells, (stop - 1) // self.cells + 1):
            rng = np.random.default_rng([self._seed, epoch])
            order = rng.permutation(np.flatnonzero(self._sizes))
            ends = epoch * self.cells + np.cumsum(self._sizes[order])
            firsts = ends - self._sizes[order]
            wanted = (ends > start) & (firsts < stop)
            yield from zip(order[wanted].tolist(), firsts[wanted].tolist(), strict=True)


def sample_cells(pieces: Pieces, columns: int, *, cells: int, reads: int) -> np.ndarray:
    """Up to ``cells`` cells in random order, from up to ``reads`` evenly spaced pieces."""
    filled = np.flatnonzero(pieces.sizes)
    if not len(filled):
        return np.empty((0, columns), np.float32)
    chosen = filled[np.linspace(0, len(filled) - 1, min(reads, len(filled))).round().astype(int)]
    share = min(1.0, cells / pieces.sizes[chosen].sum())
    rng = np.random.default_rng(0)  # every seed is judged on the same cells
    parts = [
        piece[rng.permutation(len(piece))[: int(np.ceil(share * len(piece)))]]
        for piece in pieces.read(chosen.tolist())
    ]
    return rng.permutation(np.concatenate(parts))[:cells]
