"""Regimes: groups of rows that lie apart in a latent space, and what sets each apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

ANCHORS = 4000  # rows that are clustered; all others join the regime of the nearest
NOTABLE = 0.75  # standard deviations from the overall mean at which a variable names a regime


@dataclass(frozen=True)
class Regimes:
    """Regimes are numbered from 1, the largest first."""

    anchors: np.ndarray  # (anchor, component)
    labels: np.ndarray  # (anchor,)
    spread: np.ndarray  # (component,), the unit of distance

    def assign(self, latent: np.ndarray) -> np.ndarray:
        return self.labels[KDTree(self.anchors / self.spread).query(latent / self.spread)[1]]


def find_regimes(
    latent: np.ndarray,
    normalised: np.ndarray,
    *,
    smallest_share: float = 0.02,
    most: int = 7,
    count: int | None = None,
    seed: int = 0,
) -> Regimes:
    """Dense groups of latents with gaps between them (HDBSCAN), or ``count`` Gaussian ones.

    Every leg of a flight is such a group, so those most alike in their (row, variable) values
    are merged until no more than ``most`` are left, and all of them differ notably.
    """
    from sklearn.cluster import HDBSCAN
    from sklearn.mixture import GaussianMixture

    rows = np.random.default_rng(seed).permutation(len(latent))[:ANCHORS]
    anchors = latent[rows].astype(np.float64)
    spread = np.where(anchors.std(axis=0) > 0, anchors.std(axis=0), 1.0)  # a ReLU node may be dead
    points, smallest = anchors / spread, max(5, round(smallest_share * len(anchors)))
    labels = np.zeros(len(points), int)
    if count:
        mixture = GaussianMixture(min(count, len(points)), n_init=3, random_state=seed)
        labels = mixture.fit_predict(points)
    elif len(points) >= 2 * smallest:
        dense = HDBSCAN(smallest, min(smallest, 10), copy=True).fit_predict(points)
        if (core := dense >= 0).any():
            labels = Regimes(anchors[core], dense[core], spread).assign(anchors)
            labels = _merge_alike(labels, normalised[rows], most)
    rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable")) + 1
    return Regimes(anchors, rank[labels], spread)


def _merge_alike(labels: np.ndarray, normalised: np.ndarray, most: int) -> np.ndarray:
    while len(names := np.unique(labels)) > 1:
        means = np.stack([normalised[labels == name].mean(axis=0) for name in names])
        means -= normalised.mean(axis=0)
        means[np.abs(means).max(axis=1) < NOTABLE] = 0  # there is one typical regime at most
        apart = cdist(means, means) + np.diag(np.full(len(names), np.inf))
        if len(names) <= most and apart.min() >= NOTABLE:
            break
        kept, merged = names[list(np.unravel_index(apart.argmin(), apart.shape))]
        labels = np.where(labels == merged, kept, labels)
    return labels


def contrasts(normalised: np.ndarray, regime: np.ndarray) -> np.ndarray:
    """(regime, variable): each regime's mean less the overall mean, in standard deviations."""
    standard = (normalised - normalised.mean(axis=0)) / normalised.std(axis=0)
    return np.stack([standard[regime == r].mean(axis=0) for r in np.unique(regime)])


def describe(contrast: np.ndarray, names: Sequence[str], most: int = 4) -> str:
    """One regime in words, such as "low CO, low ozone"."""
    notable = [at for at in np.argsort(-np.abs(contrast)) if abs(contrast[at]) >= NOTABLE][:most]
    words = [f"{'high' if contrast[at] > 0 else 'low'} {names[at]}" for at in notable]
    return ", ".join(words) or "typical conditions"


def telling_pair(latent: np.ndarray, values: np.ndarray, cells: int = 8) -> tuple[int, int]:
    """The two components whose plane explains most variance of the (row, variable) values."""
    known = np.isfinite(values).all(axis=1)
    latent, values = latent[known], values[known]
    if latent.shape[1] < 3 or not len(values):
        return 0, min(1, latent.shape[1] - 1)
    values = (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300)
    low, high = np.quantile(latent, [0.005, 0.995], axis=0)
    box = np.clip((latent - low) / np.maximum(high - low, 1e-12) * cells, 0, cells - 1).astype(int)

    def explained(pair: tuple[int, int]) -> float:
        cell = box[:, pair[0]] * cells + box[:, pair[1]]
        count = np.maximum(np.bincount(cell), 1)
        return sum((np.bincount(cell, column) ** 2 / count).sum() for column in values.T)

    return max(combinations(range(latent.shape[1]), 2), key=explained)
