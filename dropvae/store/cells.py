"""``cells/<run>.zarr``: the cloudy cells of each block, padded with unstored chunks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np

from dropvae.analysis.cells import Cells
from dropvae.store.series import Layout, Record, Series
from dropvae.store.shards import Sharded, ShardReader, Small, content_digest, write_shard
from dropvae.store.slots import read_shard
from dropvae.store.variables import SHARD_VARIABLES

CHUNK_CELLS = 8192  # 1 MB of spectra: the unit that training mixes
POSITION = ("ix", "iy", "iz")
_OWN_UNITS = {"mass": "kg kg-1"} | dict.fromkeys(POSITION, "1")


class CellStore(Series):
    kind = "cells"

    def arrays(self) -> list[Sharded]:
        return [_spectrum(self.layout), _scalar(self.layout)]

    def coordinates(self, records: Sequence[Record]) -> list[Small]:
        counts = np.array([r.counts for r in records], np.int64)
        counts = counts.reshape(len(records), len(self.layout.blocks))
        thresholds = np.array([r.threshold for r in records], np.float64)
        return [
            *self.layout.grid_coordinates(),
            *self.layout.bin_coordinates(),
            Small("quantity", ("quantity",), np.array(_quantities(self.layout))),
            Small("count", ("time", "block"), counts, {"long_name": "cloudy cells", "units": "1"}),
            Small("threshold", ("time",), thresholds, {"units": "kg kg-1"}),
        ]

    def snapshots(self) -> list["SnapshotCells"]:
        return [SnapshotCells(self.path, self.layout, *item) for item in enumerate(self.records)]


@dataclass(frozen=True)
class SnapshotCells:
    """Reads the cloudy cells of one snapshot, block by block. Small enough to send to workers."""

    store: Path
    layout: Layout
    slot: int
    record: Record

    @property
    def cloudy_blocks(self) -> list[int]:
        return [block for block, count in enumerate(self.record.counts) if count]

    def chunks(self, block: int) -> int:
        return ceil(self.record.counts[block] / CHUNK_CELLS)

    def spectra(self, block: int, chunks: Iterable[int] | None = None) -> Iterator[np.ndarray]:
        """The (cell, bin) spectra of a block, one chunk at a time."""
        count = self.record.counts[block]
        with self._shard(_spectrum(self.layout), block) as shard:
            for chunk in range(self.chunks(block)) if chunks is None else chunks:
                yield shard.get((0, chunk, 0))[0, : count - chunk * CHUNK_CELLS]

    def spectrum(self, block: int) -> np.ndarray:
        """All (cell, bin) spectra of a block."""
        out = np.empty((self.chunks(block), CHUNK_CELLS, len(self.layout.bins)), np.float32)
        with self._shard(_spectrum(self.layout), block) as shard:
            for chunk, rows in enumerate(out):
                shard.get((0, chunk, 0), rows)
        return out.reshape(-1, out.shape[-1])[: self.record.counts[block]]

    def scalars(self, block: int, names: Sequence[str]) -> np.ndarray:
        """(name, cell) for ``mass``, ``ix``, ``iy``, ``iz`` or carried variables."""
        places = _quantities(self.layout)
        out = np.empty((len(names), self.chunks(block), CHUNK_CELLS), np.float32)
        with self._shard(_scalar(self.layout), block) as shard:
            for row, chunk in np.ndindex(out.shape[:2]):
                shard.get((0, places.index(names[row]), chunk), out[row, chunk])
        return out.reshape(len(names), -1)[:, : self.record.counts[block]]

    def index(self, block: int) -> np.ndarray:
        """The (cell, 3) positions on the run's grid."""
        return self.scalars(block, POSITION).T.astype(np.int32)

    def read(self, block: int) -> Cells:
        mass, *carried = self.scalars(block, ("mass", *self.record.variables))
        named = dict(zip(self.record.variables, carried, strict=True))
        return Cells(self.spectrum(block), mass, self.index(block), named)

    def _shard(self, array: Sharded, block: int) -> AbstractContextManager[ShardReader]:
        return read_shard(array, self.store, self.slot, self.record, (block, 0, 0))


def write_spectra(
    layout: Layout, folder: Path, block: int, parts: Iterable[np.ndarray]
) -> list[bytes]:
    """Stage one block's (cell, bin) spectra, which come in parts of any length."""
    checksums: list[bytes] = []
    chunk, filled = np.empty((CHUNK_CELLS, len(layout.bins)), np.float32), 0
    with write_shard(_spectrum(layout), folder, (block, 0, 0)) as shard:
        for part in parts:
            for rows in np.split(part, range(CHUNK_CELLS - filled, len(part), CHUNK_CELLS)):
                chunk[filled : filled + len(rows)] = rows
                filled = (filled + len(rows)) % CHUNK_CELLS
                if not filled:
                    checksums.append(shard.put((0, len(checksums), 0), chunk))
        if filled:
            checksums.append(shard.put((0, len(checksums), 0), chunk[:filled]))
    return checksums


def write_scalars(
    layout: Layout,
    folder: Path,
    block: int,
    scalars: Mapping[str, np.ndarray],
    spectra: list[bytes],
) -> tuple[str, str]:
    """Stage the rest of a block's cells, given the checksums from `write_spectra`.

    Returns a digest of the cells and one of their carried variables.
    """
    own, carried, places = list(spectra), list[bytes](), _quantities(layout)
    with write_shard(_scalar(layout), folder, (block, 0, 0)) as shard:
        for name, values in scalars.items():
            for chunk, start in enumerate(range(0, len(values), CHUNK_CELLS)):
                rows = values[start : start + CHUNK_CELLS]
                checksum = shard.put((0, places.index(name), chunk), rows)
                (own if name in _OWN_UNITS else carried).append(checksum)
    return content_digest(own), content_digest(carried)


def _quantities(layout: Layout) -> list[str]:
    return [*_OWN_UNITS, *layout.units]


def _room(layout: Layout) -> int:
    return ceil(layout.blocks.cells / CHUNK_CELLS) * CHUNK_CELLS


def _spectrum(layout: Layout) -> Sharded:
    room, bins = _room(layout), len(layout.bins)
    return Sharded(
        "spectrum",
        ("block", "cell", "bin"),
        (len(layout.blocks), room, bins),
        (1, room, bins),
        (1, CHUNK_CELLS, bins),
        {"long_name": "share of the mass in each bin", "units": "1", "coordinates": "diameter"},
    )


def _scalar(layout: Layout) -> Sharded:
    room = _room(layout)
    return Sharded(
        "scalar",
        ("block", "quantity", "cell"),
        (len(layout.blocks), len(_quantities(layout)), room),
        (1, len(_OWN_UNITS) + SHARD_VARIABLES, room),
        (1, 1, CHUNK_CELLS),
        {
            "long_name": "summed bins, grid indices and variables at the cell centre",
            "quantity_units": _OWN_UNITS | layout.units,
        },
    )
