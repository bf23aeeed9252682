"""The latent space of a table, two components at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from dropvae.plots.aircraft_fit import densities, panel_grid
from dropvae.plots.style import PALETTE, one_axes, styled, text

MOST_POINTS = 8000
Pair = tuple[int, int]


@dataclass(frozen=True)
class Space:
    """(row, component) latents and the name of one component, such as "PC"."""

    latent: np.ndarray
    name: str
    log: bool = False

    def points(self, pair: Pair) -> np.ndarray:
        points = self.latent[:, list(pair)]
        # The paper shows its ReLU nodes on log axes. This form also holds zero and below.
        return np.sign(points) * np.log1p(np.abs(points)) if self.log else points

    def label(self, ax: Axes, pair: Pair) -> None:
        form = "ln(1 + {} {})" if self.log else "{} {}"
        ax.set(
            xlabel=form.format(self.name, pair[0] + 1), ylabel=form.format(self.name, pair[1] + 1)
        )

    def scatter(self, ax: Axes, pair: Pair, colours: np.ndarray, **style: Any) -> Any:
        # In a random order, so that no flight hides the others.
        shown = np.random.default_rng(0).permutation(len(self.latent))[:MOST_POINTS]
        size = np.clip(8000 / max(len(shown), 1), 2, 12)
        self.label(ax, pair)
        x, y = self.points(pair)[shown].T
        return ax.scatter(x, y, size, colours[shown], linewidths=0, rasterized=True, **style)


@styled()
def pair_densities(space: Space, pairs: Sequence[Pair], ax: Any = None) -> Figure:
    figure, axes = panel_grid(ax, len(pairs), (2.9, 2.5), widest=3 if len(pairs) <= 6 else 5)
    densities(figure, axes, [space.points(pair) for pair in pairs], square=False)
    for panel, pair in zip(axes, pairs, strict=True):
        space.label(panel, pair)
    return figure


@styled()
def coloured(
    space: Space, panels: Mapping[str, tuple[Pair, np.ndarray]], title: str = "", ax: Any = None
) -> Figure:
    """A panel for each label: its pair of components, coloured by its (row,) values."""
    figure, axes = panel_grid(ax, len(panels), (3.1, 2.5), widest=4)
    for panel, (label, (pair, values)) in zip(axes, panels.items(), strict=True):
        known = values[np.isfinite(values)]
        low, high = np.quantile(known, [0.01, 0.99]) if len(known) else (0, 1)
        limits = {"vmin": low, "vmax": high} if low < high else {}
        bar = figure.colorbar(space.scatter(panel, pair, values, **limits), ax=panel, pad=0.02)
        bar.ax.locator_params(nbins=4)
        panel.set_title(text(label))
    if title:
        figure.suptitle(text(title), fontsize=10)
    return figure


@styled()
def regime_map(
    space: Space, pair: Pair, regime: np.ndarray, words: Mapping[int, str], ax: Axes | None = None
) -> Figure:
    figure, ax = one_axes(ax, (8.5, max(4.0, 0.2 * len(words))))
    palette = to_rgba_array([*PALETTE, "tab:gray", "tab:brown", "tab:olive", "tab:purple", "lime"])
    space.scatter(ax, pair, palette[(regime - 1) % len(palette)])
    for number, description in words.items():
        colour = palette[(number - 1) % len(palette)]
        ax.plot([], [], "o", color=colour, label=text(f"{number}: {description}"))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled()
def regime_contrasts(
    contrast: np.ndarray, regimes: Sequence[str], names: Sequence[str], ax: Axes | None = None
) -> Figure:
    figure, ax = one_axes(ax, (2.8 + 0.45 * len(names), max(2.6, 1.4 + 0.3 * len(regimes))))
    image = ax.imshow(contrast, cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto")
    ax.set_xticks(range(len(names)), map(text, names), rotation=35, ha="right")
    ax.set_yticks(range(len(regimes)), regimes)
    ax.set_ylabel("regime (share of rows)")
    figure.colorbar(image, ax=ax, label="σ from the mean", extend="both")
    return figure
