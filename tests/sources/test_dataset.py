import pickle
import subprocess
import sys

import dask
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client

from dropvae.errors import InputError
from dropvae.sources.dataset import dataset_snapshots
from tests.pinacles import make_grid
from tests.sources.checks import ALL, assert_holds

DIAMETER_UM = [5.0, 10, 20, 40, 80]
GRID = make_grid((8, 6, 20))
DSD = np.random.default_rng(0).random((10, 5, *GRID.shape)) * 1e-4
W = np.random.default_rng(1).normal(size=(10, *GRID.shape))


@pytest.fixture
def dataset():
    coords = {"time": np.arange(10) * 60.0, "diameter": ("bin", DIAMETER_UM)}
    variables = {
        "q": (("time", "bin", *"xyz"), DSD.copy(), {"units": "kg kg-1"}),
        "w": (("time", *"xyz"), W, {"units": "m/s"}),
        "profile": ("z", np.ones(20)),
    }
    return xr.Dataset(variables, coords | dict(zip("xyz", GRID.axes, strict=True)))


def in_km(dataset):
    return dataset.assign_coords(x=("x", GRID.x_m / 1000, {"units": "km"}))


def in_mm(dataset):
    return dataset.assign_coords(diameter=("bin", np.divide(DIAMETER_UM, 1000), {"units": "mm"}))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d.transpose("z", "bin", "y", "time", "x"),
        lambda d: d.rename(x="X", y="Y", z="Z", time="Time", bin="size"),
        lambda d: d.chunk(time=3, bin=2, x=3, z=7),
        lambda d: d.isel(z=slice(None, None, -1), time=slice(None, None, -1)),
        lambda d: d.assign_coords(time=np.arange(10) * np.timedelta64(1, "m")),
        lambda d: d.assign_coords(time=np.datetime64("2020-03-01") + np.arange(10).astype("m8[m]")),
        lambda d: d.assign_coords(time=("time", np.arange(10), {"units": "minutes"})),
        in_km,
        in_mm,
    ],
)
def test_any_arrangement_gives_the_same_snapshots(dataset, change):
    snapshots = dataset_snapshots(change(dataset))
    assert [snapshot.time_s for snapshot in snapshots] == list(range(0, 600, 60))
    reader = pickle.loads(pickle.dumps(snapshots[4])).open()
    assert reader.grid.matches(GRID)
    np.testing.assert_allclose(reader.bins.diameter_um, DIAMETER_UM)
    assert (reader.variables, reader.staggered) == ({"w": "m/s"}, False)
    assert_holds(reader, DSD[4], {"w": W[4]}, slice(2, 7), slice(1, 4))


def test_a_dataset_without_a_time_dimension(dataset):
    (scalar,) = dataset_snapshots(dataset.isel(time=2).assign_attrs(staggered=1))
    (bare,) = dataset_snapshots(dataset.isel(time=2, drop=True).drop_vars("diameter"), DIAMETER_UM)
    assert (scalar.time_s, bare.time_s, scalar.open().staggered) == (120, 0, True)
    assert_holds(bare.open(), DSD[2], {"w": W[2]})


def test_dates_count_from_the_reference_date_of_their_file(dataset):
    dataset["time"].attrs["units"] = "seconds since 2020-03-01 06:00:00"
    assert dataset_snapshots(xr.decode_cf(dataset).isel(time=[3]))[0].time_s == 180


@pytest.mark.parametrize("lazy", [False, True])
def test_a_snapshot_pickles_only_its_own_time(dataset, lazy):
    snapshot = dataset_snapshots(dataset.chunk(time=1) if lazy else dataset)[3]
    assert len(pickle.dumps(snapshot)) < 1.5 * (DSD[3].nbytes + W[3].nbytes)


