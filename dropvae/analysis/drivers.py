"""The air around a cell, as a function of where the cell lies in latent space."""

import numpy as np
import xarray as xr

from dropvae.analysis.pathway import STAGES, Pathway
from dropvae.analysis.sample import Sample, group_means
from dropvae.analysis.summary import EDGE_DISTANCE, NUMBER

LABELS = ("run", "time_s", "held_out", NUMBER)  # columns that only say which cell it is
LEAST_CELLS = 5  # sampled cells behind a mean that is shown
STEPS = 24
PIXELS = 40
_KNOWN = {
    "w": ("updraft", "m s-1"),
    "T": ("temperature", "K"),
    "qv": ("water vapour", "kg kg-1"),
    "wind": ("horizontal wind speed", "m s-1"),
    "u": ("wind along x", "m s-1"),
    "v": ("wind along y", "m s-1"),
    EDGE_DISTANCE: ("distance to cloud edge", "m"),
    "height": ("height", "m"),
}


def _variables(cells: Sample) -> dict[str, np.ndarray]:
    found = {name: values for name, values in cells.columns.items() if name not in LABELS}
    if "u" in found and "v" in found:
        found["wind"] = np.hypot(found["u"], found["v"])
    return {name: found[name] for name in dict.fromkeys([*_KNOWN, *sorted(found)]) if name in found}


def _means(cells: Sample, group: np.ndarray, coords: dict[str, object]) -> xr.Dataset:
    """Each variable's mean in groups, numbered in C order over the coordinates."""
    means = xr.Dataset(coords=coords)
    shape = [means.sizes[dim] for dim in coords]
    groups = int(np.prod(shape))
    enough = np.bincount(group, minlength=groups) >= LEAST_CELLS
    for name, values in _variables(cells).items():
        mean = np.where(enough, group_means(group, values, cells.weight, groups), np.nan)
        meaning, units = _KNOWN.get(name, (name, ""))
        means[name] = (list(coords), mean.reshape(shape), {"long_name": meaning, "units": units})
    return means


def along_pathway(cells: Sample, progress: np.ndarray, runs: list[str]) -> xr.Dataset:
    """Means by (run, progress)."""
    step = np.minimum((progress * STEPS).astype(int), STEPS - 1)
    coords = {"run": runs, "progress": (np.arange(STEPS) + 0.5) / STEPS}
    return _means(cells, cells.columns["run"].astype(int) * STEPS + step, coords)


def by_stage(cells: Sample, progress: np.ndarray, pathway: Pathway) -> xr.Dataset:
    """Means by stage, over all runs."""
    return _means(cells, pathway.stage(progress), {"stage": list(STAGES)})


def widest_plane(latent: np.ndarray) -> tuple[int, int]:
    """The two latent dimensions over which some points spread most."""
    across, up = sorted(np.argsort(latent.std(axis=0))[-2:].tolist())
    return across, up


def over_latent_space(cells: Sample, plane: tuple[int, int]) -> xr.Dataset:
    """Means over pixels of a plane of latent space, with dimensions such as (z1, z2)."""
    group, coords = np.zeros(len(cells), int), dict[str, object]()
    for axis in plane:
        edges = np.histogram_bin_edges(cells.latent[:, axis].astype(np.float64), PIXELS)
        group = group * PIXELS + np.searchsorted(edges[1:-1], cells.latent[:, axis], side="right")
        coords[f"z{axis + 1}"] = (edges[:-1] + edges[1:]) / 2
    return _means(cells, group, coords)
