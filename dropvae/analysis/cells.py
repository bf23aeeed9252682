"""Cloudy cells: which they are, and their normalised spectra."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

SLAB_CELLS = 2**15  # summing them leaves them in the cache, where the cloudy ones are then picked


@dataclass(frozen=True)
class Cells:
    """Cloudy cells of one block of columns, ordered by x, then y, then z."""

    spectrum: np.ndarray  # (cell, bin) float32, rows sum to 1
    mass: np.ndarray  # (cell,) float32, the summed bins in kg/kg
    index: np.ndarray  # (cell, 3) int32, position on the run's grid along x, y, z
    carried: dict[str, np.ndarray]  # (cell,) float32 each; winds are at cell centres

    def __len__(self) -> int:
        return len(self.mass)


def cloudy_cells(
    dsd: np.ndarray, threshold: float
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The cells of float32 (bin, ...) whose float64 sum exceeds the threshold, slab by slab.

    Yields their flat indices, their (cell, bin) spectra at unit mass, and their summed bins.
    """
    bins = dsd.reshape(len(dsd), -1)
    # A float32 sum is four times as fast, and rules out all that lies beyond its rounding.
    nearly = np.float64(threshold * (1 - len(bins) * 2.0**-22))
    for start in range(0, bins.shape[1], SLAB_CELLS):
        rough = bins[:, start : start + SLAB_CELLS].sum(axis=0)
        index = start + np.flatnonzero(rough > nearly)
        spectra = bins.take(index, axis=1)
        mass = spectra.sum(axis=0, dtype=np.float64)
        if not (cloudy := mass > threshold).all():
            index, spectra, mass = index[cloudy], spectra[:, cloudy], mass[cloudy]
        if len(index):
            mass = mass.astype(np.float32)
            yield index, (spectra / mass).T, mass


def to_centres(faces: np.ndarray, first: np.ndarray | float, axis: int) -> np.ndarray:
    """Average a wind from the face after each cell, given the face before the first cell."""
    along = np.moveaxis(faces, axis, 0)
    before = np.empty_like(along)
    before[0], before[1:] = first, along[:-1]
    return np.moveaxis((along + before) / 2, 0, axis)
