"""Updraft, temperature and the like over latent space, and the flux of water in each stage."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.figure import Figure

from dropvae.analysis.pathway import STAGES, Pathway
from dropvae.plots.latent import HALO, LATENT_LABELS
from dropvae.plots.style import panels, run_legend, short, styled, text
from dropvae.plots.timing import mark_stages

_SHOWN_AS = {"kg kg-1": ("g/kg", 1000), "kg/kg": ("g/kg", 1000), "m s-1": ("m/s", 1)}
_STAGE_COLOURS = ("#cc79a7", "#e69f00", "#009e73", "#0072b2")


def _shown(means: xr.Dataset) -> dict[str, tuple[str, np.ndarray]]:
    """Each variable's label and values. The wind's speed stands for its two parts."""
    shown = {}
    for name, mean in means.items():
        if name not in ("u", "v") or "wind" not in means:
            units, factor = _SHOWN_AS.get(mean.units, (mean.units, 1))
            label = text(mean.long_name + f" ({units})" * bool(units))
            shown[str(name)] = (label, mean.values * factor)
    return shown


def _grid(ax: Any, count: int, **sharing: bool) -> tuple[Figure, np.ndarray]:
    figure, axes = panels(ax, -(-count // 3), min(count, 3), (3.1, 2.4), **sharing)
    for unused in axes.flat[count:]:
        unused.set_visible(False)
    return figure, axes.ravel()[:count]


@styled()
def plot_drivers_in_latent_space(
    means: xr.Dataset, pathway: Pathway | None = None, ax: Any = None
) -> Figure:
    """A map for each variable of `over_latent_space`, in rows of three."""
    shown = _shown(means)
    figure, axes = _grid(ax, len(shown))
    across, up = (str(dim) for dim in means.coords)
    plane = [int(dim[1:]) - 1 for dim in (across, up)]
    for panel, (name, (label, values)) in zip(axes, shown.items(), strict=True):
        known = values[np.isfinite(values)]
        low, high = np.percentile(known, [1, 99]) if len(known) else (0, 1)
        mesh = panel.pcolormesh(
            means[across].values,
            means[up].values,
            values.T,
            cmap="coolwarm" if name == "w" else "viridis",
            norm=CenteredNorm(0, max(-low, high)) if name == "w" else Normalize(low, high),
            rasterized=True,
        )
        figure.colorbar(mesh, ax=panel).ax.locator_params(nbins=4)
        if pathway:
            panel.plot(
                *pathway.latent[:, plane].T, "k-o", lw=1.2, ms=4, markevery=[0], path_effects=HALO
            )
        panel.set(title=label, xlabel=LATENT_LABELS[plane[0]], ylabel=LATENT_LABELS[plane[1]])
        panel.locator_params(nbins=4)
    return figure


@styled()
def plot_drivers_along_pathway(means: xr.Dataset, pathway: Pathway, ax: Any = None) -> Figure:
    """A panel for each variable of `along_pathway`, in rows of three, with a line for each run."""
    shown = _shown(means)
    figure, axes = _grid(ax, len(shown))
    for panel, (label, values) in zip(axes, shown.values(), strict=True):
        lines = panel.plot(means["progress"].values, values.T, ".-", ms=3)
        mark_stages(panel, pathway, names=panel is axes[min(1, len(axes) - 1)])
        panel.set_title(label)
        panel.locator_params(nbins=5)
    run_legend(axes[-1], lines, means["run"].values)
    return figure


@styled()
def plot_mass_flux(runs: Mapping[str, xr.Dataset], ax: Any = None) -> Figure:
    """Each run's mean profile of liquid flux, in all and by stage of the pathway."""
    figure, axes = panels(ax, 1, len(runs), (3.0, 3.2), sharex=True, sharey=True)
    for panel, (name, series) in zip(axes.flat, runs.items(), strict=True):
        height_km = series["z"].values / 1000
        lines = {
            "all cells": panel.plot(
                series.liquid_flux.mean("time") * 1000, height_km, c="0.75", lw=4
            )[0]
        }
        if "stage_flux" in series:
            fluxes = series.stage_flux.mean("time").values * 1000
            for stage, flux, colour in zip(STAGES, fluxes, _STAGE_COLOURS, strict=True):
                (lines[stage],) = panel.plot(flux, height_km, c=colour, lw=1.2)
        panel.axvline(0, color="0.7", lw=0.7, zorder=0)
        panel.set(
            title=text(short(name)), xlabel="upward liquid flux (g/kg m/s)", ylabel="height (km)"
        )
        panel.locator_params(nbins=4)
        panel.label_outer()
    panel.legend(lines.values(), lines, loc="upper right")
    return figure
