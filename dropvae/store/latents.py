"""``latents/<run>.zarr``: posterior means and their colours on the simulation's grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.store.cells import SnapshotCells
from dropvae.store.series import Layout, Record, Series
from dropvae.store.shards import Sharded, Small, content_digest, write_shard
from dropvae.store.slots import read_shard

_KEY = (0, 0, 0, 0)  # one shard holds a whole snapshot, with one chunk a block
_CLEAR = 255  # colours run from 0 to 254


class LatentStore(Series):
    kind = "latents"

    def arrays(self) -> list[Sharded]:
        return [_latent(self.layout), _rgb(self.layout)]

    def coordinates(self, records: Sequence[Record]) -> list[Small]:
        about = {"long_name": "latent dimension, shown as red, green, blue"}
        thresholds = np.array([r.threshold for r in records], np.float64)
        return [
            *self.layout.grid_coordinates(),
            Small("component", ("component",), np.arange(3), about),
            Small("threshold", ("time",), thresholds, {"units": "kg kg-1"}),
        ]

    def attributes(self) -> dict[str, Any]:
        return {"model": self.layout.model}


@dataclass(frozen=True)
class EncodedSnapshot:
    """Reads one snapshot's cells with their latents. Small enough to send to workers."""

    cells: SnapshotCells
    store: Path
    slot: int
    record: Record

    @property
    def time_s(self) -> float:
        return self.record.time_s

    @property
    def digest(self) -> str:
        """Changes with the cells, their carried variables or their latents."""
        cells = self.cells.record
        parts = cells.digest, cells.variables_digest, *cells.variables, self.record.digest
        return content_digest([part.encode() for part in parts])

    def latent(self, block: int, index: np.ndarray) -> np.ndarray:
        """The (cell, 3) latents at some (cell, 3) grid positions within a block."""
        layout = self.cells.layout
        with read_shard(_latent(layout), self.store, self.slot, self.record, _KEY) as shard:
            dense = shard.get((*layout.blocks.position(block), 0, 0))
        return dense.reshape(-1, 3).take(_offsets(layout, block, index), axis=0)

    def blocks(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each block that has cloud, with its cells' grid positions and latents."""
        for block in self.cells.cloudy_blocks:
            index = self.cells.index(block)
            yield block, index, self.latent(block, index)


def write_latents(
    layout: Layout, folder: Path, blocks: Iterable[tuple[int, np.ndarray, np.ndarray, np.ndarray]]
) -> str:
    """Stage a snapshot from (block, index, latent, rgb) of its cloudy blocks. Returns a digest."""
    latent_array, rgb_array = _latent(layout), _rgb(layout)
    dense_latent = np.full(latent_array.chunk, np.nan, np.float32)
    dense_rgb = np.full(rgb_array.chunk, _CLEAR, np.uint8)
    checksums = []
    with (
        write_shard(latent_array, folder, _KEY) as latent_shard,
        write_shard(rgb_array, folder, _KEY) as rgb_shard,
    ):
        for block, index, latent, rgb in blocks:
            starts = 3 * _offsets(layout, block, index)
            for shard, dense, values, clear in (
                (latent_shard, dense_latent, latent, np.nan),
                (rgb_shard, dense_rgb, np.rint(rgb * (_CLEAR - 1)), _CLEAR),
            ):
                # Component by component, because NumPy is slow on rows of three.
                for component, column in enumerate(values.T.astype(dense.dtype, copy=False)):
                    dense.reshape(-1)[component:][starts] = column
                checksums.append(shard.put((*layout.blocks.position(block), 0, 0), dense))
                dense.fill(clear)
    return content_digest(checksums)


def _offsets(layout: Layout, block: int, index: np.ndarray) -> np.ndarray:
    (x, y), (_, ny, nz) = layout.blocks.slices(block), layout.blocks.shape
    return (((index[:, 0] - x.start) * ny + index[:, 1] - y.start) * nz + index[:, 2]).astype(int)


def _on_grid(layout: Layout, name: str, attributes: dict[str, Any], **storage: Any) -> Sharded:
    (bx, by, nz), (across, along) = layout.blocks.shape, layout.blocks.counts
    shape, shard = (*layout.grid.shape, 3), (bx * across, by * along, nz, 3)
    dims = ("x", "y", "z", "component")
    return Sharded(name, dims, shape, shard, (bx, by, nz, 3), attributes, **storage)


def _latent(layout: Layout) -> Sharded:
    about = {"long_name": "posterior mean of the spectrum; NaN in clear air", "units": "1"}
    return _on_grid(layout, "latent", about)


def _rgb(layout: Layout) -> Sharded:
    about = {"long_name": "colour of the latent, from 0 to 1", "units": "1"}
    packing = {"scale_factor": 1 / (_CLEAR - 1), "_FillValue": _CLEAR}
    return _on_grid(layout, "rgb", about | packing, dtype="uint8", fill=_CLEAR)
