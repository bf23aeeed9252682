import json
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import xarray as xr
from threadpoolctl import threadpool_limits

from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.model.colours import ColourScale
from dropvae.model.saved import MODEL_FILE, READABLE_FILE, SLAB_ROWS, load_model


@pytest.mark.parametrize("scale", [1e-290, 1e-5, 1, 1e308])
def test_encoding_ignores_the_mass_scale(model, spectra, scale):
    dsd = (spectra[:1200].astype("f8") * scale).reshape(30, 40, 33)
    expected = model.encode_unit(spectra[:1200]).reshape(30, 40, 3)
    np.testing.assert_allclose(model.encode(dsd), expected, atol=1e-4)


@pytest.mark.parametrize("unit", [2.0**-1074, 2.0**1020])
def test_masses_at_the_ends_of_float64_encode_alike(model, unit):
    counts = np.random.default_rng(0).integers(4, size=(50, 33))
    np.testing.assert_allclose(model.encode(counts * unit), model.encode(counts), atol=1e-5)


def test_unusable_spectra_give_nan_and_leave_the_rest(model, spectra):
    dsd = np.ma.array(spectra[:6].copy())
    dsd[0], dsd[1, 3], dsd[2, 3], dsd[3, 3], dsd[4, -1] = 0, np.nan, np.inf, np.ma.masked, -1e-20
    latent = model.encode(dsd)
    for values in latent, model.posterior(dsd)[1], model.decode(latent), model.rgb(latent):
        assert np.isnan(values[:4]).all()
        assert np.isfinite(values[4:]).all()
    np.testing.assert_allclose(latent[4:], model.encode_unit(spectra[4:6]), atol=1e-4)
    assert model.encode(np.empty((0, 33))).shape == (0, 3)
    assert model.encode([1] * 33).shape == (3,)


def test_many_spectra_give_what_each_gives_alone(model, spectra):
    picks = np.random.default_rng(0).integers(100, size=(3, SLAB_ROWS - 7))
    latent = model.encode(spectra[:100])
    np.testing.assert_allclose(model.encode(spectra[picks]), latent[picks], atol=1e-5)
    np.testing.assert_allclose(model.decode(latent[picks]), model.decode(latent)[picks], atol=1e-5)


def test_errors_take_what_encode_takes(model, spectra):
    x = spectra[:60].reshape(6, 10, 33)
    expected = np.square(x - model.decode(model.encode(x))).sum(axis=-1)
    for given in (x, np.ma.array(x), xr.DataArray(x, dims=("a", "b", "bin")).transpose("bin", ...)):
        np.testing.assert_allclose(model.errors(given), expected, atol=1e-6, strict=True)


def test_results_do_not_depend_on_the_threads_of_blas(model, spectra):
    results = []
    for threads in (1, 2):
        with threadpool_limits(threads, "blas"):
            results.append([model.errors(spectra), model.encode_unit(spectra)])
    np.testing.assert_equal(*results)


def test_decoded_spectra_sum_to_one_anywhere(model):
    decoded = model.decode(np.random.default_rng(0).normal(0, 30, (700, 3)))
    assert decoded.min() >= 0
    np.testing.assert_allclose(decoded.sum(axis=1), 1, atol=1e-5)


def test_another_bin_grid_is_refused(model, spectra):
    diameter_um = model.bins.diameter_um
    dsd = xr.DataArray(spectra[:33].T, dims=("bin", "x"), coords={"diameter": ("bin", diameter_um)})
    in_metres = dsd.assign_coords(diameter=("bin", diameter_um * 1e-6, {"units": "m"}))
    for same in dsd, in_metres, dsd.drop_vars("diameter"):
        np.testing.assert_allclose(model.encode(same), model.encode(spectra[:33]), atol=1e-5)
    with pytest.raises(InputError, match="another bin grid"):
        model.encode(dsd.assign_coords(diameter=dsd.diameter / 2))
    with pytest.raises(InputError, match="another bin grid"):
        model.encode(spectra, Bins(diameter_um / 2))
    with pytest.raises(InputError, match=r"33 bins.*\(5, 32\)"):
        model.encode(spectra[:5, :32])
    with pytest.raises(InputError, match="3 latents"):
        model.decode(np.zeros(4))


def test_saving_and_loading_keeps_everything(model, spectra, tmp_path):
    model.save(tmp_path / "a")
    loaded = pickle.loads(pickle.dumps(load_model(tmp_path / "a")))  # as sent to a worker
    np.testing.assert_array_equal(loaded.encode(spectra), model.encode(spectra))
    assert (loaded.history, loaded.info) == (model.history, model.info)
    loaded.save(tmp_path / "b")
    assert (tmp_path / "a" / MODEL_FILE).read_bytes() == (tmp_path / "b" / MODEL_FILE).read_bytes()


def test_fingerprint_follows_weights_bins_and_colours(model):
    changes = [
        {"anchors": model.anchors + 1},
        {"decoder": model.encoder},
        {"bins": Bins(model.bins.diameter_um * 2)},
        {"colour_scale": ColourScale((0, 0, 0), (1, 1, 1))},
    ]
    assert all(replace(model, **change).fingerprint != model.fingerprint for change in changes)
    assert replace(model, info={}).fingerprint == model.fingerprint


def test_bad_files_are_refused(model, tmp_path):
    with pytest.raises(InputError, match="no trained model"):
        load_model(tmp_path)
    model.save(tmp_path)
    path = tmp_path / MODEL_FILE
    good, header = path.read_bytes(), json.loads((tmp_path / READABLE_FILE).read_text())
    newer = safetensors.numpy.save(
        safetensors.numpy.load(good), {"dropvae": json.dumps(header | {"format": 2})}
    )
    flipped = good[:-9] + bytes([good[-9] ^ 1]) + good[-8:]
    cases = {
        newer: "upgrade",
        flipped: "fingerprint",
        good[:-9]: "damaged",
        pickle.dumps(1): "not a",
    }
    for data, message in cases.items():
        path.write_bytes(data)
        with pytest.raises(InputError, match=f"{MODEL_FILE}.*{message}"):
            load_model(tmp_path)


def test_using_a_model_needs_no_jax(model, tmp_path):
    model.save(tmp_path)
    code = (
        "import sys, dropvae, dropvae.model.settings, dropvae.model.feed;"
        "dropvae.load_model(sys.argv[1]).encode([1] * 33); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_html_summary_keeps_text_as_text(model):
    page = replace(model, info={"platform": "<b>"})._repr_html_()
    assert "&lt;b&gt;" in page
    assert "33 → 64" in page
