"""Measured spectra beside simulated ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure

from dropvae.bins import Bins
from dropvae.plots.style import one_axes, panels, styled

MOST_POINTS = 20_000


@dataclass(frozen=True)
class Placed:
    latent: np.ndarray  # (row, 3)
    rgb: np.ndarray  # (row, 3)
    unlike: np.ndarray  # (row,) true where a spectrum is unlike anything simulated

    def scatter(self, ax: Axes, x: np.ndarray, y: np.ndarray) -> None:
        step = -(-len(x) // MOST_POINTS)
        size = 18 if len(x) < 1000 else 5
        for unlike, marker, label in ((False, "o", "measured"), (True, "X", "unlike simulated")):
            if len(rows := np.flatnonzero(self.unlike == unlike)[::step]):
                edge: dict[str, Any] = {"edgecolors": "0.2", "linewidths": 0.3 * (size > 5)}
                ax.scatter(
                    x[rows], y[rows], size, self.rgb[rows], marker=marker, label=label, **edge
                )


@styled()
def among_simulated(
    placed: Placed, simulated: np.ndarray, pathway: np.ndarray | None, ax: Any = None
) -> Figure:
    figure, axes = panels(ax, 1, 3, (3.2, 2.9))
    simulated = simulated[:: -(-len(simulated) // MOST_POINTS)]
    for panel, (i, j) in zip(axes.flat, combinations(range(3), 2), strict=True):
        panel.plot(*simulated.T[[i, j]], ".", color="0.8", markersize=1.5, zorder=0)
        if pathway is not None:
            panel.plot(*pathway.T[[i, j]], "k-", linewidth=1, label="pathway")
            panel.plot(*pathway[-1, [i, j]], "k*", markersize=9, label="its rain end")
        placed.scatter(panel, placed.latent[:, i], placed.latent[:, j])
        panel.set(xlabel=f"latent {i + 1}", ylabel=f"latent {j + 1}")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


@styled()
def in_time(
    placed: Placed, when: np.ndarray, series: Mapping[str, np.ndarray], ax: Any = None
) -> Figure:
    """Against dates, or row numbers. A quantity that spans decades gets a log axis."""
    figure, axes = panels(ax, len(series), 1, (8.5, 1.8), sharex=True)
    for panel, (label, values) in zip(axes.flat, series.items(), strict=True):
        placed.scatter(panel, when, values)
        panel.set_title(label, loc="left")
        panel.set_yscale("log" if 0 < 30 * values.min() < values.max() else "linear")
    last = axes[-1, 0]
    last.set_xlabel("time (UTC)" if when.dtype.kind == "M" else "spectrum")
    if when.dtype.kind == "M":
        last.xaxis.set_major_formatter(ConciseDateFormatter(last.xaxis.get_major_locator()))
    figure.legend(*last.get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return figure


@styled()
def mean_spectra(
    curves: Mapping[str, np.ndarray],
    bins: Bins,
    blind_um: Sequence[tuple[float, float]],
    ax: Axes | None = None,
) -> Figure:
    figure, ax = one_axes(ax, (6.5, 3.8))
    for number, (start, stop) in enumerate(blind_um):
        ax.axvspan(start, stop, color="0.92", label=None if number else "not seen")
    for label, spectrum in curves.items():
        ax.plot(bins.diameter_um, spectrum, ".-", label=label)
    ax.set(xscale="log", xlabel="diameter (µm)", ylabel="share of the water in each bin")
    ax.set_xlim(bins.edges_um[0], bins.edges_um[-1])
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return figure
