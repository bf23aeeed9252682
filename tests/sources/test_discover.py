import logging
import os
import shutil
import subprocess
import sys

import pytest

from dropvae.errors import InputError
from dropvae.sources.discover import find_snapshots
from tests import pinacles
from tests.pinacles import WRITERS


def touch(folder, *times_s):
    """Files that are only named like snapshots, which is all that a listing looks at."""
    folder.mkdir(parents=True, exist_ok=True)
    for time_s in times_s:
        (folder / f"{pinacles.clock(time_s)}-000ms.h5").touch()


def find(*locations):
    return find_snapshots([str(location) for location in locations])


def times(*locations):
    return [snapshot.time_s for snapshot in find(*locations)]


@pytest.mark.parametrize(
    "location", ["", "fields", "*", "fields/*.h5", "**/*.h5", "field*/*", "..", "../r*"]
)
def test_what_lies_beside_the_fields_is_ignored(tmp_path, location):
    run = tmp_path / "run [é 1]"
    touch(run / "fields", 600, 0, 90000)
    touch(run / "fields2d", 0, 60)
    touch(run / "Restart", 300)
    for name in ("stats.nc", "input.json", "fields/._00d-00h-01m-00s.h5", "fields/notes.txt"):
        (run / name).touch()
    assert times(os.path.normpath(run / location)) == [0, 600, 90000]


def test_times_come_from_names_and_sort_as_numbers(tmp_path):
    for name in ("10200.0", "4200.0", "00d-00h-01m-00s"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.nc").touch()
    for name in ("00d-00h-00m-01s-250ms.h5", "01d-02h-03m-04s.h5", "7800.0.h5"):
        (tmp_path / name).touch()
    assert times(tmp_path) == times(f"file://{tmp_path}") == [1.25, 60, 4200, 7800, 10200, 93784]
    assert times(tmp_path / "4200.0") == times(tmp_path / "4200.0" / "*.nc") == [4200]


def test_a_renamed_snapshot_gives_its_own_time(tmp_path, fields):
    assert times(pinacles.write_hdf5(tmp_path, 90, fields[0]).rename(tmp_path / "a.h5")) == [90]
    assert times(pinacles.write_hdf5_tiles(tmp_path, 7, fields[0]).rename(tmp_path / "b")) == [7]


@pytest.mark.parametrize("location", ["", "restart_*", "*/sim/fields"])
def test_the_later_restart_wins_and_says_so_once(tmp_path, caplog, location):
    touch(tmp_path / "restart_2" / "sim" / "fields", 0, 60, 120, 180)
    touch(tmp_path / "restart_10" / "sim" / "fields", 120, 180, 240)
    with caplog.at_level(logging.INFO, "dropvae"):
        snapshots = find(tmp_path / location)
    assert ["restart_10" in s.location for s in snapshots] == [False, False, True, True, True]
    (message,) = caplog.messages
    assert "from 120 to 180 s" in message
    assert message.endswith("restart_10/sim/fields")


def test_different_runs_are_joined_only_if_listed(tmp_path):
    touch(tmp_path / "base" / "fields", 0, 60, 120)
    touch(tmp_path / "half" / "fields", 0, 60)
    for location in (tmp_path, tmp_path / "*", tmp_path / "*" / "fields" / "*.h5"):
        with pytest.raises(InputError, match=r"base.*half.*different runs"):
            find(location)
    assert all("base" in s.location for s in find(tmp_path / "half", tmp_path / "base"))


def test_a_file_named_twice_counts_once(tmp_path, fields):
    path = pinacles.write_hdf5(tmp_path, 0, fields[0])
    (snapshot,) = find(tmp_path, path, tmp_path / "fields")
    assert snapshot.open().grid.shape == (6, 4, 3)


@pytest.mark.parametrize("other", ["netcdf_tiles", "pinacles_zarr"])
def test_one_time_in_two_layouts_fails_alone(tmp_path, fields, other):
    for time_s in (0, 60):
        pinacles.write_hdf5(tmp_path, time_s, fields[0])
    WRITERS[other](tmp_path, 60, fields[0])
    first, second = find(tmp_path)
    assert first.open().grid.shape == (6, 4, 3)
    with pytest.raises(InputError, match="both hold 60 s"):
        second.open()


def test_nothing_there_is_an_error_but_nothing_yet_is_not(tmp_path):
    for location in (tmp_path / "absent", tmp_path / "*.h5", tmp_path):
        with pytest.raises(InputError, match=r"matches no|holds no") as caught:
            find(location)
        assert str(location) in str(caught.value)
    (tmp_path / "fields").mkdir()
    (tmp_path / "fields" / "00d-00h-00m-00s.h5").symlink_to(tmp_path / "purged")
    assert find(tmp_path) == find(tmp_path / "fields") == []


@pytest.mark.parametrize("layout", WRITERS)
def test_a_fingerprint_follows_the_data_not_the_folder(tmp_path, fields, layout):
    for time_s in (0, 60):
        WRITERS[layout](tmp_path / "a", time_s, fields[0])
    before = [snapshot.fingerprint for snapshot in find(tmp_path / "a")]
    shutil.move(tmp_path / "a", tmp_path / "b")
    WRITERS[layout](tmp_path / "b", 60, fields[0] / 2)
    kept, rewritten = find(tmp_path / "b")
    assert kept.fingerprint == before[0]
    assert rewritten.fingerprint != before[1]


def test_listing_imports_no_heavy_library(tmp_path, fields):
    for time_s, (layout, write) in enumerate(WRITERS.items()):
        write(tmp_path / layout, time_s, fields[0])
    code = (
        "import sys; from dropvae.sources.discover import find_snapshots;"
        "found = find_snapshots(sys.argv[1:]);"
        "print(len(found), sorted({'h5py', 'zarr', 'xarray', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True) == "5 []\n"
