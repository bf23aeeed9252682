"""The distance from cloudy cells to clear air, a sign of how exposed they are to entrainment."""

import numpy as np

from dropvae.grid import Grid

FARTHEST_M = 1000.0  # deeper cells, and all cells of a domain without clear air, are given this
_RING = 64  # neighbouring columns looked at in one step


class CloudMask:
    """One bit a cell, filled block by block."""

    def __init__(self, grid: Grid) -> None:
        nx, ny, nz = grid.shape
        self._grid = grid
        self._bits = np.zeros((nz, -(-nx * ny // 8)), np.uint8)

    def add(self, index: np.ndarray) -> None:
        """Mark (cell, 3) positions as cloudy, each at most once."""
        column = index[:, 0].astype(np.int64) * self._grid.shape[1] + index[:, 1]
        byte = index[:, 2].astype(np.int64) * self._bits.shape[1] + (column >> 3)
        np.add.at(self._bits.reshape(-1), byte, (128 >> (column & 7)).astype(np.uint8))

    def distance_m(self, index: np.ndarray) -> np.ndarray:
        """From the centres of some cells to that of the nearest clear cell, in three dimensions.

        The sides are periodic; the ground and the lid are not edges. A sweep up and a sweep down
        carry each column's last clear height, so only one level is ever unpacked.
        """
        nx, ny, nz = self._grid.shape
        offsets, apart2 = self._offsets()
        best2 = np.full(len(index), FARTHEST_M**2)
        at_level = [np.flatnonzero(index[:, 2] == level) for level in range(nz)]
        for levels in (range(nz), reversed(range(nz))):
            clear_m = np.full((nx, ny), np.inf)
            for level in levels:
                z_m, rows = self._grid.z_m[level], at_level[level]
                cloudy = np.unpackbits(self._bits[level], count=nx * ny).reshape(nx, ny)
                clear_m[cloudy == 0] = z_m
                for start in range(0, len(offsets), _RING):
                    rows = rows[best2[rows] > apart2[start]]
                    if not len(rows):
                        break
                    ring = slice(start, start + _RING)
                    x = (index[rows, 0, None] + offsets[ring, 0]) % nx
                    y = (index[rows, 1, None] + offsets[ring, 1]) % ny
                    found2 = ((clear_m[x, y] - z_m) ** 2 + apart2[ring]).min(axis=1)
                    best2[rows] = np.minimum(best2[rows], found2)
        return np.sqrt(best2).astype(np.float32)

    def _offsets(self) -> tuple[np.ndarray, np.ndarray]:
        """Steps to the columns within reach, nearest first, and their squared lengths."""
        spacing_m = np.array(self._grid.spacing_m[:2])
        x, y = np.minimum(FARTHEST_M // spacing_m, np.array(self._grid.shape[:2]) // 2).astype(int)
        offsets = np.mgrid[-x : x + 1, -y : y + 1].reshape(2, -1).T
        apart2 = ((offsets * spacing_m) ** 2).sum(axis=1)
        order = np.argsort(apart2, kind="stable")
        return offsets[order], apart2[order]
