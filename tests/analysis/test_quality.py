from types import SimpleNamespace

import numpy as np
from pytest import approx

from dropvae.analysis import quality
from dropvae.analysis.sample import Sample
from tests.analysis.made_up import BINS, lognormal


def spectra(count, seed=0):
    rng = np.random.default_rng(seed)
    return lognormal(np.exp(rng.uniform(3, 6, count)), rng.uniform(0.3, 0.5, count))


def test_pca_leaves_the_variance_of_the_other_components():
    x = spectra(500)
    rest = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)[3:]
    assert np.square(x - quality.fit_pca(x)(x)).sum() == approx((rest**2).sum(), rel=1e-4)


def test_a_weight_counts_in_pca_as_so_many_copies():
    x = spectra(2 * quality.SLAB_CELLS + 9)
    copies = 1 + 9 * (x.argmax(axis=1) > 15)
    expected = quality.fit_pca(x.repeat(copies, axis=0))(x)
    np.testing.assert_allclose(quality.fit_pca(x, copies)(x), expected, atol=1e-5)
    assert np.abs(quality.fit_pca(x)(x) - expected).max() > 0.01


def test_scores_do_not_depend_on_the_slabs(monkeypatch):
    x, weight = spectra(500).astype("f4"), np.arange(1.0, 501)
    cells = Sample(x[:, 10:13], x, weight, np.zeros((500, 3)), weight, {})
    model = SimpleNamespace(bins=BINS, decode=lambda z: np.tile(z + 0.01, 11))
    whole = quality.score_methods(model, cells, weight > 400)
    monkeypatch.setattr(quality, "SLAB_CELLS", 64)
    for name, methods in quality.score_methods(model, cells, weight > 400).items():
        for method, scores in methods.items():
            assert scores == approx(whole[name][method], rel=1e-4)


def test_a_gamma_distribution_is_its_own_three_moment_fit():
    d = BINS.diameter_um
    mass = np.array([d ** (mu + 4) * np.exp(-d / scale) for mu, scale in ((8, 4), (3, 80))])
    mass /= mass.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(quality.gamma_spectra(mass, BINS), mass, atol=1e-3)
    assert quality.gamma_spectra(np.eye(33), BINS).argmax(axis=1).tolist() == list(range(33))


def test_three_moments_find_a_two_parameter_family_without_copying_the_answer():
    x = spectra(3000)
    errors = np.square(x - quality.fit_moments(x, BINS)(x)).sum(axis=1)
    assert errors.min() > 0
    assert errors.mean() < 0.002


def test_scores_of_a_model_that_doubles_the_mass_of_held_out_drops():
    true = np.eye(33, dtype="f4")[[5, 5, 12, 20, 20]]
    guess = np.eye(33, dtype="f4")[[5, 5, 13, 21, 20]]
    cells = Sample(np.zeros((5, 3)), true, np.ones(5), np.zeros((5, 3)), np.arange(1.0, 6), {})
    model = SimpleNamespace(bins=BINS, decode=lambda z: guess)
    scores = quality.score_methods(model, cells, np.array([0, 0, 1, 1, 0], bool))
    grown_um = np.diff(BINS.diameter_um / 2)
    assert scores["held_out"]["vae"] == approx(
        {
            "error": 2,
            "raining_error": 2,
            "wasserstein": np.log(2) / 3,
            "number_error": 0.5,
            "effective_radius_error_um": (3 * grown_um[12] + 4 * grown_um[20]) / 7,
            "rain_fraction_error": 3 / 7,
        },
        rel=1e-4,
    )
    assert scores["all"]["vae"]["error"] == approx(2 * 7 / 15)
    assert scores["all"]["vae"]["raining_error"] == approx(2 * 4 / 9)
    assert list(quality.score_methods(model, cells, np.zeros(5, bool))) == ["all"]


def test_kl_has_its_closed_form():
    cells = Sample(*[np.zeros((1, 3))] * 4, np.ones(1), {})
    model = SimpleNamespace(posterior=lambda x: (np.array([[0, 2, 0]]), np.array([[1, 1, 0.5]])))
    assert quality.kl_per_dimension(model, cells) == approx([0, 2, np.log(2) - 3 / 8])
