"""Bulk properties of (..., bin) spectra of unit mass."""

import numpy as np

from dropvae.bins import Bins

RAINING_FRACTION = 0.5  # a cell is raining where more of its mass than this is in rain drops


def _weighted_sum(spectrum: np.ndarray, per_bin: np.ndarray) -> np.ndarray:
    # In the spectra's own precision: a float64 copy of a block would double a worker's memory.
    return spectrum @ per_bin.astype(spectrum.dtype)


def rain_fraction(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    return _weighted_sum(spectrum, bins.is_rain)


def mean_diameter_um(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    """The mass-weighted geometric mean diameter."""
    return np.exp(_weighted_sum(spectrum, np.log(bins.diameter_um)))


def drops_per_kg(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    """Drops per kilogram of water. Times the mixing ratio, it is the number concentration."""
    return _weighted_sum(spectrum, 1 / bins.drop_mass_kg)


def effective_radius_um(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    """The third moment of the drops' radii over the second."""
    return 1 / _weighted_sum(spectrum, 2 / bins.diameter_um)


def log_moments(spectrum: np.ndarray, bins: Bins) -> np.ndarray:
    """(..., 3): mean, standard deviation and cube-rooted third central moment of ln diameter."""
    log = np.log(bins.diameter_um)
    m1, m2, m3 = np.moveaxis(spectrum @ log[:, None] ** [1, 2, 3], -1, 0)
    spread = np.sqrt(np.maximum(m2 - m1**2, 0))
    return np.stack([m1, spread, np.cbrt(m3 - 3 * m1 * m2 + 2 * m1**3)], axis=-1)


def wasserstein(a: np.ndarray, b: np.ndarray, bins: Bins) -> np.ndarray:
    """How far mass must move on average, in ln diameter, to turn one spectrum into the other."""
    moved = np.abs(np.cumsum(a - b, axis=-1))[..., :-1]
    return _weighted_sum(moved, np.diff(np.log(bins.diameter_um)))


def log_quantiles(spectrum: np.ndarray, bins: Bins, count: int = 12) -> np.ndarray:
    """(..., count): the ln diameters below which evenly spaced shares of the mass lie.

    Euclidean distances between these are in proportion to quadratic Wasserstein distances.
    """
    shares = (np.arange(count)[:, None] + 0.5) / count
    before = (np.cumsum(spectrum, axis=-1) - spectrum)[..., None, :]
    passed = ((shares - before) / np.maximum(spectrum, 1e-30)[..., None, :]).clip(0, 1)
    edges = np.log(bins.edges_um)
    return edges[0] + passed @ np.diff(edges)
