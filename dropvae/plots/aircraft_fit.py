"""How well PCA and the autoencoder reproduce a table."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dropvae.plots.style import PALETTE, one_axes, panels, styled, text

METHOD_COLOURS = {"PCA": PALETTE[1], "Autoencoder": PALETTE[0]}
DRAWN_UNITS = 12  # a wider layer is drawn with this many


def panel_grid(
    ax: Any, count: int, size_in: tuple[float, float], widest: int = 5
) -> tuple[Figure, list[Axes]]:
    """``count`` axes in rows of about equal length, or the caller's."""
    rows = 1 if ax is not None else -(-count // widest)
    figure, axes = panels(ax, rows, -(-count // rows), size_in)
    for spare in axes.flat[count:]:
        spare.remove()
    for used in axes.flat[:count]:
        used.locator_params(nbins=4)
    return figure, list(axes.flat[:count])


def densities(
    figure: Figure, axes: Sequence[Axes], pairs: Sequence[np.ndarray], square: bool
) -> None:
    """Counts of (row, 2) points on each of the axes, under one colour bar."""
    norm, most = LogNorm(1, 10), 10.0
    for panel, points in zip(axes, pairs, strict=True):
        ends = [(points.min(), points.max())] * 2 if square else np.sort(points, axis=0)[[0, -1]].T
        limits = [(a - (b - a) / 30, b + (b - a) / 30) for a, b in ends]
        count, x, y = np.histogram2d(points[:, 0], points[:, 1], bins=48, range=limits)
        most = max(most, count.max())
        image = panel.imshow(
            np.ma.masked_equal(count.T, 0),
            norm=norm,
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            extent=(x[0], x[-1], y[0], y[-1]),
        )
    norm.vmax = most
    figure.colorbar(image, ax=list(axes), label="test rows", aspect=30, pad=0.015)


@styled()
def distributions(normalised: np.ndarray, names: Sequence[str], ax: Any = None) -> Figure:
    figure, axes = panel_grid(ax, len(names), (2.1, 1.8))
    for panel, name, column in zip(axes, names, normalised.T, strict=True):
        panel.stairs(*np.histogram(column, 40), fill=True)
        panel.set_title(text(name))
    figure.supxlabel("normalised value (standard deviations above the minimum)", fontsize=9)
    figure.supylabel("rows", fontsize=9)
    return figure


@styled()
def architecture(widths: Sequence[int], bottleneck: int, ax: Axes | None = None) -> Figure:
    """The layers as columns of units. ``bottleneck`` is its position among the widths."""
    figure, ax = one_axes(ax, (max(5.5, 0.85 * len(widths)), 3.2))
    units = [np.arange(n) - (n - 1) / 2 for n in np.minimum(widths, DRAWN_UNITS)]
    links = [
        [(x, a), (x + 1, b)]
        for x, (left, right) in enumerate(pairwise(units))
        for a in left
        for b in right
    ]
    ax.add_collection(LineCollection(links, colors="0.8", linewidths=0.3, zorder=0))
    roles = {0: ("input", 0), bottleneck: ("bottleneck", 3), len(widths) - 1: ("output", 2)}
    labels = []
    for x, y in enumerate(units):
        role, colour = roles.get(x, ("encoder" if x < bottleneck else "decoder", 4))
        ax.scatter(np.full(len(y), x), y, s=70, color=PALETTE[colour])
        labels.append(f"{role}\n{widths[x]}")
    ax.set_xticks(range(len(widths)), labels)
    ax.set_yticks([])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return figure


@styled()
def scree(explained: np.ndarray, minka: int | None, ax: Axes | None = None) -> Figure:
    figure, ax = one_axes(ax)
    numbers = np.arange(1, len(explained) + 1)
    ax.bar(numbers, 100 * explained, label="each component")
    ax.plot(numbers, 100 * explained.cumsum(), "o-", color=PALETTE[1], label="cumulative")
    if minka:
        ax.axvline(minka, color="0.4", linestyle=":", label=f"Minka's choice ({minka})")
    ax.set(xlabel="principal component", ylabel="explained variance (%)", ylim=(0, 104))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return figure


@styled()
def loss_curves(history: Mapping[str, Sequence[float]], ax: Axes | None = None) -> Figure:
    figure, ax = one_axes(ax)
    for name, losses in history.items():
        ax.plot(np.arange(1, len(losses) + 1), losses, linewidth=1, label=name)
    best = int(np.argmin(history["validation"]))
    ax.plot(best + 1, history["validation"][best], "ko", markersize=4, label="kept")
    ax.set(xlabel="epoch", ylabel="loss", yscale="log")
    ax.legend()
    return figure


@styled()
def errors_by_variable(
    errors: Mapping[str, np.ndarray], names: Sequence[str], ax: Axes | None = None
) -> Figure:
    figure, ax = one_axes(ax, (5.5, 1.3 + 0.25 * len(names)))
    rows = np.arange(len(names))
    ends = np.sort(list(errors.values()), axis=0)
    ax.hlines(rows, ends[0], ends[-1], color="0.8", zorder=0)
    for method, values in errors.items():
        ax.plot(values, rows, "o", color=METHOD_COLOURS[method], label=method)
    ax.set_yticks(rows, [text(name) for name in names])
    ax.set(xlabel="mean squared error on test rows", xscale="log", ylim=(len(names) - 0.5, -0.5))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return figure


@styled()
def predicted_against_true(
    true: np.ndarray, predicted: np.ndarray, names: Sequence[str], ax: Any = None
) -> Figure:
    figure, axes = panel_grid(ax, len(names), (2.1, 2.05))
    densities(figure, axes, list(np.stack([true.T, predicted.T], axis=2)), square=True)
    for panel, name, error in zip(axes, names, np.square(true - predicted).mean(0), strict=True):
        panel.plot(panel.get_xlim(), panel.get_xlim(), color="0.3", linewidth=0.6)
        panel.set_title(text(name))
        panel.text(0.04, 0.96, f"MSE {error:.2g}", transform=panel.transAxes, va="top", size=8)
    figure.supxlabel("true (normalised)", fontsize=9)
    figure.supylabel("predicted (normalised)", fontsize=9)
    return figure


@styled()
def bottleneck_sweep(errors: Mapping[str, Mapping[int, float]], ax: Axes | None = None) -> Figure:
    figure, ax = one_axes(ax)
    for method, by_size in errors.items():
        # With as many components as variables, PCA's error is only rounding.
        shown = {size: error for size, error in by_size.items() if error > 1e-12}
        ax.plot(list(shown), list(shown.values()), "o-", color=METHOD_COLOURS[method], label=method)
    ax.set(xlabel="components", ylabel="mean squared error on validation rows", yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend()
    return figure


@styled()
def loss_grid(
    errors: np.ndarray, penalties: Sequence[float], thresholds: Sequence[float], ax: Any = None
) -> Figure:
    """The (threshold, penalty) validation errors."""
    figure, ax = one_axes(ax)
    image = ax.imshow(errors, norm="log", cmap="viridis_r", origin="lower", aspect="auto")
    best = np.unravel_index(np.nanargmin(errors), errors.shape)
    ax.plot(best[1], best[0], "k*", markersize=12)
    ax.set_xticks(range(len(penalties)), [f"{value:g}" for value in penalties])
    ax.set_yticks(range(len(thresholds)), [f"{value:g}" for value in thresholds])
    ax.set(xlabel="penalty", ylabel="threshold")
    figure.colorbar(image, ax=ax, label="mean squared error on validation rows")
    return figure
