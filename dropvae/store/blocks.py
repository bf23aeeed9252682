"""How a snapshot is cut into blocks of whole columns. One task handles one block."""

from dataclasses import dataclass
from math import ceil
from typing import Self

from dropvae.grid import Grid

# The float32 bins of one block: 160×160×75 cells × 33 bins fit, and a worker stays under 1 GB.
BLOCK_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Blocks:
    """Equal blocks, numbered with y fastest. Those on the far edges may be cut short."""

    domain: tuple[int, int, int]
    columns: tuple[int, int]

    @classmethod
    def plan(cls, grid: Grid, bins: int, tile: tuple[int, int]) -> Self:
        """The fewest blocks within BLOCK_BYTES, made of whole tiles if a tile fits."""
        nx, ny, nz = grid.shape
        most = max(1, BLOCK_BYTES // (4 * max(bins, 16) * nz))
        tx, ty = min(tile[0], nx), min(tile[1], ny)
        if tx * ty > most:
            tx = ty = 1
        fitting = [
            cls(grid.shape, (bx, by))
            for bx in _widths(nx, tx)
            for by in _widths(ny, ty)
            if bx * by <= most
        ]
        return min(fitting, key=lambda b: (len(b), b.cells, sum(b.columns), b.columns))

    def __len__(self) -> int:
        return self.counts[0] * self.counts[1]

    @property
    def counts(self) -> tuple[int, int]:
        return ceil(self.domain[0] / self.columns[0]), ceil(self.domain[1] / self.columns[1])

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.columns, self.domain[2]

    @property
    def cells(self) -> int:
        return self.columns[0] * self.columns[1] * self.domain[2]

    def position(self, block: int) -> tuple[int, int]:
        return divmod(block, self.counts[1])

    def before(self, block: int, axis: int) -> int:
        """The neighbour at lower x (axis 0) or y (axis 1) in the periodic domain."""
        (i, j), (across, along) = self.position(block), self.counts
        return (i - 1) % across * along + j if axis == 0 else i * along + (j - 1) % along

    def slices(self, block: int) -> tuple[slice, slice]:
        (i, j), (bx, by), (nx, ny, _) = self.position(block), self.columns, self.domain
        return slice(i * bx, min((i + 1) * bx, nx)), slice(j * by, min((j + 1) * by, ny))


def _widths(cells: int, tile: int) -> set[int]:
    """For each number of blocks along an axis, the least width in whole tiles that covers it."""
    tiles = ceil(cells / tile)
    return {min(ceil(tiles / count) * tile, cells) for count in range(1, tiles + 1)}
