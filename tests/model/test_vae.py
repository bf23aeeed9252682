import os
import signal

import jax
import numpy as np
import pytest
from scipy import integrate, stats

from dropvae.bins import Bins
from dropvae.errors import ConfigError, DropvaeError, InputError, Interrupted
from dropvae.model.feed import ArrayPieces
from dropvae.model.layers import GROUP_ROWS, GROUPS, Network, initial_layers
from dropvae.model.networks import MLP
from dropvae.model.settings import TrainSettings
from dropvae.model.vae import kl_divergence, mix_spectra, resolve, train_vae, vae_loss
from dropvae.settings import load_settings

BINS = Bins.pinacles()
NOTHING = ArrayPieces([])
SMALL = {"encoder": 8, "decoder": 8, "batch": 64}


@pytest.mark.parametrize(("mean", "std"), [(0.0, 1.0), (1.5, 0.2), (-2.0, 3.0)])
def test_kl_equals_its_integral(mean, std):
    q, p = stats.norm(mean, std), stats.norm()
    z = np.linspace(mean - 10 * std, mean + 10 * std, 2001)
    exact = integrate.simpson(q.pdf(z) * (q.logpdf(z) - p.logpdf(z)), x=z)
    assert kl_divergence(mean, np.log(std)) == pytest.approx(exact, abs=1e-5)


def test_loss_has_its_closed_form():
    # The posterior is N(anchor + drift, 0.5²), and the decoder gives softmax(z₀, 0).
    def layer(kernel, bias):
        return {"kernel": np.array(kernel, "f4"), "bias": np.array(bias, "f4")}

    params = {
        "encoder": {
            "Dense_0": layer([[0], [0]], [0]),
            "Dense_1": layer([[0] * 6], [3, 2, -1, 0, 0, 0]),
        },
        "decoder": {"Dense_0": layer([[1], [0], [0]], [0]), "Dense_1": layer([[1, 0]], [0, 0])},
    }
    settings = TrainSettings(
        encoder=1, decoder=1, activation="relu", beta=0.1, anchor=0.01, precision="float32"
    )
    bins = Bins((13, 200))
    terms = jax.jit(lambda x, noise: vae_loss(settings, bins, params, x, noise))(
        np.array([[0.25, 0.75]], "f4"), np.array([[6, 0, 0]], "f4")
    )
    colour = np.array([0.25, 0.75]) @ [(0.55, 0.1, 0.95), (0.05, 0.9, 0.1)]
    drift, leeway = np.array([3, 2, -1]), 0.25 * 1.5 + 0.75 * 0.4
    mean = 4 * colour - (2.8, 2.0, 2.2) + leeway * np.tanh(drift / leeway)
    error = 2 * (0.25 - 1 / (1 + np.exp(-(mean[0] + 3)))) ** 2
    kl = 0.5 * mean @ mean + 3 * (0.5 * (0.25 - 1) - np.log(0.5))
    assert terms["training_error"][0] == pytest.approx(error, rel=1e-5)
    assert terms["kl"][0] == pytest.approx(kl, rel=1e-5)
    assert terms["loss"][0] == pytest.approx(
        error / 2 + 0.1 * kl + 0.01 * drift @ drift / 2, rel=1e-5
    )


@pytest.mark.parametrize("activation", ["silu", "relu", "tanh"])
@pytest.mark.parametrize("widths", [(4,), (9, 7, 4), (6, 6, 6)])
def test_numpy_network_equals_flax(activation, widths):
    rng = np.random.default_rng(0)
    layers = jax.tree.map(lambda a: a + np.float32(0.1), initial_layers(rng, (5, *widths)))
    x = rng.normal(0, 3, (2 * GROUPS * GROUP_ROWS + 150, 5)).astype("f4")
    with jax.default_matmul_precision("float32"):
        expected = np.asarray(jax.jit(MLP(widths, activation).apply)({"params": layers}, x))
    for rows in (0, 1, GROUP_ROWS, len(x)):
        result = Network(layers, activation)(x[:rows])
        np.testing.assert_allclose(result, expected[:rows], atol=2e-5, strict=True)


def test_saved_model_computes_what_was_trained(model, spectra):
    settings, x = TrainSettings(**model.info["settings"]), spectra[:200]
    params = {"encoder": model.encoder, "decoder": model.decoder}
    with jax.default_matmul_precision("float32"):
        terms = jax.jit(lambda: vae_loss(settings, BINS, params, x, np.zeros((200, 3))))()
    mean, std = model.posterior(x)
    kl = (0.5 * (mean**2 + std**2 - 1) - np.log(std)).sum(axis=1)
    np.testing.assert_allclose(model.errors(x), terms["training_error"], atol=1e-6)
    np.testing.assert_allclose(kl, terms["kl"], rtol=1e-4)


