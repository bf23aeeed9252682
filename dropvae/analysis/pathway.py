"""The precipitation pathway: the route by which latent density spreads from young cloud to rain."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from dropvae.analysis.sample import Sample, group_means, voxels
from dropvae.analysis.spectra import RAINING_FRACTION, mean_diameter_um, rain_fraction
from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.files import write_json

FORMAT = 1
POINTS = 65
NEIGHBOURS = 1000  # spectra averaged at each point, as in the paper
STAGES = ("ambient", "forming rain", "rain", "large drops")
FORMING_STAGE, RAIN_STAGE = 1, 2
FORMING_FRACTION = 0.05
LARGE_DROP_UM = 250.0
LEAST_RAINING_CELLS = 25  # fewer are strays, and trace no route
_NODES = 900
_FINE = 1025  # progress is resolved to one part in 1,024


@dataclass(frozen=True)
class Pathway:
    """Evenly spaced points from ambient cloud, at progress 0, to the far end of rain, at 1."""

    latent: np.ndarray  # (point, component)
    spectrum: np.ndarray  # (point, bin): the mean of the nearest observed spectra
    bins: Bins
    stage_starts: tuple[float, ...]  # the progress at which each stage begins; inf if it never does

    @property
    def diameter_um(self) -> np.ndarray:
        return mean_diameter_um(self.spectrum, self.bins)

    @property
    def length(self) -> float:
        return float(_arc(self.latent)[-1])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(_evenly(self.latent, _FINE), leafsize=32)

    def progress(self, latent: np.ndarray) -> np.ndarray:
        """For (..., component) latents, where the nearest point of the pathway lies, in 0..1."""
        return self._nearest(latent)[1]

    def distance(self, latent: np.ndarray) -> np.ndarray:
        """How far (..., component) latents lie from the pathway."""
        return self._nearest(latent)[0]

    def stage(self, progress: np.ndarray) -> np.ndarray:
        """Indices into STAGES; -1 where the progress is NaN."""
        stage = np.searchsorted(self.stage_starts, progress, side="right") - 1
        return np.where(np.isnan(progress), -1, stage)

    def _nearest(self, latent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        latent = np.asarray(latent)
        cloudy = np.isfinite(latent).all(axis=-1)  # latent stores hold NaN in clear air
        distance, point = np.full(cloudy.shape, np.nan), np.full(cloudy.shape, np.nan)
        distance[cloudy], point[cloudy] = self._tree.query(latent[cloudy])
        return distance, point / (_FINE - 1)


def find_pathway(cells: Sample, bins: Bins) -> Pathway | None:
    """The pathway of cells with the columns ``run`` and ``time_s``, or None without rain."""
    rain = rain_fraction(cells.spectrum, bins)
    raining = rain > RAINING_FRACTION
    if raining.sum() < LEAST_RAINING_CELLS:
        return None
    tree = KDTree(cells.latent, balanced_tree=False)

    def nearest_mean(points: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        return values[tree.query(points, k=max(count, 2))[1]].mean(axis=1, dtype=np.float64)

    # The ridge runs from node to node. Local means, of few enough cells to stay within the rain,
    # take out the steps.
    points = _evenly(_ridge(cells, raining), POINTS)
    points = nearest_mean(points, cells.latent, min(NEIGHBOURS, int(raining.sum()) // 20))
    points = _evenly(gaussian_filter1d(_evenly(points, POINTS), 2, axis=0, mode="nearest"), POINTS)
    spectrum = nearest_mean(points, cells.spectrum, neighbours(len(cells)))

    progress = Pathway(points, spectrum, bins, ()).progress(cells.latent)
    large = mean_diameter_um(cells.spectrum, bins) > LARGE_DROP_UM
    marks = (rain > FORMING_FRACTION, raining, raining & large)
    starts = (_matching_progress(progress, cells.weight, mark) for mark in marks)
    return Pathway(points, spectrum, bins, (0.0, *starts))


def neighbours(cells: int) -> int:
    """How many spectra are averaged at a point. In a tiny study 1,000 would be most of them."""
    return max(2, min(NEIGHBOURS, cells // 10))


def _ridge(cells: Sample, raining: np.ndarray) -> np.ndarray:
    """The cheapest route from the earliest cloud to the farthest rain, as (node, component).

    Nodes are the occupied voxels. A step is cheap where it is short and where the latent density
    grows from one snapshot to the next.
    """
    node = _nodes(cells.latent)
    count = node.max() + 1
    centre = np.stack([group_means(node, z, cells.weight, count) for z in cells.latent.T], axis=1)
    gain, early = np.zeros(count), np.zeros(count)
    for run in np.unique(cells.columns["run"]):
        rows = cells.columns["run"] == run
        times, snapshot = np.unique(cells.columns["time_s"][rows], return_inverse=True)
        density = np.zeros((len(times), count))
        np.add.at(density, (snapshot, node[rows]), cells.weight[rows])
        gain += np.diff(density, axis=0, prepend=0).clip(min=0).sum(axis=0)
        # The snapshots that hold a run's first twentieth of cells.
        so_far = density.sum(axis=1).cumsum()
        early += density[: np.searchsorted(so_far, so_far[-1] / 20) + 1].sum(axis=0)

    wet = np.bincount(node, cells.weight * raining, count)
    # A run that rains from its first snapshot still starts at its least raining cells.
    early *= 1.000001 - wet / np.bincount(node, cells.weight, count)
    apart = cdist(centre, centre) + 1e-9  # csgraph takes zero for no edge
    start = (apart @ early).argmin()
    # Squared lengths make many short steps cheaper than one leap across empty space.
    cost = apart**2 * (gain[:, None] ** -0.5 + gain**-0.5)
    before = dijkstra(cost / cost.min(), indices=start, return_predecessors=True)[1]

    def route(end: int) -> np.ndarray:
        nodes = [end]
        while nodes[-1] != start:
            nodes.append(before[nodes[-1]])
        return centre[nodes[::-1]]

    ends = np.flatnonzero(wet)
    length = np.array([_arc(route(end))[-1] for end in ends])
    farthest = ends[length >= np.quantile(length, 0.98, weights=wet[ends], method="inverted_cdf")]
    return route(farthest[(apart[farthest][:, farthest] @ wet[farthest]).argmin()])


def _nodes(latent: np.ndarray) -> np.ndarray:
    width = max(float(np.ptp(latent, axis=0).max()) / 40, 1e-6)
    while (node := voxels(latent, width)).max() >= _NODES:
        width *= 1.25
    return node


def _matching_progress(progress: np.ndarray, weight: np.ndarray, marked: np.ndarray) -> float:
    """The progress beyond which lie as many cells as are marked."""
    if not marked.any():
        return math.inf
    order = np.argsort(-progress, kind="stable")
    beyond = np.cumsum(weight[order], dtype=np.float64)
    last = np.abs(beyond - weight[marked].sum(dtype=np.float64)).argmin()
    return float(progress[order[last : last + 2]].mean())


def _arc(points: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()])


def _evenly(points: np.ndarray, count: int) -> np.ndarray:
    arc = _arc(points)
    return np.stack([np.interp(np.linspace(0, arc[-1], count), arc, z) for z in points.T], axis=1)


def separation(a: Pathway, b: Pathway) -> float:
    """The mean latent distance from one pathway to the other, over the stretch that both cover."""
    gaps = []
    for one, other in ((a, b), (b, a)):
        progress = other.progress(one.latent)
        gaps.append(other.distance(one.latent)[(progress > 0) & (progress < 1)])
    alongside = np.concatenate(gaps)
    return float(alongside.mean() if len(alongside) else a.distance(b.latent).min())


def save_pathway(path: Path, pathway: Pathway | None, model_fingerprint: str) -> None:
    found = pathway and {
        "latent": pathway.latent.tolist(),
        "spectrum": pathway.spectrum.tolist(),
        "bin_diameter_um": pathway.bins.diameters_um,
        "stage_starts": [s if math.isfinite(s) else None for s in pathway.stage_starts],
    }
    write_json(path, {"format": FORMAT, "model": model_fingerprint, "pathway": found})


def load_pathway(path: str | Path, model_fingerprint: str | None = None) -> Pathway | None:
    """Read a study's ``pathway.json``; None if the study has no rain.

    Given a model's fingerprint, refuse a pathway that lies in another model's latent space.
    """
    try:
        stored = json.loads(Path(path).read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError(f"its format is {stored['format']}, not {FORMAT}")
        if model_fingerprint not in (None, stored["model"]):
            raise ValueError("it belongs to another model")
        found = stored["pathway"]
        return found and Pathway(
            np.array(found["latent"]),
            np.array(found["spectrum"]),
            Bins(found["bin_diameter_um"]),
            tuple(math.inf if s is None else s for s in found["stage_starts"]),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot read the pathway ({error}); run dropvae render") from None
