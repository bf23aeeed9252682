"""Rechunk and extract: beside the xarray recipe, beside bare inflating, and on more workers."""

import shutil
import statistics
from pathlib import Path

import deflate
import h5py

from benchmarks.inputs import BINS, VARIABLES, Case, write_case
from benchmarks.measure import (
    Bench,
    middle,
    peak_gb,
    process_seconds,
    row,
    seconds,
    warm,
    write_config,
)
from dropvae import Study
from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings

PATIENCE = 10  # the recipe is stopped when it has taken this many times as long


def paper_case(bench: Bench) -> Case:
    return Case("hdf5", bench.side, snapshots=2)


def beside_recipe(bench: Bench, case: Case, target: str) -> None:
    run = write_case(case, bench.folder)

    def extract() -> float:
        config = write_config(bench, run, bench.fresh("out"))
        warm(run)
        return process_seconds("dropvae", "extract", config)

    ours = statistics.median(extract() for _ in range(3))  # short runs feel every stall of a disk
    records = Study(bench.folder / "study.toml").output.cells("a").records
    cloudy = sum(record.cloudy_cells for record in records) / case.cells
    size = sum(path.stat().st_size for path in run.rglob("*")) / case.cells
    arguments, limit_s = (case.layout, run, bench.fresh("out"), bench.workers), PATIENCE * ours
    warm(run)
    theirs = process_seconds("benchmarks.recipes", *arguments, limit_s=limit_s)
    over = "> " if theirs >= limit_s else ""
    work = f"Rechunk + extract: {case} ({cloudy:.1%} cloudy, {size:.0f} B a cell)"
    row(
        work, f"{ours:.1f} s", f"xarray {over}{theirs:.1f} s", f"{over}{theirs / ours:.1f}×", target
    )
    bench.fresh("out")
    if not bench.keep and case != paper_case(bench):
        shutil.rmtree(run)


def gzip(bench: Bench) -> None:
    beside_recipe(bench, paper_case(bench), "≥ 4×")


def layouts(bench: Bench) -> None:
    tiles = {"netcdf_tiles": 80, "stacked_netcdf": 160, "pinacles_zarr": 80, "hdf5_tiles": 160}
    for layout, tile in tiles.items():
        beside_recipe(bench, Case(layout, bench.side, tile=tile), "≥ 3×")


def gathered(bench: Bench) -> None:
    """One chunk a variable: the hardest source for memory."""
    case = Case("hdf5_gathered", bench.side, tile=bench.side)
    run = write_case(case, bench.folder)
    with Pool(ClusterSettings(workers=bench.workers)) as pool:
        Study({"output": bench.fresh("out"), "runs": {"a": run}}).extract(pool.start())
        memory = max(pool.start().run(peak_gb).values())
    beside_recipe(bench, case, "≥ 3×")
    row("Peak memory of a worker in that", f"{memory:.2f} GB", "–", "–", "≤ 1 GB")


def ranks(bench: Bench) -> None:
    """1,024 rank files a snapshot."""
    beside_recipe(bench, Case("netcdf_tiles", 320, tile=10), "≥ 3×")


def skies(bench: Bench) -> None:
    beside_recipe(bench, Case("hdf5", 40, snapshots=10, tile=40), "–")
    for sky in ("clear", "overcast"):
        beside_recipe(bench, Case("hdf5", bench.side, sky=sky), "–")


def limits(bench: Bench) -> None:
    """On a running cluster: the distance from bare inflating, scaling, and memory."""
    case = paper_case(bench)
    run = write_case(case, bench.folder)
    tasks = [(path, name) for path in run.glob("fields/*") for name in BINS + VARIABLES]

    def extract(pool: Pool) -> float:
        study = Study({"output": bench.fresh("out"), "runs": {"a": run}})
        warm(run)
        return seconds(study.extract, pool.start())

    def inflate(pool: Pool) -> float:
        warm(run)
        return seconds(list, pool.map("inflate", _inflate, tasks))

    with Pool(ClusterSettings(workers=bench.workers)) as pool:
        first = extract(pool)  # in which the workers import their libraries and get their memory
        pairs = [(extract(pool), inflate(pool)) for _ in range(5)]
        memory = max(pool.start().run(peak_gb).values())
    with Pool(ClusterSettings(workers=1)) as pool:
        alone = extract(pool)
    ours, floor, result = middle(pairs, lambda a, b: a / b)
    rate, beside = case.cells / ours / 1e6, f"only reading and inflating {floor:.1f} s"
    work = "Rechunk + extract, gzip HDF5, on a running cluster"
    row(work, f"{ours:.1f} s, {rate:.2f} M cells/s", beside, result, "≤ 1.5× as long")
    efficiency = f"{alone / first / bench.workers:.0%}"
    work = f"Scaling to {bench.workers} workers"
    row(work, f"{first:.1f} s", f"1 worker {alone:.1f} s", efficiency, "≥ 75%")
    row("Peak memory of a worker in that", f"{memory:.2f} GB", "–", "–", "≤ 1 GB")
    bench.fresh("out")


def _inflate(path: Path, name: str) -> None:
    with h5py.File(path) as file:
        data = file[name]
        for chunk in data.iter_chunks():
            _, raw = data.id.read_direct_chunk(tuple(part.start for part in chunk))
            deflate.zlib_decompress(raw, 8 * data.chunks[1] * data.chunks[2] * data.chunks[3])
