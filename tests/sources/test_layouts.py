"""Every layout against the arrays that went into it."""

import pickle
import tempfile
from pathlib import Path

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from dropvae.errors import IncompleteError
from dropvae.sources.discover import find_snapshots
from tests import pinacles
from tests.pinacles import WRITERS, make_grid, random_fields
from tests.sources.checks import ALL, assert_holds, open_only

few = settings(max_examples=12, deadline=None, derandomize=True, database=None)


@st.composite
def cases(draw):
    """A domain, a chunk shape and some columns to read."""
    shape = draw(st.tuples(st.integers(2, 9), st.integers(2, 7), st.integers(1, 5)))
    chunk = tuple(draw(st.integers(-(-n // 3), n)) for n in shape)
    starts = [draw(st.integers(0, n - 1)) for n in shape[:2]]
    x, y = (slice(a, draw(st.integers(a + 1, n))) for a, n in zip(starts, shape[:2], strict=True))
    return shape, chunk, x, y


def check_round_trip(layout, case, **options):
    shape, _, x, y = case
    dsd, variables = random_fields(shape)
    with tempfile.TemporaryDirectory() as run:
        WRITERS[layout](Path(run), 60, dsd, variables, **options)
        reader = pickle.loads(pickle.dumps(open_only(run)))
        assert reader.grid.matches(make_grid(shape))
        assert_holds(reader, dsd, {} if layout == "stacked_netcdf" else variables, x, y)


@pytest.mark.parametrize("layout", WRITERS)
def test_shared_layouts_hold_the_same_values_grid_and_times(shared, layout):
    snapshots = find_snapshots([str(shared / "layouts" / layout)])
    if layout == "pinacles_zarr":
        with pytest.raises(IncompleteError, match="finished_write"):
            snapshots.pop().open()
    assert [snapshot.time_s for snapshot in snapshots] == [4200, 10200]
    originals = sorted((shared / "layouts" / "hdf5" / "fields").iterdir())
    names = [] if layout == "stacked_netcdf" else ["u", "v", "w", "T", "qv", "dynamic pressure"]
    for snapshot, path, cloudy in zip(snapshots, originals, (982, 540), strict=True):
        reader = snapshot.open()
        with h5py.File(path) as file:
            dsd = np.concatenate([file[name] for name in pinacles.BIN_NAMES])
            assert_holds(reader, dsd, {name: file[name][0] for name in names})
            for axis, name in zip(reader.grid.axes, "XYZ", strict=True):
                np.testing.assert_array_equal(axis, file[name])
        assert (reader.read(ALL, ALL)[0].sum(0) > 1e-5).sum() == cloudy
        assert not names or (reader.variables["w"], reader.variables["T"]) == ("m/s", "K")


@few
@given(
    cases(),
    st.sampled_from(["gzip", "lzf", None]),
    st.booleans(),
    st.sampled_from(["<f8", ">f8", "<f4"]),
)
def test_any_hdf5_chunks_and_filters(case, compression, shuffle, dtype):
    options = {"compression": compression, "shuffle": shuffle, "dtype": dtype}
    check_round_trip("hdf5", case, chunks=(1, *case[1]), **options)


@pytest.mark.parametrize("layout", ["hdf5_tiles", "netcdf_tiles"])
@settings(few, max_examples=8)
@given(case=cases(), ranks=st.tuples(st.integers(1, 3), st.integers(1, 3)))
def test_any_tiling(layout, case, ranks):
    check_round_trip(layout, case, ranks=ranks)


@few
@given(cases(), st.integers(1, 33), st.booleans())
def test_any_stacked_chunks(case, bins, checksum):
    options = {"chunksizes": (bins, 1, *case[1]), "zlib": True, "fletcher32": checksum}
    check_round_trip("stacked_netcdf", case, **options)


@few
@given(
    cases(),
    st.integers(12, 40),
    st.sampled_from([numcodecs.Blosc("lz4"), numcodecs.Blosc(clevel=0), numcodecs.Zlib(), None]),
    st.sampled_from("CF"),
    st.sampled_from("./"),
)
def test_any_zarr_chunks_and_codecs(case, variables, codec, order, separator):
    options = {"chunks": (1, variables, *case[1]), "compressors": codec, "order": order}
    keys = {"name": "v2", "separator": separator}
    check_round_trip("pinacles_zarr", case, chunk_key_encoding=keys, **options)


def test_large_plain_chunks_are_read_in_part(tmp_path):
    dsd = np.broadcast_to(np.random.default_rng(0).random((40, 40, 50)) * 1e-3, (33, 40, 40, 50))
    pinacles.write_hdf5(tmp_path, 0, dsd, compression=None, shuffle=False, dtype="f4")
    reader = open_only(tmp_path)
    assert reader.tile == (1, 1)
    assert_holds(reader, dsd, {}, slice(3, 30), slice(39, 40))


def test_padded_bin_names_and_look_alikes(tmp_path, fields):
    dsd, _ = fields
    others = {"ff1i0_bfcc": dsd[0] + 1, "dynamic pressure": dsd[0] - 7}
    with h5py.File(pinacles.write_hdf5(tmp_path, 0, dsd, others), "r+") as file:
        for k in range(1, 10):
            file.move(f"ff1i{k}", f"ff1i{k:02}")
    reader = open_only(tmp_path)
    assert set(reader.variables) == set(others)
    assert_holds(reader, dsd, others)


def test_tiles_are_placed_by_their_coordinates_not_their_names(tmp_path, fields):
    folder = pinacles.write_netcdf_tiles(tmp_path, 0, *fields)
    (folder / "0.nc").rename(folder / "swap")
    (folder / "5.nc").rename(folder / "0.nc")
    (folder / "swap").rename(folder / "5.nc")
    assert_holds(open_only(tmp_path), *fields)


@pytest.mark.parametrize(
    ("dims", "axes"),
    [("a b c d e", (0, 1, 2, 3, 4)), ("time bin z y x", (1, 0, 4, 3, 2))],
)
def test_stacked_axes_go_by_name_or_else_by_position(tmp_path, fields, caplog, dims, axes):
    values = fields[0][:, None].transpose(axes)
    with netCDF4.Dataset(tmp_path / "drop_distr_01d_00h_10m_00s.nc", "w") as file:
        for name, size in zip(dims.split(), values.shape, strict=True):
            file.createDimension(name, size)
        file.createVariable("drop_distr", "f4", dims.split())[:] = values
    (snapshot,) = find_snapshots([str(tmp_path)])
    reader = snapshot.open()
    assert snapshot.time_s == 87000
    assert reader.grid.matches(make_grid((6, 4, 3), (40, 40, 40)))
    assert "assuming 40 m" in caplog.text
    assert_holds(reader, fields[0], {}, slice(1, 5), slice(2, 3))


def test_variables_can_be_read_without_the_bins(tmp_path, fields):
    pinacles.write_hdf5(tmp_path, 0, *fields, tile=(4, 3))
    spectra, state = open_only(tmp_path).read(slice(5, 6), ALL, ["u", "u"], dsd=False)
    assert spectra.shape == (0, 1, 4, 3)
    np.testing.assert_array_equal(state, [fields[1]["u"][5:].astype("f4")] * 2)


def test_a_file_that_the_user_has_open_can_be_read(tmp_path, fields):
    with h5py.File(pinacles.write_hdf5(tmp_path, 0, *fields)):
        assert_holds(open_only(tmp_path), *fields)


@pytest.mark.parametrize("layout", WRITERS)
def test_sources_are_never_modified(tmp_path, fields, layout):
    def state():
        paths = sorted(tmp_path.rglob("*"))
        return [(p, p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths]

    WRITERS[layout](tmp_path, 0, *fields)
    before = state()
    assert_holds(open_only(tmp_path), fields[0], {})
    assert state() == before


@pytest.mark.parametrize("times_per_chunk", [1, 2])
def test_appending_to_zarr_keeps_earlier_fingerprints(tmp_path, fields, times_per_chunk):
    dsd, options = fields[0], {"chunks": (times_per_chunk, 33, 6, 4, 3)}
    pinacles.write_pinacles_zarr(tmp_path, 0, dsd, **options)
    (before,) = find_snapshots([str(tmp_path)])
    pinacles.write_pinacles_zarr(tmp_path, 60, dsd / 2, finished=False, **options)
    first, unfinished = find_snapshots([str(tmp_path)])
    pinacles.write_pinacles_zarr(tmp_path, 60, dsd / 2, **options)
    finished = find_snapshots([str(tmp_path)])[1]
    assert first.fingerprint == before.fingerprint
    assert unfinished.modified_s == 0
    assert finished.fingerprint != unfinished.fingerprint
    assert_holds(first.open(), dsd, {})
    assert_holds(finished.open(), dsd / 2, {})


def test_reserved_zarr_slots_do_not_hide_time_zero(tmp_path, fields):
    group = zarr.open_group(pinacles.write_pinacles_zarr(tmp_path, 0, fields[0]), mode="r+")
    for name in ("time", "finished_write", "ScalarState"):
        group[name].resize((5, *group[name].shape[1:]))
    assert_holds(open_only(tmp_path), fields[0], {})
