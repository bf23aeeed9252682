"""Each bad input names its file and its cause. Only what a writer explains is incomplete."""

import json
import shutil
from contextlib import contextmanager

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr

from dropvae.errors import IncompleteError, InputError
from dropvae.sources.discover import find_snapshots
from tests import pinacles
from tests.pinacles import WRITERS
from tests.sources.checks import ALL, open_only, read_all


@contextmanager
def refused(path, cause, kind=InputError):
    with pytest.raises(InputError, match=cause) as caught:
        yield
    assert str(path) in str(caught.value)
    assert caught.type is kind


@pytest.mark.parametrize("layout", WRITERS)
def test_every_layout_checks_its_values(tmp_path, fields, layout):
    dsd = fields[0]
    dsd[6, 5, 3, 2] = np.nan
    with refused(WRITERS[layout](tmp_path, 0, dsd), r"(ff1i|bin )7 holds NaN"):
        read_all(tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "cause", "kind"),
    [
        ("ff1i7", np.inf, "infinite", InputError),
        ("ff1i7", 1e300, "infinite", InputError),
        ("ff1i7", 9.969209968386869e36, "fill value", IncompleteError),
        ("ff1i7", -9999, "fill value", IncompleteError),
        ("ff1i7", -1e-3, "negative", InputError),
        ("ff1i7", 0.4, "other units", InputError),
        ("w", np.nan, "NaN", InputError),
        ("w", -np.inf, "infinite", InputError),
        ("w", 1e20, "fill value", IncompleteError),
        ("w", -77, "fill value", IncompleteError),
    ],
)
def test_values_that_are_no_data(tmp_path, fields, name, value, cause, kind):
    path = pinacles.write_hdf5(tmp_path, 0, *fields)
    with h5py.File(path, "r+") as file:
        file[name][0, 1, 2, 1] = value
        file["w"].attrs["missing_value"] = -77.0
    with refused(path, f"{name} .*{cause}", kind):
        read_all(tmp_path)


def test_tiny_negative_values_count_as_zero(tmp_path, fields):
    dsd = fields[0]
    dsd[3, 0, 0] = -1e-9, -1e-80, -0.0
    pinacles.write_hdf5(tmp_path, 0, dsd)
    assert read_all(tmp_path)[0].tobytes() == np.where(dsd > 0, dsd, 0).astype("f4").tobytes()


@pytest.mark.parametrize("layout", WRITERS)
def test_a_truncated_file(tmp_path, fields, layout):
    path = WRITERS[layout](tmp_path, 0, fields[0])
    victim = path if path.is_file() else max(path.rglob("*"), key=lambda p: p.stat().st_size)
    data = victim.read_bytes()
    for kept in (len(data) - 1, len(data) // 2, 0):
        victim.write_bytes(data[:kept])
        with refused(victim.name, "truncated", IncompleteError):
            read_all(tmp_path)


def test_a_corrupt_chunk(tmp_path, fields):
    path = pinacles.write_hdf5(tmp_path, 0, fields[0])
    with h5py.File(path) as file:
        offset = file["ff1i9"].id.get_chunk_info(0).byte_offset
    with path.open("r+b") as file:
        file.seek(offset + 100)
        file.write(b"damage")
    with refused(path, "corrupt", IncompleteError):
        read_all(tmp_path)


def test_zeroed_text_attributes_on_which_hdf5_would_hang(tmp_path, fields):
    path = pinacles.write_hdf5(tmp_path, 0, fields[0])
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(b"GCOL") + 200)
        file.write(bytes(200))
    with refused(path, "corrupt", IncompleteError):
        read_all(tmp_path)


@pytest.mark.parametrize("name", ["ff1i33", "w"])
@pytest.mark.parametrize("compression", ["gzip", "lzf", None])
def test_storage_that_was_never_written(tmp_path, fields, name, compression):
    path = pinacles.write_hdf5(tmp_path, 0, *fields)
    with h5py.File(path, "r+") as file:
        del file[name]
        chunks = compression and (1, 3, 4, 3)
        new = file.create_dataset(name, (1, 6, 4, 3), "f8", chunks=chunks, compression=compression)
        if compression:
            new[0, :3] = 1e-6
    with refused(path, f"{name} w.* never written", IncompleteError):
        read_all(tmp_path)


def test_a_stacked_file_whose_last_bins_are_still_to_come(tmp_path, fields):
    path = pinacles.write_stacked_netcdf(tmp_path, 0, fields[0])
    with netCDF4.Dataset(path, "r+") as file:
        file["drop_distr"][20:] = np.ma.masked
    with refused(path, "bin 21 holds the fill value", IncompleteError):
        read_all(tmp_path)


@pytest.mark.parametrize("layout", ["hdf5", "netcdf_tiles", "pinacles_zarr"])
def test_a_missing_bin_and_bulk_microphysics(tmp_path, fields, layout):
    dsd, variables = fields
    grid = pinacles.make_grid(dsd.shape[1:])
    with refused(WRITERS[layout](tmp_path / "a", 0, dsd[:32]), "bin ff1i33", IncompleteError):
        open_only(tmp_path / "a")
    with refused(WRITERS[layout](tmp_path / "b", 0, [], variables, grid), "bulk microphysics"):
        open_only(tmp_path / "b")


