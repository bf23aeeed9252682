"""``fields/<run>.zarr``: every cell of every snapshot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.store.series import Layout, Record, Series
from dropvae.store.shards import Sharded, Small, content_digest, write_shard
from dropvae.store.variables import SHARD_VARIABLES


class FieldStore(Series):
    kind = "fields"

    def arrays(self) -> list[Sharded]:
        return [_dsd(self.layout), *([_state(self.layout)] if self.layout.units else [])]

    def coordinates(self, records: Sequence[Record]) -> list[Small]:
        names = list(self.layout.units)
        variable = [Small("variable", ("variable",), np.array(names))] if names else []
        return [*self.layout.grid_coordinates(), *self.layout.bin_coordinates(), *variable]

    def attributes(self) -> dict[str, Any]:
        return {"staggered": self.layout.staggered}


def write_fields(
    layout: Layout, folder: Path, block: int, dsd: np.ndarray, state: Mapping[str, np.ndarray]
) -> str:
    """Stage one block's (bin, x, y, z) and variables. Returns a digest of them."""
    key = (0, *layout.blocks.position(block), 0)
    with write_shard(_dsd(layout), folder, key) as shard:
        checksums = [shard.put((k, 0, 0, 0), plane) for k, plane in enumerate(dsd)]
    if state:
        places = list(layout.units)
        with write_shard(_state(layout), folder, key) as shard:
            checksums += [shard.put((places.index(n), 0, 0, 0), v) for n, v in state.items()]
    return content_digest(checksums)


def _planes(
    layout: Layout, name: str, dim: str, length: int, room: int, attributes: dict[str, Any]
) -> Sharded:
    block = layout.blocks.shape
    shape = (length, *layout.grid.shape)
    return Sharded(name, (dim, "x", "y", "z"), shape, (room, *block), (1, *block), attributes)


def _dsd(layout: Layout) -> Sharded:
    attributes = {
        "long_name": "liquid water mixing ratio in each size bin",
        "units": "kg kg-1",
        "coordinates": "diameter",
    }
    return _planes(layout, "dsd", "bin", len(layout.bins), len(layout.bins), attributes)


def _state(layout: Layout) -> Sharded:
    attributes = {"long_name": "other variables, as in the source", "variable_units": layout.units}
    return _planes(layout, "state", "variable", len(layout.units), SHARD_VARIABLES, attributes)
