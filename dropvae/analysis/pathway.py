"""The precipitation pathway: the route by which latent density spreads from young cloud to rain."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from dropvae.analysis.ridge import Density, arc_length, evenly, trace_ridge
from dropvae.analysis.sample import Sample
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


@dataclass(frozen=True)
class Pathway:
    """Points at equal steps of progress, from ambient cloud at 0 to the far end of rain at 1."""

    latent: np.ndarray  # (point, component)
    spectrum: np.ndarray  # (point, bin): the mean of the nearest observed spectra
    bins: Bins
    stage_starts: tuple[float, ...]  # the progress at which each stage begins; inf if it never does
    landmarks: np.ndarray  # (landmark, component) latents throughout the occupied space
    landmark_progress: np.ndarray  # (landmark,)

    @property
    def diameter_um(self) -> np.ndarray:
        return mean_diameter_um(self.spectrum, self.bins)

    @property
    def length(self) -> float:
        return float(arc_length(self.latent)[-1])

    @cached_property
    def _landmark_tree(self) -> KDTree:
        return KDTree(self.landmarks)

    def progress(self, latent: np.ndarray) -> np.ndarray:
        """The progress of (..., component) latents, in 0..1, from the nearest landmarks."""
        ranks = list(range(1, min(3, len(self.landmarks)) + 1))

        def blend(points: np.ndarray) -> np.ndarray:
            apart, landmark = self._landmark_tree.query(points, k=ranks)
            weight = (apart + 1e-9) ** -4
            return np.average(self.landmark_progress[landmark], axis=1, weights=weight).clip(0, 1)

        return _where_cloudy(blend, latent)

    def distance(self, latent: np.ndarray) -> np.ndarray:
        """How far (..., component) latents lie from the pathway."""
        return _where_cloudy(lambda z: KDTree(evenly(self.latent, 257)).query(z)[0], latent)

    def stage(self, progress: np.ndarray) -> np.ndarray:
        """Indices into STAGES; -1 where the progress is NaN."""
        stage = np.searchsorted(self.stage_starts, progress, side="right") - 1
        return np.where(np.isnan(progress), -1, stage)


def _where_cloudy(function: Callable[[np.ndarray], np.ndarray], latent: np.ndarray) -> np.ndarray:
    latent = np.asarray(latent)
    cloudy = np.isfinite(latent).all(axis=-1)  # latent stores hold NaN in clear air
    values = np.full(cloudy.shape, np.nan)
    values[cloudy] = function(latent[cloudy])
    return values


def find_pathway(cells: Sample, bins: Bins) -> Pathway | None:
    """The pathway of cells with the columns ``run`` and ``time_s``, or None without rain."""
    rain = rain_fraction(cells.spectrum, bins)
    raining = rain > RAINING_FRACTION
    if raining.sum() < LEAST_RAINING_CELLS:
        return None
    density = Density.of(cells, raining, bins)
    points, along = trace_ridge(density, POINTS)
    nearest = KDTree(cells.latent, balanced_tree=False).query(points, k=neighbours(len(cells)))[1]
    spectrum = cells.spectrum[nearest].mean(axis=1, dtype=np.float64)
    pathway = Pathway(points, spectrum, bins, (), density.latent, along)

    progress = pathway.progress(cells.latent)
    large = mean_diameter_um(cells.spectrum, bins) > LARGE_DROP_UM
    marks = (rain > FORMING_FRACTION, raining, raining & large)
    starts = (_matching_progress(progress, cells.weight, mark) for mark in marks)
    return replace(pathway, stage_starts=(0.0, *starts))


def neighbours(cells: int) -> int:
    """How many spectra are averaged at a point. In a tiny study 1,000 would be most of them."""
    return max(2, min(NEIGHBOURS, cells // 10))


def _matching_progress(progress: np.ndarray, weight: np.ndarray, marked: np.ndarray) -> float:
    """The progress beyond which lie as many cells as are marked."""
    if not marked.any():
        return math.inf
    order = np.argsort(-progress, kind="stable")
    beyond = np.cumsum(weight[order], dtype=np.float64)
    last = np.abs(beyond - weight[marked].sum(dtype=np.float64)).argmin()
    return float(progress[order[last : last + 2]].mean())


def separation(a: Pathway, b: Pathway, joint: Pathway) -> float:
    """The mean latent distance between two runs' pathways, over the stretch that both cover."""
    progress = [joint.progress(own.latent) for own in (a, b)]
    first, last = max(p.min() for p in progress), min(p.max() for p in progress)
    gaps = np.concatenate([b.distance(a.latent), a.distance(b.latent)])
    alongside = (np.concatenate(progress) >= first) & (np.concatenate(progress) <= last)
    return float(gaps[alongside].mean() if alongside.any() else gaps.min())


def save_pathway(path: Path, pathway: Pathway | None, model_fingerprint: str) -> None:
    found = pathway and {
        "latent": pathway.latent.tolist(),
        "spectrum": pathway.spectrum.tolist(),
        "bin_diameter_um": pathway.bins.diameters_um,
        "stage_starts": [s if math.isfinite(s) else None for s in pathway.stage_starts],
        "landmarks": pathway.landmarks.tolist(),
        "landmark_progress": pathway.landmark_progress.tolist(),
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
            np.array(found["landmarks"]),
            np.array(found["landmark_progress"]),
        )
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: cannot read the pathway ({error}); run dropvae render") from None