def test_a_bin_missing_from_one_tile(tmp_path, fields):
    path = pinacles.write_hdf5_tiles(tmp_path, 0, fields[0]) / "2.h5"
    with h5py.File(path, "r+") as file:
        del file["ff1i12"]
    with refused(path, "ff1i12 is missing", IncompleteError):
        read_all(tmp_path)


def test_bins_labelled_with_other_units(tmp_path, fields):
    path = pinacles.write_hdf5(tmp_path, 0, fields[0])
    with h5py.File(path, "r+") as file:
        file["ff1i20"].attrs["units"] = "g kg^{-1}"
    with refused(path, "ff1i20 are 'g kg.*must be in kg/kg"):
        open_only(tmp_path)


def test_a_variable_that_is_not_there(tmp_path, fields):
    with refused(pinacles.write_hdf5(tmp_path, 0, *fields), "no variable 'theta'"):
        open_only(tmp_path).read(ALL, ALL, ["theta"])


@pytest.mark.parametrize("ranks", [[3], [5], [0, 1], [2, 3], [1, 3, 5], [0, 2, 4]])
def test_missing_tiles(tmp_path, fields, ranks):
    folder = pinacles.write_netcdf_tiles(tmp_path, 0, fields[0], ranks=(3, 2))
    for rank in ranks:
        (folder / f"{rank}.nc").unlink()
    with refused(folder, "missing tile", IncompleteError):
        open_only(tmp_path)


@pytest.mark.parametrize("witness", ["input.json", "another snapshot"])
def test_a_missing_last_row_of_tiles(tmp_path, fields, witness):
    folder = pinacles.write_hdf5_tiles(tmp_path, 0, fields[0], ranks=(2, 2))
    if witness == "input.json":
        (tmp_path / witness).write_text(json.dumps({"grid": {"n": [6, 4, 3]}}))
    else:
        pinacles.write_hdf5_tiles(tmp_path, 60, fields[0], ranks=(3, 2))
    assert find_snapshots([str(tmp_path)])[0].open().grid.shape == (6, 4, 3)
    for rank in (2, 3):
        (folder / f"{rank}.h5").unlink()
    with refused(folder, "missing tiles", IncompleteError):
        find_snapshots([str(tmp_path)])[0].open()


def test_a_snapshot_folder_without_tiles_yet(tmp_path):
    (tmp_path / "fields" / "600.0").mkdir(parents=True)
    with refused("600.0", "no tile files", IncompleteError):
        open_only(tmp_path)


def test_overlapping_tiles(tmp_path, fields):
    folder = pinacles.write_netcdf_tiles(tmp_path, 0, fields[0])
    shutil.copy(folder / "2.nc", folder / "6.nc")
    with refused(folder, "2.nc and 6.nc overlap"):
        open_only(tmp_path)


def test_a_tile_from_another_time(tmp_path, fields):
    folder = pinacles.write_netcdf_tiles(tmp_path, 0, fields[0])
    with h5py.File(folder / "0.nc", "r+") as file:
        file["time"][0] = 600
    with refused(folder, "0.nc is from 600 s"):
        open_only(tmp_path)


@pytest.mark.parametrize("state", ["ScalarState", "VelocityState"])
def test_an_absent_zarr_chunk(tmp_path, fields, state):
    store = pinacles.write_pinacles_zarr(tmp_path, 0, *fields, tile=(3, 4))
    (store / state / "0.0.1.0.0").unlink()
    with refused(store, f"{state}/0.0.1.0.0 is missing", IncompleteError):
        read_all(tmp_path)


def test_a_zarr_codec_that_unpickles_is_not_run(tmp_path, fields):
    store = pinacles.write_pinacles_zarr(tmp_path, 0, fields[0])
    header = json.loads((store / "time" / ".zarray").read_text())
    (store / "time" / ".zarray").write_text(json.dumps(header | {"filters": [{"id": "pickle"}]}))
    with refused(store, "codec 'pickle'"):
        open_only(tmp_path)


def test_chunks_past_the_limit_are_refused_before_they_are_read(tmp_path, fields):
    path = pinacles.write_hdf5(tmp_path / "a", 0, fields[0])
    with h5py.File(path, "r+") as file:
        for name in pinacles.BIN_NAMES:
            del file[name]
            shape = (1, 1024, 1024, 75)
            file.create_dataset(name, shape, "f8", chunks=shape, compression="gzip")
    with refused(path, "600 MiB, and the limit is 320 MiB"):
        open_only(tmp_path / "a")

    store = pinacles.write_pinacles_zarr(tmp_path / "b", 0, fields[0])
    options = {"chunks": (1, 33, 640, 640, 75), "compressors": numcodecs.Zlib(), "overwrite": True}
    zarr.open_group(store).create_array(
        "ScalarState", shape=(1, 33, 6, 4, 3), dtype="f8", **options
    )
    with refused(store, "the limit is 320 MiB"):
        open_only(tmp_path / "b")


def test_classic_netcdf_is_told_from_damage(tmp_path):
    path = tmp_path / "drop_distr_00d_00h_00m_00s.nc"
    netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET").close()
    with refused(path, "nccopy"):
        open_only(tmp_path)
