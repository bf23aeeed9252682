import functools
import json
import pickle
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
import xarray as xr

from dropvae.bins import Bins
from dropvae.errors import IncompleteError, InputError, NoSnapshots
from dropvae.files import digest
from dropvae.sources.dataset import dataset_snapshots
from dropvae.sources.discover import find_snapshots
from dropvae.store.blocks import Blocks
from dropvae.store.fields import FieldStore, write_fields
from dropvae.store.series import Layout, Record, Staged
from tests.pinacles import make_grid
from tests.sources.checks import ALL, assert_holds, open_only, read_all

GRID = make_grid((6, 4, 3))
UNITS = {"u": "m/s", "T": "K"}
LAYOUT = Layout(GRID, Bins.pinacles(), Blocks(GRID.shape, (4, 3)), UNITS, staggered=True)


def add(store, time_s, dsd, variables):
    folder, digests = store.stage(), []
    for block in range(len(LAYOUT.blocks)):
        x, y = LAYOUT.blocks.slices(block)
        state = {name: values[x, y] for name, values in variables.items()}
        digests.append(
            write_fields(LAYOUT, folder, block, [*enumerate(dsd[:, x, y]), *state.items()])
        )
    record = Record(time_s, "test", "", digest=digest(digests), variables=tuple(variables))
    store.commit([Staged(record, folder)])


@pytest.fixture
def stored(fields):
    return fields[0], {name: fields[1][name] for name in UNITS}


@pytest.fixture
def store(tmp_path, stored):
    store = FieldStore(tmp_path / "run.zarr")
    store.prepare(LAYOUT)
    add(store, 60.0, *stored)
    return store


def test_a_store_is_a_run(store, stored):
    dsd, variables = stored
    add(store, 0.0, dsd / 2, {"T": variables["T"]})
    snapshots = find_snapshots([str(store.path)])
    assert [s.fingerprint for s in snapshots] == [record.digest for record in store.records]
    early, late = (pickle.loads(pickle.dumps(snapshot.open())) for snapshot in snapshots)
    assert (early.variables, late.variables) == ({"T": "K"}, UNITS)
    assert (late.tile, late.staggered, late.bins) == ((4, 3), True, Bins.pinacles())
    assert_holds(early, dsd / 2, {"T": variables["T"]})
    assert_holds(late, dsd, variables, slice(0, 4), slice(0, 3))
    assert_holds(late, dsd, variables, slice(3, 6), slice(2, 4))


def test_a_store_opened_with_xarray_is_a_run(store, stored):
    (snapshot,) = dataset_snapshots(xr.open_zarr(store.path))
    assert (snapshot.open().variables, snapshot.open().staggered) == (UNITS, True)
    assert_holds(snapshot.open(), *stored)


def test_a_store_behind_an_fsspec_url(store, stored, tmp_path):
    url = f"memory://{tmp_path.name}/run.zarr"
    fsspec.filesystem("memory").put(str(store.path), url, recursive=True)
    assert_holds(open_only(url), *stored)
    with pytest.raises(NoSnapshots, match="absent: it matches no fields store"):
        find_snapshots([f"{url}/absent"])


def test_a_store_on_a_web_server(store, stored, tmp_path):
    pytest.importorskip("aiohttp")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            assert_holds(open_only(f"http://127.0.0.1:{server.server_port}/run.zarr"), *stored)
        finally:
            server.shutdown()


def test_a_store_that_is_rearranged_during_a_read(store, stored):
    reader = open_only(store.path)
    add(store, 0.0, stored[0] / 2, stored[1])
    with pytest.raises(IncompleteError, match="changed while"):
        reader.read(ALL, ALL)


def test_a_damaged_or_missing_shard_is_no_clear_air(store):
    shard = max((store.path / "dsd").glob("c.*"))
    shard.write_bytes(b"damage" + shard.read_bytes()[6:])
    with pytest.raises(InputError, match=f"{shard.name}: damaged"):
        read_all(store.path)
    shard.unlink()
    with pytest.raises(InputError, match=f"missing.*{shard.name}") as caught:
        read_all(store.path)
    assert caught.type is InputError


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"dropvae_format": 99}, "upgrade dropvae"), ({"dropvae_store": "latents"}, "not a fields")],
)
def test_other_stores_are_refused(store, change, cause):
    root = json.loads((store.path / "zarr.json").read_text())
    root["attributes"] |= change
    (store.path / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(InputError, match=cause):
        find_snapshots([str(store.path)])
