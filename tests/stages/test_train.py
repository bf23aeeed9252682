import numpy as np
import pytest
import xarray as xr
from distributed import get_task_stream

from dropvae import load_model
from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings
from dropvae.errors import InputError
from dropvae.stages.pieces import StoredPieces, current_cells, split
from dropvae.store import blocks
from tests.pinacles import random_fields, write_hdf5
from tests.studies import SHAPE, TINY_MODEL, changed, study_in, write_run, written


def write_cloud(folder, time_s, peak_bin):
    rng = np.random.default_rng(time_s)
    centre = peak_bin + rng.normal(0, 0.05, SHAPE)
    write_hdf5(folder, time_s, 1e-4 * np.exp(-((np.arange(33).reshape(-1, 1, 1, 1) - centre) ** 2)))


def test_rain_that_the_model_never_saw_retrains_it_unless_pinned(tmp_path, client, messages):
    train = TINY_MODEL | {"steps": 200, "learning_rate": 0.03}
    write_cloud(tmp_path / "a", 600, 5)
    study = study_in(tmp_path, train=train).encode(client)
    first = study.model.fingerprint

    write_cloud(tmp_path / "a", 1200, 5)
    before = written(study.output.root)
    study.encode(client)
    assert changed(study.output.root, before) == {"fields", "cells", "latents"}

    write_cloud(tmp_path / "a", 1800, 22)
    pinned = study_in(tmp_path, train=train | {"seed": 1}, model={"pin": True}).encode(client)
    assert (pinned.model.fingerprint, pinned.latents("a").sizes["time"]) == (first, 3)
    assert "1800 s reconstructs" in study.status().stages["train"].reasons[0]

    study.encode(client)
    assert any("1800 s" in message and "retraining" in message for message in messages)
    assert study.model.fingerprint != first
    assert load_model(study.output.model / "earlier" / first).fingerprint == first
    latents, fields = study.latents("a"), study.fields("a")
    assert latents.model == study.model.fingerprint
    np.testing.assert_allclose(latents.latent, study.model.encode(fields.dsd), atol=1e-4)


def test_a_setting_redoes_exactly_the_stages_that_depend_on_it(tmp_path, client):
    write_run(tmp_path / "a")
    root = study_in(tmp_path).encode(client).output.root
    settings = {}
    for table, expected in [
        ({"cluster": {"workers": 1}}, set()),
        ({"cells": {"carry": ["w"]}}, {"cells"}),
        ({"train": TINY_MODEL | {"seed": 1}}, {"model", "latents"}),
        ({"cells": {"carry": ["w"], "threshold": 5e-4}}, {"cells", "model", "latents"}),
    ]:
        before, settings = written(root), settings | table
        study_in(tmp_path, **settings).encode(client)
        assert changed(root, before) == expected, table
    before = written(root)
    write_run(tmp_path / "a")  # the same values, written again
    study_in(tmp_path, **settings).encode(client)
    assert changed(root, before) == {"fields", "cells"}


