"""Winds at cell centres, for which a block needs one face from each neighbour before it.

Decoding a neighbour's chunks for that one face costs a few percent. So each task leaves its far
faces in the staging folder, and only a task that is ahead of its neighbour goes to the source.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dropvae.analysis.cells import to_centres
from dropvae.files import PARTIAL, replacing
from dropvae.sources.protocol import Plane, Reader
from dropvae.store.blocks import Blocks
from dropvae.store.variables import WINDS


@dataclass(frozen=True)
class Winds:
    reader: Reader
    blocks: Blocks
    block: int
    folder: Path

    def sharing(self, planes: Iterable[Plane]) -> Iterator[Plane]:
        """Pass the planes on, and leave the far faces of the winds among them."""
        for name, values in planes:
            axis = self._axis(name)
            if axis in (0, 1) and self.blocks.counts[axis] > 1:
                with replacing(self._path(self.block, axis), durable=False) as temporary:
                    np.save(temporary, values.take(-1, axis))
            yield name, values

    def centred(self, name: str, values: np.ndarray) -> np.ndarray:
        """Any variable that is not a wind on cell faces stays as it is."""
        axis = self._axis(name)
        return values if axis is None else to_centres(values, self._before(axis, values), axis)

    def _axis(self, name: int | str) -> int | None:
        return WINDS.index(name) if self.reader.staggered and name in WINDS else None

    def _before(self, axis: int, faces: np.ndarray) -> np.ndarray | float:
        """The wind on the block's near face, which its periodic neighbour holds."""
        if axis == 2:
            return 0.0  # no air passes through the surface
        if (neighbour := self.blocks.before(self.block, axis)) == self.block:
            return faces.take(-1, axis)
        if (path := self._path(neighbour, axis)).exists():
            return np.load(path)
        strip = list(self.blocks.slices(neighbour))
        strip[axis] = slice(strip[axis].stop - 1, strip[axis].stop)
        return self.reader.read(strip[0], strip[1], [WINDS[axis]], dsd=False)[1][0].take(0, axis)

    def _path(self, block: int, axis: int) -> Path:
        return self.folder / f"{WINDS[axis]}.{block}{PARTIAL}.npy"  # which no commit takes
