import os
import shutil
import subprocess
from types import SimpleNamespace
from unittest import mock

import numpy as np
import psutil
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from dropvae import from_xarray
from dropvae.bins import Bins
from dropvae.errors import DropvaeError, InputError, SnapshotsFailed
from dropvae.sources.discover import find_snapshots
from dropvae.stages.block import Target, process_block
from dropvae.store import blocks
from dropvae.store.series import Layout
from tests.pinacles import WRITERS, random_fields, write_hdf5, write_netcdf_tiles
from tests.studies import SHAPE, assert_cells, contents, study_in, write_run


def times_in(study, run="a"):
    return study.fields(run).time.values.tolist()


@settings(max_examples=20, deadline=None)
@given(
    layout=st.sampled_from(sorted(WRITERS)),
    tile=st.tuples(st.integers(3, 7), st.integers(3, 6)),
    block_columns=st.integers(6, 42),
)
def test_fields_and_cells_equal_numpy_for_any_tiling(
    tmp_path_factory, client, layout, tile, block_columns
):
    folder = tmp_path_factory.mktemp("tiling")
    dsd, variables = random_fields(SHAPE, 1)
    dsd[3, 0, 0, 0] = -1e-20
    options = {} if "stacked" in layout else {"tile": tile}
    WRITERS[layout](folder / "a", 600, dsd, variables, **options)
    variables = {} if "stacked" in layout else variables
    with mock.patch.object(blocks, "BLOCK_BYTES", block_columns * SHAPE[2] * 33 * 4):
        study = study_in(folder).extract(client)
    fields = study.fields("a").isel(time=0).compute(scheduler="sync")
    np.testing.assert_array_equal(fields.dsd, np.maximum(dsd, 0).astype(np.float32))
    for name, values in variables.items():
        np.testing.assert_array_equal(fields[name], values.astype(np.float32))
    assert_cells(study, "a", 600, dsd, variables)


def test_stores_open_with_plain_xarray_with_units_and_provenance(tmp_path, client):
    dsd, variables = random_fields((30, 30, 12), cloudy_share=0.9)  # more than one chunk of cells
    path = write_hdf5(tmp_path / "a", 600, dsd, variables)
    study = study_in(tmp_path).extract(client)
    assert_cells(study, "a", 600, dsd, variables)
    fields = xr.open_zarr(tmp_path / "out/fields/a.zarr")
    assert fields.dsd.dtype == np.float32
    assert (fields.dsd.units, fields.x.units, fields.time.units) == ("kg kg-1", "m", "s")
    np.testing.assert_allclose(fields.dsd.diameter[[0, 3]], [4, 8])
    assert fields.sources == [str(path)]
    cells = xr.open_zarr(tmp_path / "out/cells/a.zarr").isel(time=0, block=0).load()
    count = (dsd.sum(axis=0) > 1e-5).sum()
    assert cells["count"] == cells.scalar.sel(quantity="mass").count() == count
    np.testing.assert_allclose(cells.spectrum[:count].sum("bin"), 1, rtol=1e-6)


def test_a_cell_at_the_threshold_is_clear(tmp_path, client):
    dsd = np.zeros((33, *SHAPE))
    dsd[5, 0, 0, :2] = 2**-16, 1.001 * 2**-16
    write_hdf5(tmp_path / "a", 600, dsd)
    study = study_in(tmp_path, cells={"threshold": 2**-16}).extract(client)
    assert study.cells("a").iz.values.tolist() == [1]


def test_a_fields_store_is_itself_a_run_by_path_and_by_url(tmp_path, client):
    write_run(tmp_path / "a")
    store = study_in(tmp_path).rechunk(client).output.fields("a").path
    assert not (tmp_path / "out" / "cells").exists()
    again = study_in(tmp_path / "again", {"path": store, "url": f"local://{store}"}).extract(client)
    for run in again.runs:
        assert_cells(again, run, 1200, *random_fields(SHAPE, 1200))


def test_a_dataset_with_its_own_bins_is_a_run(tmp_path, client):
    dsd = random_fields(SHAPE)[0][:12]
    axes = {name: 50.0 * np.arange(1, n + 1) for name, n in zip("xyz", SHAPE, strict=True)}
    data = xr.Dataset({"q": (("bin", "x", "y", "z"), dsd)}, axes).expand_dims(time=[60.0])
    run = from_xarray(data.transpose("z", "time", "bin", "y", "x"), np.geomspace(2, 500, 12))
    study = study_in(tmp_path, {"a": run}).encode(client)
    assert_cells(study, "a", 60, dsd, {})
    assert len(study.model.bins) == 12
    with pytest.raises(InputError, match="bins"):
        study.model.encode(np.ones(len(Bins.pinacles())))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def with_value(value):
    def spoil(path):
        dsd, variables = random_fields(SHAPE)
        dsd[7, -1, -1, 2] = value
        write_hdf5(path.parents[1], 1200, dsd, variables)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (truncate, "truncated"),
        (with_value(np.nan), "NaN"),
        (with_value(2.5), "other units"),
        (lambda path: write_run(path.parents[1], [1200], (7, 6, 4)), "grid changes"),
    ],
)
def test_a_bad_snapshot_fails_alone_and_is_named(tmp_path, client, spoil, cause):
    paths = write_run(tmp_path / "a", (600, 1200, 1800))
    spoil(paths[1])
    study = study_in(tmp_path)
    with pytest.raises(SnapshotsFailed, match=f"{paths[1].name}.*{cause}"):
        study.extract(client)
    assert times_in(study) == [600, 1800]
    assert study.status().stages["extract"].state == "failed"
    write_run(tmp_path / "a", [1200])
    assert times_in(study.extract(client)) == [600, 1200, 1800]


