"""Each level's cloudy cells, sorted and laid side by side: the paper's Figure 3."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

from dropvae.analysis.composition import HUE_SHIFT, least_cells, sorted_shares
from dropvae.analysis.evolution import progress_counts
from dropvae.analysis.faces import cell_edges_m
from dropvae.analysis.pathway import Pathway
from dropvae.analysis.summary import Summary
from dropvae.grid import Grid
from dropvae.plots.latent import progress_bar
from dropvae.plots.style import PROGRESS, clock, panels, short, styled, text

SATURATION = 0.7
_PIXELS = 400


def composition_image(summary: Summary, pathway: Pathway | None = None) -> np.ndarray:
    """(row, column, RGBA) uint8 from the lid to the ground: by hue, or by progress if given."""
    nx, ny, _ = summary.grid.shape
    counts = progress_counts(summary, pathway) if pathway else summary.hues
    keys = sorted_shares(counts, _PIXELS, least_cells(nx * ny))
    shown, keys = np.isfinite(keys), np.nan_to_num(keys)
    hsv = np.stack(np.broadcast_arrays((keys - HUE_SHIFT) % 1, SATURATION, 1.0), axis=-1)
    rgb = PROGRESS(keys)[..., :3] if pathway else hsv_to_rgb(hsv)
    # Rows are even in height, which the levels need not be.
    edges_m = cell_edges_m(summary.grid)[2]
    rows_m = np.linspace(edges_m[-1], edges_m[0], 2 * _PIXELS + 1)[1::2]
    image = (np.dstack([rgb, shown]) * 255).round().astype(np.uint8)
    return image[np.searchsorted(edges_m, rows_m) - 1]


def draw_composition(image: np.ndarray, grid: Grid, ax: Axes) -> None:
    ground, lid = cell_edges_m(grid)[2][[0, -1]] / 1000
    ax.imshow(image, extent=(0, 100, ground, lid), aspect="auto", interpolation="none")
    ax.set(xlabel="share of cloudy cells (%)", ylabel="height (km)", xticks=[0, 50, 100])


@styled()
def plot_composition(
    runs: Mapping[str, Sequence[Summary]], pathway: Pathway | None = None, ax: Any = None
) -> Figure:
    """A row for each run and a column for each of its summaries. With a pathway, by progress."""
    columns = max(map(len, runs.values()))
    figure, axes = panels(ax, len(runs), columns, (2.7, 1.9))
    for row, (name, summaries) in zip(axes, runs.items(), strict=True):
        for panel, summary in zip(row, summaries, strict=False):
            draw_composition(composition_image(summary, pathway), summary.grid, panel)
            panel.set_title(f"{text(short(name))}, {clock(summary.time_s)}")
            panel.locator_params(axis="y", nbins=4)
            panel.label_outer()
    if pathway:
        progress_bar(figure, axes, pathway)
    return figure
