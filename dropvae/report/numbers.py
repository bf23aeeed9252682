"""Every number that the report states, as the contents of ``summary.json``."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr

from dropvae.analysis import drivers
from dropvae.analysis.findings import Findings, RunFindings
from dropvae.analysis.onset import THRESHOLDS
from dropvae.analysis.pathway import RAIN_STAGE, STAGES, Pathway, neighbours
from dropvae.analysis.quality import kl_per_dimension, score_methods
from dropvae.analysis.sample import Sample, group_means
from dropvae.analysis.spectra import RAINING_FRACTION, mean_diameter_um, rain_fraction
from dropvae.model.saved import Model
from dropvae.version import __version__

FORMAT = 1
Numbers = dict[str, Any]


def driver_tables(findings: Findings, units: Mapping[str, str]) -> dict[str, xr.Dataset]:
    """The drivers' means by the name of their file. ``units`` are those that the sources state."""
    cells, pathway = findings.cells, findings.pathway
    plane = drivers.widest_plane(pathway.latent if pathway else cells.latent)
    tables = {"drivers_latent": drivers.over_latent_space(cells, plane)}
    if pathway:
        progress = findings.progress
        tables["drivers_pathway"] = drivers.along_pathway(cells, progress, list(findings.runs))
        tables["drivers_stages"] = drivers.by_stage(cells, progress, pathway)
    for table in tables.values():
        for name, mean in table.items():
            mean.attrs["units"] = units.get("u" if name == "wind" else str(name)) or mean.units
    return tables


def study_numbers(
    findings: Findings, model: Model, tables: Mapping[str, xr.Dataset], runs: Sequence[str]
) -> Numbers:
    cells, pathway = findings.cells, findings.pathway
    held_out = cells.columns["held_out"]
    no_snapshots = {"snapshots": 0, "cloudy_cells": 0, "onset_s": None}
    stages = tables.get("drivers_stages", xr.Dataset())
    numbers = {
        "format": FORMAT,
        "version": __version__,
        "runs": {
            name: _run(findings.runs[name]) if name in findings.runs else no_snapshots
            for name in runs
        },
        "comparisons": [asdict(pair) for pair in findings.comparisons],
        "pathway": pathway and _pathway(pathway, cells, findings.progress),
        "drivers": {
            name: mean.attrs | {"by_stage": dict(zip(STAGES, mean.values.tolist(), strict=True))}
            for name, mean in stages.items()
        },
        "quality": {
            "sampled_cells": len(cells),
            "sampled_held_out_cells": int(held_out.sum()),
            "kl_per_dimension": kl_per_dimension(model, cells.thinned(30_000, _seeded())),
            **score_methods(model, cells, held_out),
        },
        "train": model.info | {"validation_error": model.validation_error},
        "model": {
            "fingerprint": model.fingerprint,
            "bins": str(model.bins),
            "colour_scale": asdict(model.colour_scale),
        },
    }
    return _without_nan(numbers)


def _seeded() -> np.random.Generator:
    return np.random.default_rng(0)


def _run(run: RunFindings) -> Numbers:
    series = run.series
    return {
        "snapshots": series.sizes["time"],
        "first_time_s": float(series["time"][0]),
        "last_time_s": float(series["time"][-1]),
        "cloudy_cells": int(series.cloudy_cells.sum()),
        "onset_s": run.onset_s,
        "rains_from_the_start": run.rains_from_the_start,
        "rain_water_onset_s": run.rain_water_onset_s,
        "peak_rain_water_share": float(series.rain_water_share.max()),
        "sensitivity": [
            {
                "threshold": threshold,
                "onset_s": run.crossing_s("rain_stage_share", threshold),
                "rain_water_onset_s": run.crossing_s("rain_water_share", threshold),
            }
            for threshold in sorted({*THRESHOLDS, run.threshold})
        ],
    }


def _pathway(pathway: Pathway, cells: Sample, progress: np.ndarray) -> Numbers:
    weight, stage = cells.weight.astype(np.float64), pathway.stage(progress)
    rain = rain_fraction(cells.spectrum, pathway.bins)
    log_diameter = np.log(mean_diameter_um(cells.spectrum, pathway.bins))
    raining, in_rain_stage = rain > RAINING_FRACTION, stage >= RAIN_STAGE
    share = np.bincount(stage, weight, len(STAGES)) / weight.sum()
    stage_rain = group_means(stage, rain, weight, len(STAGES))
    stage_um = np.exp(group_means(stage, log_diameter, weight, len(STAGES)))
    # Cells past either end lie beyond the pathway, not beside it.
    beside = cells[(progress > 0) & (progress < 1)].thinned(20_000, _seeded())
    scatter = pathway.distance(beside.latent) @ beside.weight / (beside.weight.sum() or np.nan)
    return {
        "length": pathway.length,
        "cell_scatter": float(scatter),
        "neighbours": neighbours(len(cells)),
        "diameter_um": pathway.diameter_um.tolist(),
        "raining_cells_in_rain_stages": float(np.average(in_rain_stage, weights=weight * raining)),
        "stages": {
            name: {
                "start": pathway.stage_starts[k],
                "cell_share": float(share[k]),
                "rain_fraction": float(stage_rain[k]),
                "diameter_um": float(stage_um[k]),
            }
            for k, name in enumerate(STAGES)
        },
    }


def _without_nan(value: Any) -> Any:
    """JSON has null for what is unknown, and no NaN."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
