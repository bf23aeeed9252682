"""Bounded samples of cloudy cells, whose weights make their sums unbiased."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

RARITY_VOXEL = 0.25  # in latent units, of which the prior's standard deviation is one


@dataclass(frozen=True)
class Sample:
    latent: np.ndarray  # (cell, component)
    spectrum: np.ndarray  # (cell, bin)
    mass: np.ndarray  # (cell,) kg/kg
    index: np.ndarray  # (cell, 3) along x, y, z
    weight: np.ndarray  # (cell,) how many cells each stands for
    columns: dict[str, np.ndarray]  # (cell,) each: carried variables and the like

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: np.ndarray) -> Self:
        arrays = (self.latent, self.spectrum, self.mass, self.index, self.weight)
        latent, spectrum, mass, index, weight = (a[rows] for a in arrays)
        columns = {name: values[rows] for name, values in self.columns.items()}
        return type(self)(latent, spectrum, mass, index, weight, columns)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One sample of all parts. A column is NaN in the parts that lack it."""
        names = dict.fromkeys(name for part in parts for name in part.columns)
        return cls(
            np.concatenate([part.latent for part in parts]),
            np.concatenate([part.spectrum for part in parts]),
            np.concatenate([part.mass for part in parts]),
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.weight for part in parts]),
            {name: np.concatenate([part.column(name) for part in parts]) for name in names},
        )

    def column(self, name: str) -> np.ndarray:
        return self.columns.get(name, np.full(len(self), np.nan, np.float32))

    def thinned(self, size: int, rng: np.random.Generator) -> Self:
        """At most ``size`` cells, drawn evenly."""
        if len(self) <= size:
            return self
        kept = self[np.sort(rng.choice(len(self), size, replace=False))]
        return replace(kept, weight=kept.weight * (len(self) / size))


def voxels(latent: np.ndarray, width: float) -> np.ndarray:
    """(cell,) numbers from 0, equal for the latents that share a cube of this width."""
    cube = np.floor(latent[:, :3] / width).clip(-(2**19), 2**19 - 1).astype(np.int64)
    key = sum(cube[:, axis] << 20 * axis for axis in range(cube.shape[1]))
    return np.unique(key, return_inverse=True)[1]


def importance(latent: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Favour rare spectra, so that early rain is seen, and wet cells, which carry the flux."""
    voxel = voxels(latent, RARITY_VOXEL)
    return np.sqrt(len(voxel) / np.bincount(voxel))[voxel] * (1 + mass / mass.mean())


class Reservoir:
    """Priority sampling (Duffield, Lund and Thorup 2007) from a stream of blocks.

    While the cells fit, it holds them all, each with weight 1.
    """

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._rng = size, np.random.default_rng(seed)
        self._kept: list[Sample] = []
        self._importance = self._priority = np.empty(0)

    def add(self, cells: Sample) -> None:
        favour = importance(cells.latent, cells.mass) if len(cells) else np.empty(0)
        priority = favour / (1 - self._rng.random(len(cells)))
        rows = _largest(priority, self._size + 1)
        favour = np.concatenate([self._importance, favour[rows]])
        priority = np.concatenate([self._priority, priority[rows]])
        joined = Sample.join([*self._kept, cells[rows]])
        rows = _largest(priority, self._size + 1)
        self._kept, self._importance, self._priority = [joined[rows]], favour[rows], priority[rows]

    def sample(self) -> Sample:
        (kept,) = self._kept
        if len(kept) <= self._size:
            return kept
        # The best priority that is left out sets the chance that each of the others had.
        rows = np.delete(np.arange(len(kept)), self._priority.argmin())
        chance = np.minimum(1, self._importance[rows] / self._priority.min())
        return replace(kept[rows], weight=(kept.weight[rows] / chance).astype(np.float32))


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    if len(values) <= count:
        return np.arange(len(values))
    return np.sort(np.argpartition(values, -count)[-count:])


def group_means(
    group: np.ndarray, values: np.ndarray, weight: np.ndarray, groups: int
) -> np.ndarray:
    """The weighted mean of the finite (cell,) values in each group; NaN where it has none."""
    known = np.isfinite(values)
    group, values, weight = group[known], values[known], weight[known]
    total = np.bincount(group, weight, groups)
    sums = np.bincount(group, weight * values, groups)
    return np.divide(sums, total, out=np.full(groups, np.nan), where=total > 0)