def test_mixing_blends_the_stated_share_and_keeps_mass(peaks):
    noise = np.random.default_rng(0).normal(size=(20_000, 1)).astype("f4")
    mixed = np.asarray(jax.jit(mix_spectra)(peaks(15), peaks(1000), noise, 0.15))
    rain = mixed[:, BINS.is_rain].sum(axis=1) - peaks(15)[0, BINS.is_rain].sum()
    assert (rain > 1e-7).mean() == pytest.approx(0.15, abs=0.01)
    assert 0.45 < rain.max() <= 0.5
    np.testing.assert_allclose(mixed.sum(axis=1), 1, atol=1e-5)


def test_training_beats_pca_and_reports_the_held_out_error(model, spectra):
    centred = spectra - spectra.mean(axis=0)
    pca_error = (np.linalg.svd(centred, compute_uv=False)[3:] ** 2).sum() / len(spectra)
    held_out = spectra[:2000]
    error = np.square(held_out - model.decode(model.encode(held_out))).sum(axis=1).mean()
    assert model.validation_error == pytest.approx(error, rel=1e-3)
    assert error < pca_error / 10
    assert model.history["step"][-1] == 600
    assert model.history["loss"][-1] < model.history["loss"][0] / 10
    assert (model.info["cells"], model.info["validation_cells"]) == (18_000, 2000)


class Signalling(ArrayPieces):
    """Sends this process a SIGTERM during its 12th read."""

    reads = 0

    def read(self, indices):
        self.reads += 1
        if self.reads == 12:
            os.kill(os.getpid(), signal.SIGTERM)
        return super().read(indices)


def test_sigterm_then_resume_is_bit_identical(spectra, tmp_path):
    settings = TrainSettings(steps=2000, window=1000, **SMALL)
    path, handler = tmp_path / "checkpoint", signal.getsignal(signal.SIGTERM)
    with pytest.raises(Interrupted, match="SIGTERM"):
        train_vae(Signalling(spectra[:2500], 90), NOTHING, BINS, settings, checkpoint=path)
    assert signal.getsignal(signal.SIGTERM) == handler

    pieces, counting = ArrayPieces(spectra[:2500], 90), Signalling(spectra[:2500], 90)
    counting.reads = 100
    train_vae(counting, NOTHING, BINS, settings, checkpoint=path).save(tmp_path / "resumed")
    assert counting.reads - 100 < 16  # an undisturbed run reads once for each of its 20 rounds
    train_vae(pieces, NOTHING, BINS, settings).save(tmp_path / "undisturbed")
    for name in "model.safetensors", "model.json":
        resumed, undisturbed = (tmp_path / run / name for run in ("resumed", "undisturbed"))
        assert resumed.read_bytes() == undisturbed.read_bytes()


def test_a_handful_of_identical_cells_trains(peaks):
    cells = np.repeat(peaks(20), 3, axis=0)
    settings = TrainSettings(precision="bfloat16", encoder=[16, 16], decoder=16)
    model = train_vae(ArrayPieces(cells), NOTHING, BINS, settings)
    assert model.validation_error < 0.01
    assert model.info["validation_cells"] == 0


def test_the_papers_kind_of_model_with_another_latent_size(spectra):
    paper = {"activation": "relu", "features": "linear", "beta": 5e-4, "anchor": 0, "mixing": 0}
    settings = TrainSettings(
        steps=50, latents=2, optimiser="adam", schedule="constant", **paper, **SMALL
    )
    model = train_vae(ArrayPieces(spectra), NOTHING, BINS, settings)
    latent = model.encode(spectra)
    np.testing.assert_allclose(model.decode(latent).sum(axis=1), 1, atol=1e-5)
    unclipped = (latent - model.colour_scale.low[:2]) / np.ptp(latent, axis=0)
    np.testing.assert_allclose(model.rgb(latent)[:, :2], unclipped, atol=1e-4)


def test_no_cells_are_refused():
    with pytest.raises(InputError, match="no cloudy cells"):
        train_vae(NOTHING, NOTHING, BINS, TrainSettings())


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="this machine has a GPU")
def test_a_missing_gpu_is_an_error(spectra):
    with pytest.raises(DropvaeError, match="finds no such device"):
        train_vae(ArrayPieces(spectra), NOTHING, BINS, TrainSettings(device="gpu"))


def test_defaults_follow_the_data_and_the_device():
    def defaults(cells, platform):
        settings = resolve(TrainSettings(), cells, platform)
        return settings.batch, settings.precision

    assert defaults(360_000_000, "gpu") == (131_072, "bfloat16")
    assert defaults(70_000, "gpu") == defaults(360_000_000, "cpu") == (512, "float32")
    assert resolve(TrainSettings(), 5, "cpu").steps < resolve(TrainSettings(), 10**5, "cpu").steps


def test_identity_holds_only_what_changes_the_result():
    default = TrainSettings().identity()
    assert TrainSettings(device="gpu", checkpoint_every_s=1).identity() == default
    assert TrainSettings(seed=1).identity() != default


@pytest.mark.parametrize("bad", [{"steps": 0}, {"encoder": [True]}, {"decoder": []}, {"beta": -1}])
def test_bad_settings_are_named(bad):
    with pytest.raises(ConfigError, match=next(iter(bad))):
        load_settings(TrainSettings, bad)
