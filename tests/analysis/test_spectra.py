import numpy as np
from pytest import approx
from scipy.stats import norm, wasserstein_distance

from dropvae.analysis import spectra
from tests.analysis.made_up import BINS, lognormal

ONE_BIN = np.eye(33)


def test_a_single_bin_has_its_own_size():
    assert spectra.mean_diameter_um(ONE_BIN, BINS) == approx(BINS.diameter_um)
    assert spectra.effective_radius_um(ONE_BIN, BINS) == approx(BINS.diameter_um / 2)
    assert spectra.drops_per_kg(ONE_BIN[0], BINS) == approx(1 / 3.351e-14, rel=1e-3)
    assert spectra.rain_fraction(ONE_BIN, BINS).tolist() == [0] * 13 + [1] * 20


def test_effective_radius_is_a_ratio_of_number_moments():
    spectrum = lognormal(np.array(40.0), 0.6)
    number, radius = spectrum / BINS.drop_mass_kg, BINS.diameter_um / 2
    expected = number @ radius**3 / (number @ radius**2)
    assert spectra.effective_radius_um(spectrum, BINS) == approx(expected, rel=1e-5)


def test_moments_and_quantiles_of_a_lognormal():
    spectrum = lognormal(np.array(150.0), 0.5)
    assert spectra.log_moments(spectrum, BINS) == approx([np.log(150), 0.5, 0], abs=0.02)
    expected = norm(np.log(150), 0.5).ppf((np.arange(12) + 0.5) / 12)
    assert spectra.log_quantiles(spectrum, BINS) == approx(expected, abs=0.03)


def test_wasserstein_is_scipys():
    a, b = np.random.default_rng(0).dirichlet(np.ones(33), 2)
    log = np.log(BINS.diameter_um)
    assert spectra.wasserstein(a, b, BINS) == approx(wasserstein_distance(log, log, a, b))
