import numpy as np
from matplotlib.colors import rgb_to_hsv

from dropvae.bins import Bins
from dropvae.model.feed import ArrayPieces
from dropvae.model.settings import TrainSettings
from dropvae.model.vae import train_vae


def test_cloud_is_violet_to_pink_and_rare_rain_yellow_green_blue(model, peaks):
    wanted_hue = {12: (255, 300), 30: (295, 350), 100: (40, 80), 220: (100, 165), 700: (200, 250)}
    hsv = rgb_to_hsv(model.rgb(model.encode(peaks(list(wanted_hue)))))
    for (hue, saturation, _), (low, high) in zip(hsv, wanted_hue.values(), strict=True):
        assert low < 360 * hue < high
        assert saturation > 0.3


def test_colours_hold_for_spectra_unlike_any_in_training(model, peaks):
    red, green, blue = model.rgb(model.encode(peaks([1500, 3000], width=0.1))).T
    assert (blue > np.maximum(red, green) + 0.1).all()
    drift = model.encode(np.eye(33)) - model.anchors
    assert np.abs(drift[model.bins.is_rain]).max() <= 0.4 + 1e-6


def test_each_latent_is_linear_in_one_channel(model):
    low, high = np.array([model.colour_scale.low, model.colour_scale.high])
    wanted = np.random.default_rng(0).random((4, 5, 3))
    np.testing.assert_allclose(model.rgb(low + wanted * (high - low)), wanted, atol=1e-6)
    np.testing.assert_array_equal(model.rgb([-99, 99, np.nan]), [0, 1, np.nan])


def test_another_seed_gives_another_model_with_the_same_colours(model, spectra):
    pieces = ArrayPieces(spectra[2000:]), ArrayPieces(spectra[:2000])
    other = train_vae(*pieces, Bins.pinacles(), TrainSettings(steps=600, seed=1))
    first, second = (m.rgb(m.encode(spectra[:2000])) for m in (model, other))
    assert other.fingerprint != model.fingerprint
    assert np.abs(first - second).mean() <= 0.05
