"""``fields/<run>.zarr``: every cell of every snapshot."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.store.series import Layout, Record, Series
from dropvae.store.shards import Sharded, ShardWriter, Small, content_digest, write_shard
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
    layout: Layout, folder: Path, block: int, planes: Iterable[tuple[int | str, np.ndarray]]
) -> str:
    """Stage one block's (x, y, z) planes, each with its bin's index or its variable's name.

    Returns a digest of them.
    """
    key, places, checksums = (0, *layout.blocks.position(block), 0), list(layout.units), {}
    with ExitStack() as stack:

        @cache
        def shard(array: Callable[[Layout], Sharded]) -> ShardWriter:
            return stack.enter_context(write_shard(array(layout), folder, key))

        for field, values in planes:
            array, place = (
                (_dsd, field) if isinstance(field, int) else (_state, places.index(field))
            )
            checksums[array is _state, field] = shard(array).put((place, 0, 0, 0), values)
    return content_digest([checksums[plane] for plane in sorted(checksums)])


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
