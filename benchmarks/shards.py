"""Writing one block's dense shard: dropvae's writer beside the Zarr libraries, in CPU time."""

import time

import numpy as np
import tensorstore
import zarr

from benchmarks.inputs import BINS, Case, make_piece
from benchmarks.measure import Bench, row
from dropvae.bins import Bins
from dropvae.store.blocks import Blocks
from dropvae.store.fields import FieldStore, write_fields
from dropvae.store.series import Layout, Record, Staged


def writers(bench: Bench) -> None:
    case = Case("hdf5", 160)
    piece = make_piece(case, 600, (0, 0))
    dsd = np.array([piece[name] for name in BINS], np.float32)
    store = FieldStore(bench.fresh("shard.zarr"))
    store.prepare(Layout(case.grid, Bins.pinacles(), Blocks(case.grid.shape, (160, 160))))
    folder, path = store.stage(), str(store.path / "dsd")

    def with_zarr(pipeline: str) -> None:
        with zarr.config.set({"codec_pipeline.path": pipeline}):
            zarr.open_array(path, mode="r+")[0] = dsd

    def with_tensorstore() -> None:
        spec = {"driver": "zarr3", "kvstore": f"file://{path}", "context": {"file_io_sync": False}}
        tensorstore.open(spec).result()[0].write(dsd).result()

    ours = _cpu_seconds(write_fields, store.layout, folder, 0, list(enumerate(dsd)))
    store.commit([Staged(Record(600.0, "", ""), folder)])
    others = {
        "zarr-python": _cpu_seconds(with_zarr, zarr.config.get("codec_pipeline.path")),
        "zarrs": _cpu_seconds(with_zarr, "zarrs.ZarrsCodecPipeline"),
        "tensorstore": _cpu_seconds(with_tensorstore),
    }
    beside = ", ".join(f"{name} {time_s:.2f} s" for name, time_s in others.items())
    ratio = f"{min(others.values()) / ours:.1f}×"
    row("Writing one 253 MB shard, CPU time", f"{ours:.2f} s", beside, ratio, "–")
    bench.fresh("shard.zarr")


def _cpu_seconds(function, *arguments) -> float:
    times = []
    for _ in range(3):
        started = time.process_time()
        function(*arguments)
        times.append(time.process_time() - started)
    return min(times)
