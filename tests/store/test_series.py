import itertools
import json
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from dropvae.bins import Bins
from dropvae.errors import DropvaeError
from dropvae.grid import Grid
from dropvae.store.blocks import Blocks
from dropvae.store.fields import FieldStore, write_fields
from dropvae.store.series import Layout, Record, Staged
from tests.pinacles import make_grid
from tests.studies import contents

GRID = make_grid((3, 2, 2))
LAYOUT = Layout(GRID, Bins((4.0, 8.0)), Blocks(GRID.shape, (2, 2)), {"w": "m s-1"})


class Killed(BaseException):
    pass


def staged(store, time_s, value):
    folder = store.stage()
    for block in range(len(LAYOUT.blocks)):
        dsd = np.full((2, *GRID.shape), value, np.float32)[:, *LAYOUT.blocks.slices(block)]
        write_fields(LAYOUT, folder, block, [*enumerate(dsd), ("w", -dsd[0])])
    return Staged(Record(time_s, "test", str(value)), folder)


def filled(path, values):
    store = FieldStore(path)
    store.prepare(LAYOUT)
    store.commit([staged(store, *item) for item in values.items()])
    return store


def shown(path):
    """The one value of each snapshot that plain xarray sees."""
    data = xr.open_zarr(path, chunks=None).load()
    values = data.dsd.values[:, 0, 0, 0, 0]
    assert (values == data.dsd.values.T).all()
    assert (-values == data.state.values.T).all()
    return list(zip(data.time.values.tolist(), values.tolist(), strict=True))


times = st.sets(st.integers(0, 6), max_size=3)


@settings(max_examples=25, deadline=None)
@given(st.lists(st.tuples(times, times), min_size=1, max_size=5))
def test_any_order_of_arrivals_rewrites_and_drops_gives_the_sorted_series(tmp_path_factory, steps):
    store, expected = filled(tmp_path_factory.mktemp("series") / "a.zarr", {}), {}
    for step, (arriving, dropped) in enumerate(steps):
        new = {float(t): 10.0 * step + t for t in arriving}
        store.commit([staged(store, *item) for item in new.items()], drop=dropped - arriving)
        expected = {t: v for t, v in expected.items() if t not in dropped} | new
    assert shown(store.path) == sorted(expected.items())
    assert len(list(store.path.glob("dsd/c.*"))) == len(expected) * len(LAYOUT.blocks)


def test_a_commit_killed_at_any_rename_shows_nothing_false_and_is_recovered(tmp_path):
    old, new = {10.0: 1.0, 30.0: 3.0, 40.0: 4.0}, {20.0: 2.0, 30.0: 33.0}
    reference = contents(filled(tmp_path / "undisturbed.zarr", old | new).path)
    for countdown in itertools.count():
        store = filled(tmp_path / f"{countdown}.zarr", old)
        arriving = [staged(store, *item) for item in new.items()]
        renames = itertools.count()

        def rename(source, target, renames=renames, countdown=countdown):
            if next(renames) == countdown:
                raise Killed
            os.rename(source, target)  # noqa: PTH104

        try:
            with mock.patch.object(Path, "replace", rename):
                store.commit(arriving)
            break
        except Killed:
            pass
        assert set(shown(store.path)) <= {*old.items(), *new.items()}
        survivor = FieldStore(store.path)
        survivor.recover()
        if countdown:
            assert contents(store.path) == reference
        else:
            assert shown(store.path) == list(old.items())
    assert countdown > 20


def test_a_new_grid_empties_the_store_and_a_new_variable_does_not(tmp_path):
    store = filled(tmp_path / "a.zarr", {10.0: 1.0})
    store.prepare(Layout(GRID, LAYOUT.bins, LAYOUT.blocks, {"T": "K"}))
    state = xr.open_zarr(store.path).state
    assert (state.sel(variable="w") == -1).all()
    assert state.sel(variable="T").isnull().all()
    store.prepare(Layout(Grid(GRID.x_m * 2, GRID.y_m, GRID.z_m), LAYOUT.bins, LAYOUT.blocks))
    assert xr.open_zarr(store.path).sizes["time"] == 0
    assert not list(store.path.glob("*/c.0.0.0.0.0"))


def test_a_newer_format_is_refused(tmp_path):
    ledger = filled(tmp_path / "a.zarr", {}).path / "records" / "zarr.json"
    group = json.loads(ledger.read_text())
    group["attributes"]["dropvae_format"] = 2
    ledger.write_text(json.dumps(group))
    with pytest.raises(DropvaeError, match=r"a\.zarr has format 2.*upgrade"):
        FieldStore(tmp_path / "a.zarr")
