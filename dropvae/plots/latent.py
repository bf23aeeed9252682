"""Latent space, the pathway through it, and the spectra that colours stand for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.cluster.vq import vq

from dropvae.analysis.drivers import widest_plane
from dropvae.analysis.pathway import STAGES, Pathway
from dropvae.analysis.spectra import mean_diameter_um
from dropvae.bins import RAIN_DIAMETER_UM, Bins
from dropvae.plots.style import PROGRESS, figure_of, new_figure, one_axes, run_legend, styled

HALO = [withStroke(linewidth=4, foreground="white")]
PROGRESS_LABEL = "progress along the pathway"
LATENT_LABELS = ("z₁ (red)", "z₂ (green)", "z₃ (blue)")


@styled()
def plot_latent_space(
    latent: np.ndarray, rgb: np.ndarray, pathway: Pathway | None = None, ax: Any = None
) -> Figure:
    """The paper's Figure 2a: cells as points in their colours. ``ax`` has projection="3d"."""
    ax = ax or new_figure(6.4, 5.4).add_subplot(projection="3d")
    ax.computed_zorder = False
    ax.view_init(*_clearest_view(pathway.latent if pathway else latent))
    ax.scatter(*latent.T, c=rgb, s=3, lw=0, depthshade=False, rasterized=True)
    if pathway:
        tip, back = pathway.latent[-1], pathway.latent[-5] - pathway.latent[-1]
        elevation, azimuth = np.radians([ax.elev, ax.azim])
        side = np.cross(back, _towards_eye(elevation, azimuth)) * 0.4
        line = np.vstack([pathway.latent, tip + back + side, tip, tip + back - side])
        ax.plot(*line.T, color="#d7191c", lw=2, zorder=3, path_effects=HALO)
    for k, axis in enumerate((ax.xaxis, ax.yaxis, ax.zaxis)):
        axis.set_label_text(LATENT_LABELS[k])
        axis.set_major_locator(MaxNLocator(5, integer=True))
        axis.set_pane_color("#f5f6f8")
    ax.set_box_aspect((1, 1, 0.9), zoom=0.97)
    return figure_of(ax)


def _towards_eye(elevation: Any, azimuth: Any) -> np.ndarray:
    level = np.cos(elevation)
    return np.array([level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)])


def _clearest_view(points: np.ndarray) -> tuple[float, float]:
    """The elevation and azimuth that look most nearly along the points' thinnest direction."""
    centred = points - points.mean(axis=0)
    thinnest = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    views = [(22.0, side + turn) for side in (0.0, 90.0, 180.0, 270.0) for turn in (30, 60)]
    return max(views, key=lambda view: abs(_towards_eye(*np.radians(view)) @ thinnest))


def _diameter_axis(ax: Axes, bins: Bins, spectra: np.ndarray) -> None:
    last = min(np.flatnonzero(spectra.max(axis=0) > 1e-3)[-1] + 1, len(bins) - 1)
    limits = (bins.diameter_um[0], bins.diameter_um[last])
    ax.set(xscale="log", xlim=limits, xlabel="drop diameter (µm)")
    marks = [m * 10.0**e for e in range(-2, 5) for m in (1, 2, 5)]
    marks = [mark for mark in marks if limits[0] <= mark <= limits[1]]
    ax.set_xticks(marks, [f"{mark:g}" for mark in marks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.axvline(RAIN_DIAMETER_UM, color="0.6", lw=0.7, ls=":", zorder=0)


@styled()
def plot_pathway_spectra(pathway: Pathway, rgb: np.ndarray, ax: Axes | None = None) -> Figure:
    """The paper's Figure 2b: the mean observed spectrum at each point, in the point's colour."""
    figure, ax = one_axes(ax, (6.6, 3.8))
    curves = [np.column_stack([pathway.bins.diameter_um, s]) for s in pathway.spectrum]
    ax.add_collection(LineCollection(curves, colors=rgb, lw=1.2))
    _diameter_axis(ax, pathway.bins, pathway.spectrum)
    ax.set(ylim=(0, pathway.spectrum.max() * 1.05), ylabel="share of the water in each bin")
    colours = ScalarMappable(cmap=ListedColormap(rgb))
    figure.colorbar(colours, ax=ax, label=PROGRESS_LABEL)
    return figure


@styled()
def plot_colour_legend(
    spectrum: np.ndarray, rgb: np.ndarray, bins: Bins, ax: Axes | None = None, *, colours: int = 14
) -> Figure:
    """The mean spectrum behind each of the most distinct colours of some cells."""
    figure, ax = one_axes(ax, (5.6, 5.6))
    # Farthest points cover rare colours too; a few k-means steps move them off the outliers.
    centres = rgb[:1]
    while len(centres) < colours:
        centres = np.vstack([centres, rgb[vq(rgb, centres)[1].argmax()]])
    for _ in range(4):
        nearest = vq(rgb, centres)[0]
        groups = [nearest == k for k in np.unique(nearest)]
        centres = np.array([rgb[group].mean(axis=0) for group in groups])
    means = np.array([spectrum[group].mean(axis=0) for group in groups])
    diameter_um = mean_diameter_um(means, bins)
    order = np.argsort(diameter_um, kind="stable")
    for row, k in enumerate(order):
        ridge = row + 1.5 * means[k] / means.max()
        ax.fill_between(bins.diameter_um, row, ridge, fc=centres[k], ec="0.2", lw=0.5, zorder=-row)
    _diameter_axis(ax, bins, means)
    ax.set_yticks(range(len(order)), [f"{d:,.0f}" for d in diameter_um[order]])
    ax.set(ylim=(-0.2, len(order) + 0.6), ylabel="mean diameter of the colour's spectrum (µm)")
    return figure


def progress_bar(figure: Figure, ax: Any, pathway: Pathway) -> None:
    """A colour bar of progress, marked where each stage begins."""
    bar = figure.colorbar(
        ScalarMappable(cmap=PROGRESS), ax=ax, label=PROGRESS_LABEL, aspect=30, shrink=0.8
    )
    marks = {
        start: f"{start:.2g} {stage}"
        for start, stage in zip(pathway.stage_starts, STAGES, strict=True)
        if start <= 1
    }
    bar.set_ticks(list(marks), labels=list(marks.values()))


@styled()
def plot_run_pathways(
    latent: np.ndarray, joint: Pathway, runs: Mapping[str, Pathway | None], ax: Axes | None = None
) -> Figure:
    """Cells coloured by progress, under the pathway that each run traces on its own."""
    figure, ax = one_axes(ax, (6.6, 4.4))
    plane = list(widest_plane(joint.latent))
    colour = PROGRESS(joint.progress(latent))
    ax.scatter(latent[:, plane[0]], latent[:, plane[1]], c=colour, s=3, lw=0, rasterized=True)
    for number, own in enumerate(runs.values()):
        if own:
            ax.plot(*own.latent[:, plane].T, c=f"C{number}", lw=2, path_effects=HALO)
    ax.plot(*joint.latent[:, plane].T, "k--", lw=1)
    run_legend(ax, ax.lines, [*(name for name, own in runs.items() if own), "all runs"])
    ax.set(xlabel=LATENT_LABELS[plane[0]], ylabel=LATENT_LABELS[plane[1]])
    progress_bar(figure, ax, joint)
    return figure
