"""Cloudy cells: which they are, and their normalised spectra."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Cells:
    """Cloudy cells of one block of columns, ordered by x, then y, then z."""

    spectrum: np.ndarray  # (cell, bin) float32, rows sum to 1
    mass: np.ndarray  # (cell,) float32, the summed bins in kg/kg
    index: np.ndarray  # (cell, 3) int32, position on the run's grid along x, y, z
    carried: dict[str, np.ndarray]  # (cell,) float32 each; winds are at cell centres

    def __len__(self) -> int:
        return len(self.mass)


def find_cloudy(dsd: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The flat indices and summed bins of the cells of (bin, ...) whose sum exceeds threshold."""
    mass = dsd.reshape(len(dsd), -1).sum(axis=0, dtype=np.float64)
    cloudy = np.flatnonzero(mass > threshold)
    return cloudy, mass[cloudy].astype(np.float32)


def unit_spectra(dsd: np.ndarray, cloudy: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The (cell, bin) spectra of some cells of (bin, ...), scaled to unit mass."""
    return np.ascontiguousarray((dsd.reshape(len(dsd), -1).take(cloudy, axis=1) / mass).T)


def to_centres(faces: np.ndarray, first: np.ndarray | float, axis: int) -> np.ndarray:
    """Average a wind from the face after each cell, given the face before the first cell."""
    along = np.moveaxis(faces, axis, 0)
    before = np.empty_like(along)
    before[0], before[1:] = first, along[:-1]
    return np.moveaxis((along + before) / 2, 0, axis)