def test_a_spoilt_source_leaves_its_finished_results(tmp_path, client):
    paths = write_run(tmp_path / "a", (600, 1200, 1800))
    study = study_in(tmp_path).extract(client)
    before = contents(tmp_path / "out" / "cells"), contents(tmp_path / "out" / "fields")
    with_value(np.inf)(paths[1])
    with pytest.raises(SnapshotsFailed, match="infinite"):
        study.extract(client)
    assert before == (contents(tmp_path / "out" / "cells"), contents(tmp_path / "out" / "fields"))


def test_a_new_grid_replaces_the_old_results_only_with_good_ones(tmp_path, client):
    write_run(tmp_path / "a", [600])
    study = study_in(tmp_path).extract(client)
    before = contents(tmp_path / "out" / "cells"), contents(tmp_path / "out" / "fields")
    write_hdf5(tmp_path / "a", 600, np.full((33, 8, 6, 5), np.inf))
    with pytest.raises(SnapshotsFailed, match="infinite"):
        study.extract(client)
    assert before == (contents(tmp_path / "out" / "cells"), contents(tmp_path / "out" / "fields"))
    write_run(tmp_path / "a", [600], (8, 6, 5))
    assert_cells(study.extract(client), "a", 600, *random_fields((8, 6, 5), 600))


def test_the_newest_snapshot_waits_while_it_is_being_written_but_not_for_ever(tmp_path, client):
    newest = write_run(tmp_path / "a")[-1]
    truncate(newest)
    study = study_in(tmp_path).extract(client)
    assert times_in(study) == [600]
    assert study.status().stages["extract"].state == "waiting"
    os.utime(newest, (1e9, 1e9))
    with pytest.raises(SnapshotsFailed, match=newest.name):
        study.extract(client)


def test_tiles_that_looked_like_a_whole_domain_are_redone_when_the_rest_arrive(tmp_path, client):
    (folder,) = write_run(tmp_path / "a", [600], writer=write_netcdf_tiles)
    for name in ("4.nc", "5.nc"):
        (folder / name).unlink()
    study = study_in(tmp_path).extract(client)
    write_run(tmp_path / "a", [600, 1200], writer=write_netcdf_tiles)
    assert_cells(study.extract(client), "a", 600, *random_fields(SHAPE, 600))


def test_a_path_that_matches_nothing_fails_its_run_alone(tmp_path, client):
    write_run(tmp_path / "a")
    study = study_in(tmp_path, ("a", "typo"))
    with pytest.raises(SnapshotsFailed, match="typo matches no file"):
        study.extract(client)
    assert times_in(study) == [600, 1200]


def test_a_carried_variable_that_does_not_exist_is_named(tmp_path, client):
    write_run(tmp_path / "a")
    with pytest.raises(InputError, match=r"cells\.carry names 'W'.*qv, u, v, w"):
        study_in(tmp_path, cells={"carry": "W"}).train(client)


def test_too_little_disk_is_refused_before_starting(tmp_path, client, monkeypatch):
    write_run(tmp_path / "a")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(DropvaeError, match="too little disk"):
        study_in(tmp_path).extract(client)
    assert not (tmp_path / "out" / "fields").exists()


def test_a_failed_write_leaves_no_source_open(tmp_path):
    (source,) = write_run(tmp_path / "a", [600])
    reader = find_snapshots([str(source)])[0].open()
    layout = Layout(reader.grid, reader.bins, blocks.Blocks(SHAPE, SHAPE[:2]))
    with pytest.raises(FileNotFoundError) as failure:
        process_block(reader, layout.blocks, 0, Target(layout, tmp_path / "no", ()), None, 0.0)
    assert str(tmp_path / "no") in str(failure.value)
    assert str(source) not in [file.path for file in psutil.Process().open_files()]


def test_a_dataset_of_fields_can_be_saved(tmp_path, client):
    write_run(tmp_path / "a")
    fields = study_in(tmp_path).extract(client).fields("a")
    fields.to_netcdf(tmp_path / "fields.nc")
    fields.to_zarr(tmp_path / "fields.zarr", consolidated=False)
    assert xr.load_dataset(tmp_path / "fields.nc").equals(fields)
    assert xr.open_zarr(tmp_path / "fields.zarr", consolidated=False).equals(fields)


def test_a_disk_that_fills_midway_loses_nothing(tmp_path, client):
    disk = tmp_path / "out"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "tmpfs", disk, "-o"]
    if subprocess.run([*mount, "size=1m"], capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted by this user")
    try:
        shape, times_s = (16, 16, 8), [600.0 * i for i in range(1, 9)]
        write_run(tmp_path / "a", times_s[:1], shape)
        study = study_in(tmp_path, fields={"check_disk": False}).extract(client)
        write_run(tmp_path / "a", times_s[1:], shape)
        with pytest.raises(DropvaeError, match=r"No space left.*Finished snapshots are kept"):
            study.extract(client)
        assert_cells(study, "a", 600, *random_fields(shape, 600))
        subprocess.run([*mount, "remount,size=16m"], check=True)
        assert times_in(study.extract(client)) == times_s
        assert_cells(study, "a", 4800, *random_fields(shape, 4800))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
