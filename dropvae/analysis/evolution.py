"""One run through time and height, from its snapshots' summaries."""

from collections.abc import Iterable

import numpy as np
import xarray as xr

from dropvae.analysis.faces import cell_edges_m
from dropvae.analysis.onset import cell_share
from dropvae.analysis.pathway import POINTS, RAIN_STAGE, STAGES, Pathway
from dropvae.analysis.sample import group_means
from dropvae.analysis.summary import Summary
from dropvae.grid import Grid
from dropvae.threads import threaded

_FLUX = "kg kg-1 m s-1"
_VARIABLES = {
    "cloudy_cells": ((), "1", "cloudy cells"),
    "raining_cell_share": ((), "1", "share of cloudy cells with over half their mass in rain"),
    "rain_water_share": ((), "1", "share of the cloudy cells' water that is rain"),
    "rain_stage_share": ((), "1", "share of cloudy cells in the pathway's rain stages"),
    "share_beyond": (("progress",), "1", "share of cloudy cells at or beyond this progress"),
    "cloud_fraction": (("z",), "1", "share of the level that is cloudy"),
    "liquid_water": (("z",), "kg kg-1", "liquid water of cloudy cells, mean over the level"),
    "rain_water": (("z",), "kg kg-1", "rain water of cloudy cells, mean over the level"),
    "mean_progress": (("z",), "1", "mean progress of cloudy cells along the pathway"),
    "liquid_flux": (("z",), _FLUX, "upward flux of liquid with the air, mean over the level"),
    "stage_flux": (("stage", "z"), _FLUX, "the part of liquid_flux in each stage of the pathway"),
}


def evolution(summaries: Iterable[Summary], pathway: Pathway | None) -> xr.Dataset:
    """Time series and profiles of a run. The summaries come in time order, a few at a time."""

    def reduce(summary: Summary) -> tuple[float, Grid, dict[str, np.ndarray]]:
        row = _physical(summary) | (_on_pathway(summary, pathway) if pathway else {})
        return summary.time_s, summary.grid, row

    time_s, grids, rows = zip(*threaded(reduce, summaries), strict=True)
    series = xr.Dataset(
        coords={
            "time": ("time", np.array(time_s, float), {"units": "s"}),
            "z": ("z", grids[-1].z_m, {"units": "m"}),
        }
    )
    for name, (dims, units, meaning) in _VARIABLES.items():
        # Snapshots that lack w leave gaps in the fluxes.
        if known := [row[name] for row in rows if name in row]:
            values = np.array([row.get(name, known[0] * np.nan) for row in rows])
            series[name] = (("time", *dims), values, {"units": units, "long_name": meaning})
    labels = {"progress": np.linspace(0, 1, POINTS), "stage": list(STAGES)}
    return series.assign_coords({dim: labels[dim] for dim in labels if dim in series.dims})


def _physical(summary: Summary) -> dict[str, np.ndarray]:
    sums, (nx, ny, _) = summary.sums, summary.grid.shape
    depth_m = np.diff(cell_edges_m(summary.grid)[2])
    water = sums["water"] @ depth_m
    names = {
        "cloudy": "cloud_fraction",
        "water": "liquid_water",
        "rain_water": "rain_water",
        "flux": "liquid_flux",
    }
    return {
        "cloudy_cells": sums["cloudy"].sum(),
        "raining_cell_share": cell_share(sums["raining"].sum(), sums["cloudy"].sum()),
        "rain_water_share": sums["rain_water"] @ depth_m / (water or 1),
    } | {names[name]: sums[name] / (nx * ny) for name in names if name in sums}


def _on_pathway(summary: Summary, pathway: Pathway) -> dict[str, np.ndarray]:
    cells, (nx, ny, nz) = summary.sample, summary.grid.shape
    progress, level = pathway.progress(cells.latent), cells.index[:, 2]
    stage, total = pathway.stage(progress), cells.weight.sum(dtype=np.float64)
    at_point = np.bincount((progress * (POINTS - 1)).astype(int), cells.weight, POINTS)
    raining = cells.weight[stage >= RAIN_STAGE].sum(dtype=np.float64)
    row = {
        "rain_stage_share": cell_share(raining, total),
        "share_beyond": cell_share(at_point[::-1].cumsum()[::-1], total),
        "mean_progress": group_means(level, progress, cells.weight, nz),
    }
    if "w" in cells.columns:
        flux = cells.weight * cells.mass * cells.columns["w"] / (nx * ny)
        row["stage_flux"] = np.bincount(stage * nz + level, flux, len(STAGES) * nz).reshape(-1, nz)
    return row


def progress_counts(summary: Summary, pathway: Pathway, classes: int = 128) -> np.ndarray:
    """(level, class) numbers of cells, in equal classes of progress."""
    cells, levels = summary.sample, summary.grid.shape[2]
    step = np.minimum((pathway.progress(cells.latent) * classes).astype(int), classes - 1)
    counts = np.bincount(cells.index[:, 2] * classes + step, cells.weight, levels * classes)
    return counts.reshape(levels, classes)