def test_lazy_data_is_computed_only_by_read_and_without_the_users_scheduler(dataset):
    def forbidden(*args, **kwargs):
        raise AssertionError("computed through the default scheduler")

    lazy = dataset.assign(q=dataset["q"].chunk(time=1, x=4) * 2)
    with dask.config.set(scheduler=forbidden):
        reader = dataset_snapshots(lazy)[1].open()
        assert_holds(reader, DSD[1] * 2, {})
    assert reader.tile == (4, 6)


def test_a_worker_reads_lazy_data_but_not_persisted_data(dataset):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, protocol="tcp://", host="127.0.0.1", **options) as client:
        lazy = dataset.chunk(time=5, bin=2)
        task = client.submit(lambda s: s.open().read(ALL, ALL), dataset_snapshots(lazy)[7])
        np.testing.assert_array_equal(task.result(60)[0], DSD[7].astype(np.float32))
        with pytest.raises(InputError, match="persisted on a cluster"):
            dataset_snapshots(lazy.persist())


def test_a_chunk_rewritten_in_a_zarr_store_changes_the_fingerprint(dataset, tmp_path):
    dataset.to_zarr(tmp_path / "run.zarr", zarr_format=2)
    before = dataset_snapshots(xr.open_zarr(tmp_path / "run.zarr"))[0].fingerprint
    zarr.open_array(tmp_path / "run.zarr" / "q")[0] = 0
    assert dataset_snapshots(xr.open_zarr(tmp_path / "run.zarr"))[0].fingerprint != before


def test_only_a_changed_time_changes_its_fingerprint(dataset):
    before = [snapshot.fingerprint for snapshot in dataset_snapshots(dataset.isel(time=[0, 1]))]
    dataset["q"][1, 0, 0, 0, 0] = 0
    kept, changed, *_ = dataset_snapshots(dataset)
    assert kept.fingerprint == before[0]
    assert changed.fingerprint != before[1]


def test_fingerprints_are_the_same_in_another_process(dataset, tmp_path):
    path = str(tmp_path / "run.nc")
    dataset.to_netcdf(path)
    code = (
        "import sys, xarray as xr; from dropvae.sources.dataset import dataset_snapshots as s;"
        "p = sys.argv[1]; all = xr.open_dataset(p), xr.open_dataset(p, chunks={'time': 1});"
        "print(*(s(d)[1].fingerprint for d in (*all, xr.load_dataset(p))))"
    )
    elsewhere = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    with xr.open_dataset(path) as plain, xr.open_dataset(path, chunks={"time": 1}) as chunked:
        snapshots = [dataset_snapshots(d)[1] for d in (plain, chunked, xr.load_dataset(path))]
        assert [snapshot.fingerprint for snapshot in snapshots] == elsewhere
        for snapshot in snapshots:
            assert_holds(pickle.loads(pickle.dumps(snapshot)).open(), DSD[1], {"w": W[1]})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda d: d.drop_vars("diameter"), "give diameter_um"),
        (lambda d: d.drop_vars("q"), "no variable has the dimensions"),
        (lambda d: d.assign(other=d["q"]), "variable="),
        (lambda d: d.rename(x="lon"), "dimensions x, y, z, bin"),
        (lambda d: d.assign(q=d["q"].assign_attrs(units="cm-3")), "must be in kg/kg"),
        (lambda d: d.assign_coords(z=d["z"].assign_attrs(units="hPa")), "no known length"),
        (lambda d: d.assign_coords(time=np.zeros(10)), "millisecond or more apart"),
        (lambda d: d.assign(q=d["q"].where(d["x"] > 100)), "at 0 s: bin 1 holds NaN"),
        (lambda d: d.assign(q=d["q"].where(d["x"] > 100, -9999)), "fill value"),
    ],
)
def test_bad_datasets(dataset, change, cause):
    with pytest.raises(InputError, match=f"xarray Dataset.*{cause}") as caught:
        dataset_snapshots(change(dataset))[0].open().read(ALL, ALL)
    assert caught.type is InputError