def test_a_saved_model_encodes_runs_of_other_sizes_as_numpy_does(finished, tmp_path, client):
    shapes = {"a": SHAPE, "b": (4, 9, 3)}
    for name, shape in shapes.items():
        write_run(tmp_path / name, [600], shape)
    write_hdf5(tmp_path / "a", 0, np.zeros((33, *SHAPE)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", 8000)
        study = study_in(tmp_path, shapes.keys(), model={"path": finished.output.model})
        study.encode(client)
    model = finished.model
    assert study.model.fingerprint == model.fingerprint
    assert study.latents("a").latent.sel(time=0).isnull().all()
    for name, shape in shapes.items():
        dsd = np.moveaxis(random_fields(shape, 600)[0], 0, -1)
        expected = np.where(dsd.sum(axis=-1, keepdims=True) > 1e-5, model.encode(dsd), np.nan)
        stored = xr.open_zarr(tmp_path / "out" / "latents" / f"{name}.zarr").sel(time=600)
        np.testing.assert_allclose(stored.latent, expected, atol=1e-4)
        np.testing.assert_allclose(stored.rgb, model.rgb(expected), atol=0.0021)


def test_a_saved_model_does_not_cost_the_study_its_own(finished, tmp_path, client):
    write_run(tmp_path / "a")
    own = study_in(tmp_path).train(client).model.fingerprint
    study = study_in(tmp_path, model={"path": finished.output.model}).train(client)
    assert study.model.fingerprint == finished.model.fingerprint
    back = study_in(tmp_path, model={"path": study.output.model / "earlier" / own})
    assert back.train(client).model.fingerprint == own


def test_a_study_without_cloud_says_so(tmp_path, client):
    write_hdf5(tmp_path / "a", 0, np.zeros((33, *SHAPE)))
    with pytest.raises(InputError, match="no cloudy cell in a"):
        study_in(tmp_path).run(client)


@pytest.mark.parametrize("snapshots", [2, 20])
def test_each_cell_is_fed_once_and_validation_cells_lie_apart(tmp_path, client, snapshots):
    write_run(tmp_path / "a", range(60, 60 * snapshots + 1, 60))
    study = study_in(tmp_path).extract(client)
    training, validation, _ = split(current_cells(study.output, ["a"], 1e-5))
    for rows in validation:
        whole = rows.start == 0
        assert whole == (snapshots == 20)
        x = rows.snapshot.index(rows.block)[:, 0]
        assert whole or x[rows.start :].min() >= x[: rows.start].max()
    assert len(validation) == 2
    expected = np.sort(study.cells("a").spectrum.values, axis=0)
    for feed in ("workers", "threads"):
        pieces = StoredPieces([*training, *validation], Pool(ClusterSettings(feed=feed), client))
        fed = list(pieces.read(range(len(pieces.sizes))))
        assert [len(piece) for piece in fed] == pieces.sizes.tolist()
        np.testing.assert_array_equal(np.sort(np.concatenate(fed), axis=0), expected)


@pytest.mark.parametrize(
    ("feed", "platform", "by_workers"),
    [("auto", "cpu", True), ("auto", "gpu", False), ("workers", "gpu", True)],
)
def test_a_gpu_is_fed_by_threads_unless_workers_are_asked_for(
    tmp_path, client, feed, platform, by_workers
):
    write_run(tmp_path / "a")
    training = split(current_cells(study_in(tmp_path).extract(client).output, ["a"], 1e-5))[0]
    pieces = StoredPieces(training, Pool(ClusterSettings(feed=feed), client), platform)
    with get_task_stream(client) as stream:
        assert len(next(pieces.read([0]))) == pieces.sizes[0]
    assert any("read-cells" in str(task["key"]) for task in stream.data) == by_workers


def test_damaged_cells_are_never_used(tmp_path, client):
    write_run(tmp_path / "a")
    study = study_in(tmp_path).extract(client)
    with (study.output.cells("a").path / "spectrum" / "c.0.0.0.0").open("r+b") as shard:
        shard.seek(100)
        shard.write(b"rot")
    with pytest.raises(InputError, match=r"c\.0\.0\.0\.0: damaged"):
        study.train(client)


def test_the_sweep_trains_each_size_once(tmp_path, client):
    write_run(tmp_path / "a")
    study = study_in(tmp_path)
    rows = study.sweep([1, 4], [1e-4], client)
    assert [row["latents"] for row in rows] == [1, 4]
    assert rows[1]["pca_error"] < rows[0]["pca_error"]
    table = written(study.output.root)["sweep/sweep.json"]
    on_login_node = study_in(tmp_path, train=TINY_MODEL | {"device": "gpu"})
    assert on_login_node.sweep([4], [1e-4], client) == rows[1:]
    assert written(study.output.root)["sweep/sweep.json"] == table
