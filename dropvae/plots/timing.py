"""Runs through time: onset, pace, and time-height sections."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dropvae.analysis.findings import RunFindings
from dropvae.analysis.pathway import STAGES, Pathway
from dropvae.plots.latent import PROGRESS_LABEL
from dropvae.plots.style import PALETTE, PROGRESS, panels, run_legend, short, styled, text


def mark_stages(ax: Axes, pathway: Pathway, *, names: bool = True) -> None:
    """Lines where the stages begin, on an x axis of progress."""
    for start, stage in zip(pathway.stage_starts, STAGES, strict=True):
        if start < 1:
            ax.axvline(start, color="0.85", lw=0.7, zorder=0)
            if names:
                place = ax.get_xaxis_transform()
                style: dict[str, Any] = {"rotation": 90, "va": "top", "c": "0.45", "size": 7}
                ax.text(start + 0.012, 1, stage, transform=place, **style)
    ax.set(xlim=(0, 1), xlabel=PROGRESS_LABEL)


@styled()
def plot_onset(runs: Mapping[str, RunFindings], pathway: Pathway | None, ax: Any = None) -> Figure:
    """Rain-water share; with a pathway, also the onset rule, its sensitivity and the arrivals."""
    figure, axes = panels(ax, *((2, 2) if pathway else (1, 1)), (4.2, 2.9))
    water = axes.flat[1 if pathway else 0]
    thresholds = np.geomspace(0.005, 0.5, 41)
    for number, run in enumerate(runs.values()):
        series, colour = run.series, PALETTE[number % len(PALETTE)]
        hours = series["time"].values / 3600
        water.plot(hours, 100 * series.rain_water_share.values, ".-", c=colour)
        if not pathway:
            continue
        axes[0, 0].plot(hours, 100 * series.rain_stage_share.values, ".-", c=colour)
        if run.onset_s is not None:
            axes[0, 0].plot(run.onset_s / 3600, 100 * run.threshold, "o", c=colour, mfc="w")
        for share, dashes in (("rain_stage_share", "-"), ("rain_water_share", ":")):
            onsets_s = np.array([run.crossing_s(share, t) for t in thresholds], dtype=float)
            axes[1, 0].plot(100 * thresholds, onsets_s / 3600, dashes, c=colour)
        axes[1, 1].plot(series["progress"].values, series.arrival_time.values / 3600, c=colour)
    run_legend(water, water.lines, runs)
    water.set(title="Physical check", xlabel="time (h)", ylabel="water that is rain (%)")
    water.axhline(100 * run.threshold, color="0.6", lw=0.7, ls="--")
    if pathway:
        rule, sensitivity, arrivals = axes[0, 0], axes[1, 0], axes[1, 1]
        rule.axhline(100 * run.threshold, color="0.6", lw=0.7, ls="--")
        rule.set(title="Onset (circles)", xlabel="time (h)", ylabel="cells in the rain stages (%)")
        sensitivity.axvline(100 * run.threshold, color="0.6", lw=0.7, ls="--")
        sensitivity.set(xscale="log", xlabel="threshold (%)", ylabel="onset (h)", xlim=(0.5, 50))
        sensitivity.set_title("Sensitivity (dotted: by rain water)")
        sensitivity.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
        sensitivity.minorticks_off()
        arrivals.set(title="Arrival along the pathway", ylabel="time (h)")
        mark_stages(arrivals, pathway)
    return figure


@styled()
def plot_time_height(runs: Mapping[str, xr.Dataset], ax: Any = None) -> Figure:
    """A column for each run; rows of liquid water, its rain share and, if known, progress."""
    rows = {
        "liquid water (g/kg)": ([s.liquid_water * 1000 for s in runs.values()], "Blues", None),
        "water that is rain (%)": (
            [100 * s.rain_water / s.liquid_water for s in runs.values()],
            "magma_r",
            100,
        ),
    }
    if all("mean_progress" in series for series in runs.values()):
        rows["mean progress"] = ([s.mean_progress for s in runs.values()], PROGRESS.name, 1)
    figure, axes = panels(ax, len(rows), len(runs), (3.0, 1.9), sharex=True, sharey=True)
    for row, (label, (fields, colours, top)) in zip(axes, rows.items(), strict=True):
        highest = top or max(float(field.max()) for field in fields)
        for panel, field, series in zip(row, fields, runs.values(), strict=True):
            mesh = panel.pcolormesh(
                _edges(field["time"].values, 60) / 3600,
                _edges(field["z"].values, 1) / 1000,
                np.where(series.cloud_fraction > 0, field, np.nan).T,
                cmap=colours,
                vmin=0,
                vmax=highest,
                rasterized=True,
            )
            panel.set(xlabel="time (h)", ylabel="height (km)")
            panel.locator_params(nbins=4)
            panel.label_outer()
        figure.colorbar(mesh, ax=row, label=label, pad=0.015, aspect=14)
    for panel, name in zip(axes[0], runs, strict=True):
        panel.set_title(text(short(name)))
    return figure


def _edges(centres: np.ndarray, lone_width: float) -> np.ndarray:
    steps = np.diff(centres) if len(centres) > 1 else np.array([lone_width])
    return np.append(
        centres[0] - steps[0] / 2, centres + np.append(steps, steps[-1])[-len(centres) :] / 2
    )
