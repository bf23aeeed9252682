"""The ridge along which latent density spreads, through time, from the first cloud to rain.

Latent space can bend so far that the largest drops face the smallest, and it bends differently
with each seed. So two places in it count as near when their spectra are.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from dropvae.analysis.sample import Sample, group_means, voxels
from dropvae.analysis.spectra import log_quantiles
from dropvae.bins import Bins

EARLY_SHARE = 0.05  # the first cloud: the snapshots that hold this share of a run's cells
FAR_SHARE = 0.03  # the ridge ends amid this share of the raining cells, those most unlike it
MOST_VOXELS = 4000
_SECTIONS = 24
_CENTRINGS = 4


@dataclass(frozen=True)
class Density:
    """The occupied voxels of latent space, with numbers of cells in each."""

    latent: np.ndarray  # (voxel, component): the mean
    shape: np.ndarray  # (voxel, quantile) of the mean spectrum
    gain: np.ndarray  # the rises from one snapshot to the next, summed over time and runs
    early: np.ndarray  # in the first cloud, and not raining
    raining: np.ndarray

    @classmethod
    def of(cls, cells: Sample, raining: np.ndarray, bins: Bins) -> Self:
        """From cells with the columns ``run`` and ``time_s``."""
        width = max(float(np.ptp(cells.latent, axis=0).max()) / 40, 1e-6)
        while (count := (voxel := voxels(cells.latent, width)).max() + 1) > MOST_VOXELS:
            width *= 1.3
        gain, early = np.zeros(count), np.zeros(count)
        for run in np.unique(cells.columns["run"]):
            rows = cells.columns["run"] == run
            times, snapshot = np.unique(cells.columns["time_s"][rows], return_inverse=True)
            in_time = np.bincount(
                snapshot * count + voxel[rows], cells.weight[rows], len(times) * count
            ).reshape(len(times), count)
            gain += np.diff(in_time, axis=0, prepend=0).clip(min=0).sum(axis=0)
            so_far = in_time.sum(axis=1).cumsum()
            early += in_time[: np.searchsorted(so_far, so_far[-1] * EARLY_SHARE) + 1].sum(axis=0)
        total, wet = (np.bincount(voxel, cells.weight * k, count) for k in (1, raining))
        early *= 1.000001 - wet / total  # never quite zero: a run of only rain has a start too
        latent = _means(voxel, cells.latent, cells.weight, count)
        spectrum = _means(voxel, cells.spectrum, cells.weight, count)
        return cls(latent, log_quantiles(spectrum, bins), gain, early, wet)


def trace_ridge(density: Density, points: int) -> tuple[np.ndarray, np.ndarray]:
    """The ridge as (point, component) latents, and how far along it each voxel lies, in 0..1.

    It is a principal curve (Hastie and Stuetzle 1989) with fixed ends: a line is cut into
    sections, and each moves to the middle of the density gained in it. All sections count alike,
    so rare rain shapes its stretch as much as common cloud does.
    """
    unlike = np.linalg.norm(
        density.shape - density.early @ density.shape / density.early.sum(), axis=1
    )
    far = np.quantile(unlike, 1 - FAR_SHARE, weights=density.raining, method="inverted_cdf")
    ends = np.array([density.early, density.raining * (unlike >= far)])
    ends /= ends.sum(axis=1, keepdims=True)

    def along(curve: np.ndarray) -> np.ndarray:
        return KDTree(evenly(curve, 513)).query(density.shape)[1] / 512

    def middles(values: np.ndarray, progress: np.ndarray) -> np.ndarray:
        section = np.rint(progress * _SECTIONS).astype(int)
        means = _means(section, values, density.gain, _SECTIONS + 1)
        means[[0, -1]] = ends @ values
        known = np.flatnonzero(np.isfinite(means[:, 0]))
        line = _between(np.linspace(0, _SECTIONS, points), known, means[known])
        # Mirrored through both ends, so that smoothing leaves them in place.
        padded = np.pad(line, ((points, points), (0, 0)), mode="reflect", reflect_type="odd")
        return gaussian_filter1d(padded, points / _SECTIONS, axis=0)[points:-points]

    progress = along(ends @ density.shape)
    for _ in range(_CENTRINGS):
        progress = along(middles(density.shape, progress))
    return middles(density.latent, progress), progress


def _means(group: np.ndarray, values: np.ndarray, weight: np.ndarray, groups: int) -> np.ndarray:
    return np.stack([group_means(group, column, weight, groups) for column in values.T], axis=1)


def _between(wanted: np.ndarray, places: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(wanted, places, column) for column in points.T], axis=1)


def arc_length(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def evenly(points: np.ndarray, count: int) -> np.ndarray:
    """Points at equal steps along the line through the given ones."""
    arc = arc_length(points)
    return _between(np.linspace(0, arc[-1], count), arc, points)
