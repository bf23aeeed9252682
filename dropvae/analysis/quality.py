"""How well three numbers a cell reproduce its spectrum: the model, PCA and moment schemes."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.spatial import KDTree

from dropvae.analysis import spectra
from dropvae.analysis.sample import Sample
from dropvae.bins import Bins
from dropvae.threads import threaded

SLAB_CELLS = 2048  # few enough to stay in the cache
Guess = Callable[[np.ndarray], np.ndarray]  # from (cell, bin) spectra to their reconstructions
Scores = dict[str, float | None]


class Autoencoder(Protocol):
    @property
    def bins(self) -> Bins: ...

    def decode(self, z: np.ndarray, /) -> np.ndarray: ...

    def posterior(self, dsd: np.ndarray, /) -> tuple[np.ndarray, np.ndarray]: ...

    def rgb(self, z: np.ndarray, /) -> np.ndarray: ...


def fit_pca(fitted: np.ndarray, weight: np.ndarray | None = None, components: int = 3) -> Guess:
    """Projects spectra on the leading principal components of the ``fitted`` ones."""
    weight = np.ones(len(fitted)) if weight is None else weight.astype(np.float64)
    slabs = _slabs(len(fitted))
    mean = sum(weight[rows] @ fitted[rows] for rows in slabs) / weight.sum()
    spreads = ((fitted[rows] - mean) * np.sqrt(weight[rows, None]) for rows in slabs)
    scatter = np.sum([spread.T @ spread for spread in spreads], axis=0)
    axes = np.linalg.eigh(scatter)[1][:, -components:]
    return lambda spectrum: ((spectrum - mean) @ axes @ axes.T + mean).astype(np.float32)


def gamma_spectra(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    """The gamma distributions with the same number, mass and reflectivity, as in bulk schemes."""
    d = bins.diameter_um
    number, reflectivity = spectrum @ d**-3, spectrum @ d**3  # moments 0 and 6; moment 3 is 1
    shape = np.geomspace(500, 1e-3, 2000) - 1
    rising = np.prod([shape + k for k in (1, 2, 3)], axis=0)
    ratio = np.prod([shape + k for k in (4, 5, 6)], axis=0) / rising
    mu = np.interp(number * reflectivity, ratio, shape)
    slope = np.cbrt(number * (mu + 1) * (mu + 2) * (mu + 3))
    log_mass = np.outer(mu + 3, np.log(d)) - np.outer(slope, d) + np.log(np.diff(bins.edges_um))
    return _unit(np.exp((log_mass - log_mass.max(axis=1, keepdims=True)).astype(np.float32)))


def fit_moments(fitted: np.ndarray, bins: Bins) -> Guess:
    """Gives the mean of the 8 ``fitted`` spectra nearest in three moments, assuming no shape.

    The very nearest is passed over: for a fitted spectrum it is the spectrum itself.
    """
    known = np.concatenate([spectra.log_moments(fitted[r], bins) for r in _slabs(len(fitted))])
    scale = known.std(axis=0) + 1e-9
    ranks = list(range(2, min(9, len(fitted)) + 1)) or [1]
    tree = KDTree(known / scale, balanced_tree=False)

    def guess(spectrum: np.ndarray) -> np.ndarray:
        near = tree.query(spectra.log_moments(spectrum, bins) / scale, k=ranks)[1]
        return sum((fitted[rank] for rank in near.T), np.zeros_like(spectrum)) / len(ranks)

    return guess


def _slabs(cells: int) -> list[slice]:
    return [slice(start, start + SLAB_CELLS) for start in range(0, cells, SLAB_CELLS)]


def _unit(spectrum: np.ndarray) -> np.ndarray:
    positive = np.maximum(spectrum, 1e-30)
    return positive / positive.sum(axis=1, keepdims=True)


def cell_errors(true: np.ndarray, guess: np.ndarray, bins: Bins) -> dict[str, np.ndarray]:
    """(cell,) errors. Physical ones are of the guess clipped at zero and rescaled to unit mass."""
    unit = _unit(guess)
    number = spectra.drops_per_kg(unit, bins) / spectra.drops_per_kg(true, bins)
    radius_um = spectra.effective_radius_um(unit, bins) - spectra.effective_radius_um(true, bins)
    return {
        "error": np.square(true - guess).sum(axis=1),
        "wasserstein": spectra.wasserstein(true, unit, bins),
        "number_error": np.abs(number - 1),
        "effective_radius_error_um": np.abs(radius_um),
        "rain_fraction_error": np.abs(spectra.rain_fraction(unit - true, bins)),
    }


def _scores(errors: dict[str, np.ndarray], weight: np.ndarray, raining: np.ndarray) -> Scores:
    weight = weight.astype(np.float64)
    scores: Scores = {name: float(np.average(e, weights=weight)) for name, e in errors.items()}
    # A trace of cloud droplets in a guess multiplies a rain cell's number, so a mean says little.
    median = np.quantile(errors["number_error"], 0.5, weights=weight, method="inverted_cdf")
    wet = weight * raining
    return scores | {
        "number_error": float(median),
        "raining_error": float(np.average(errors["error"], weights=wet)) if wet.any() else None,
    }


def score_methods(
    model: Autoencoder, cells: Sample, held_out: np.ndarray
) -> dict[str, dict[str, Scores]]:
    """Scores by set of cells (held_out, all) and method. Baselines never fit held-out cells."""
    true, bins = cells.spectrum, model.bins
    fit = ~held_out if not held_out.all() else held_out
    fitted = true[fit]
    pca, nearest = (
        fit_pca(fitted, cells.weight[fit], cells.latent.shape[1]),
        fit_moments(fitted, bins),
    )

    def errors_by_method(rows: slice) -> dict[str, dict[str, np.ndarray]]:
        guesses = {
            "vae": model.decode(cells.latent[rows]),
            "pca": pca(true[rows]),
            "three_moment_gamma": gamma_spectra(true[rows], bins),
            "three_moment_nearest": nearest(true[rows]),
        }
        return {method: cell_errors(true[rows], guess, bins) for method, guess in guesses.items()}

    slabs = list(threaded(errors_by_method, _slabs(len(true))))
    raining = spectra.rain_fraction(true, bins) > spectra.RAINING_FRACTION
    sets = {"held_out": held_out, "all": np.ones_like(held_out)}
    scores: dict[str, dict[str, Scores]] = {name: {} for name, rows in sets.items() if rows.any()}
    for method, kinds in slabs[0].items():
        errors = {kind: np.concatenate([slab[method][kind] for slab in slabs]) for kind in kinds}
        for name in scores:
            scores[name][method] = _scores(errors, cells.weight * sets[name], raining)
    return scores


def kl_per_dimension(model: Autoencoder, cells: Sample) -> list[float]:
    """Mean KL divergence of the posterior from the prior, in nats. Near 0 is an unused latent."""
    mean, std = model.posterior(cells.spectrum)
    kl = (mean**2 + std**2 - 1) / 2 - np.log(std)
    return np.average(kl.astype(np.float64), axis=0, weights=cells.weight).tolist()
