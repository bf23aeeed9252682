"""The figures of a comparison. As in the paper, latent spaces show the test rows."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dropvae.aircraft.comparison import Comparison
from dropvae.aircraft.config import View
from dropvae.aircraft.output import Drawn
from dropvae.analysis.regimes import telling_pair
from dropvae.model.reductions import squared_errors
from dropvae.plots import aircraft_fit, aircraft_latent
from dropvae.plots.aircraft_latent import Space

METHODS = {"pca": "PCA", "autoencoder": "Autoencoder"}
MOST_PAIRED = 6  # components whose pairs are all drawn


def units_of(comparison: Comparison, name: str) -> str:
    return comparison.selection.units[name] or ""


def layer_widths(comparison: Comparison) -> list[int]:
    recipe, config = comparison.searched.recipe, comparison.config
    variables = len(config.fitted)
    return [variables, *recipe.encoder, config.latents, *recipe.decoder, variables]


def _space(comparison: Comparison, method: str, rows: np.ndarray, log: bool = False) -> Space:
    return Space(comparison.latent(method)[rows], "PC" if method == "pca" else "node", log)


def _colouring(comparison: Comparison, name: str, rows: np.ndarray) -> tuple[str, np.ndarray]:
    values, units = comparison.table[name].to_numpy()[rows], units_of(comparison, name)
    if (threshold := comparison.config.variables[name].binarise) is not None:
        above = np.where(np.isnan(values), np.nan, values >= threshold)
        return f"{name} ≥ {threshold:g} {units}", above
    return (f"{name} ({units})" if units else name), values


def draw_view(
    comparison: Comparison, view: View, ax: Any = None, within: np.ndarray | None = None
) -> Figure:
    rows = comparison.is_test & (True if within is None else within)
    for name, bounds in view.where.items():
        rows &= comparison.table[name].between(*bounds).to_numpy()
    space = _space(comparison, view.method, rows, view.log)
    colours = dict(_colouring(comparison, name, rows) for name in view.colour)
    pair = telling_pair(space.latent, np.column_stack(list(colours.values())))
    if view.axes:
        pair = (view.axes[0] - 1, view.axes[1] - 1)
    title = view.title or ", ".join(f"{a:g} ≤ {n} ≤ {b:g}" for n, (a, b) in view.where.items())
    title += "" if rows.any() else " (no test rows)"
    return aircraft_latent.coloured(space, {k: (pair, v) for k, v in colours.items()}, title, ax)


def data_figures(comparison: Comparison) -> Iterator[Drawn]:
    figure = aircraft_fit.distributions(comparison.normalised, comparison.config.fitted)
    yield "distributions", figure, "The variables as both methods see them."


def error_figures(comparison: Comparison) -> Iterator[Drawn]:
    names, true = comparison.config.fitted, comparison.normalised[comparison.is_test]
    errors = {label: comparison.errors(method) for method, label in METHODS.items()}
    yield "errors", aircraft_fit.errors_by_variable(errors, names), "Error by variable."
    for method, label in METHODS.items():
        reduction = comparison.model.methods[method]
        predicted = reduction.decode(reduction.encode(true))
        figure = aircraft_fit.predicted_against_true(true, predicted, names)
        yield f"{method}_predicted", figure, f"{label}: predicted against true, with the 1:1 line."


def regime_figures(
    comparison: Comparison, method: str, regimes: list[dict[str, Any]]
) -> Iterator[Drawn]:
    if len(regimes) < 2:
        return
    names, rows = comparison.config.fitted, comparison.is_test
    regime = comparison.table[f"{method}_regime"].to_numpy()
    space = _space(comparison, method, rows)
    pair = telling_pair(space.latent, 1.0 * (regime[rows, None] == np.unique(regime[rows])))
    words = {found["regime"]: found["description"] for found in regimes}
    figure = aircraft_latent.regime_map(space, pair, regime[rows], words)
    yield f"{method}_regimes", figure, "The regimes, in the plane that parts them best."
    contrast = np.array([list(found["contrast"].values()) for found in regimes])
    labels = [f"{found['regime']} ({found['share']:.0%})" for found in regimes]
    figure = aircraft_latent.regime_contrasts(contrast, labels, names)
    yield f"{method}_contrasts", figure, "How each regime differs from all rows."

    number = regimes[np.square(contrast).sum(axis=1).argmax()]["regime"]
    varying = np.argsort(-comparison.normalised[regime == number].std(axis=0))[:3]
    title = f"Regime {number}: {words[number]}"
    view = View.model_validate(
        {"method": method, "colour": [names[at] for at in varying], "title": title}
    )
    caption = "The most distinct regime magnified, coloured by what varies most within it."
    yield f"{method}_zoom", draw_view(comparison, view, within=regime == number), caption


def latent_figures(comparison: Comparison, method: str) -> Iterator[Drawn]:
    config, rows = comparison.config, comparison.is_test
    log = method == "autoencoder" and comparison.searched.recipe.bottleneck == "relu"
    space = _space(comparison, method, rows, log)
    pairs = list(combinations(range(min(config.latents, MOST_PAIRED)), 2)) or [(0, 0)]
    figure = aircraft_latent.pair_densities(space, pairs)
    yield f"{method}_pairs", figure, "Density of the test rows in each pair of components."
    colours = dict(_colouring(comparison, name, rows) for name in config.variables)
    panels = {k: (telling_pair(space.latent, v[:, None]), v) for k, v in colours.items()}
    figure = aircraft_latent.coloured(space, panels)
    yield f"{method}_coloured", figure, "Each variable on the pair that explains most of it."
    for number, view in enumerate(config.views, 1):
        if view.method == method:
            yield f"{method}_view_{number}", draw_view(comparison, view), view.title or ""


def fit_figures(comparison: Comparison) -> Iterator[Drawn]:
    searched, autoencoder = comparison.searched, comparison.model.autoencoder
    figure = aircraft_fit.scree(comparison.explained, comparison.minka)
    yield "scree", figure, "The variance that each principal component explains."
    validation = comparison.normalised[comparison.table["split"] == "validation"]
    sweep = {fit["components"]: fit["mse"] for fit in searched.sweep if fit["mse"] is not None}
    sweep = sweep or {comparison.config.latents: squared_errors(autoencoder, validation).mean()}
    errors = {"PCA": dict(enumerate(comparison.pca_sweep, 1)), "Autoencoder": sweep}
    more = "" if searched.sweep else " Set search.components to fit more autoencoders."
    yield "sweep", aircraft_fit.bottleneck_sweep(errors), f"Error by bottleneck size.{more}"
    figure = aircraft_fit.architecture(layer_widths(comparison), len(searched.recipe.encoder) + 1)
    yield "architecture", figure, "The autoencoder's layers and their units."
    yield "loss", aircraft_fit.loss_curves(autoencoder.history), "The loss after each epoch."
    if searched.loss_grid:
        search = comparison.config.search
        grid = np.array([fit["mse"] for fit in searched.loss_grid], float)
        grid = grid.reshape(len(search.penalties), -1).T
        figure = aircraft_fit.loss_grid(grid, search.penalties, search.thresholds)
        yield "loss_grid", figure, "The weighted loss's settings. The star marks the choice."
