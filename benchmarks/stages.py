"""Encode, render, and the whole path of a snapshot: time, memory and files."""

import os
from pathlib import Path

import numpy as np

from benchmarks import recipes
from benchmarks.ingest import paper_case
from benchmarks.inputs import Case, write_case
from benchmarks.measure import Bench, evict, in_new_process, middle, peak_gb, row, seconds, warm
from dropvae import Study, demo_study
from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings
from dropvae.plots.domain import draw_view
from dropvae.plots.style import save
from dropvae.plots.volume import Volume
from tests.pinacles import clock


def saved_model(bench: Bench) -> Path:
    return demo_study(bench.folder / "demo").train().output.model


def applying(bench: Bench, run: Path, **tables: object) -> Study:
    model = {"path": saved_model(bench)}
    return Study({"output": bench.fresh("out"), "runs": {"a": run}, "model": model} | tables)


def pipeline(bench: Bench) -> None:
    case = paper_case(bench)
    run = write_case(case, bench.folder)
    study = applying(bench, run)
    with Pool(ClusterSettings(workers=bench.workers)) as pool:
        client = pool.start()
        evict(run)
        times = {"rechunk + extract from disk": seconds(study.extract, client)}
        study.train(client)
        fields, model = study.output.fields("a").path, study.model

        def encode() -> float:
            bench.fresh("out/latents")
            warm(study.output.root / "cells")
            return seconds(study.run, client, start="encode", stop="encode")

        def recipe() -> float:
            other = bench.fresh("other")
            warm(fields)
            return seconds(recipes.encode_dense, fields, model, other, client)

        _first, *pairs = [(encode(), recipe()) for _ in range(10)]  # in which workers import
        ours, theirs, result = middle(pairs, lambda a, b: b / a)
        times |= {"encode": ours, "reduce": seconds(study.findings, client)}
    beside = f"apply_ufunc {theirs:.1f} s"
    row("Encode, cells to finished Zarr", f"{ours:.2f} s", beside, result, "≥ 5×")

    each = {name: time_s / case.snapshots for name, time_s in times.items()}
    parts = ", ".join(f"{name} {time_s:.1f} s" for name, time_s in each.items())
    work = f"One snapshot through every stage but training, {bench.workers} cores"
    row(work, parts, "–", f"{sum(each.values()):.1f} s", "≤ 4 s on 16 cores")

    study.run(start="render")
    entries = list(study.output.root.rglob("*"))
    shards = sum(
        path.name.startswith("c.1.") or path.parent.name == "summaries" for path in entries
    )
    shards -= case.snapshots - 1
    total = 147 * shards + 3 * (len(entries) - case.snapshots * shards)
    row(
        "Files and folders",
        f"{shards} a snapshot",
        "–",
        f"{total:,} for 147, projected",
        "≤ 20,000",
    )
    _picture(bench, study)
    bench.fresh("other")


def _picture(bench: Bench, study: Study) -> None:
    snapshot = study.output.encoded("a")[0]
    grid, model = snapshot.cells.layout.grid, study.model
    blocks = [(index, model.rgb(latent)) for _, index, latent in snapshot.blocks()]

    def draw() -> None:
        volume = Volume(grid)
        for block in blocks:
            volume.add(*block)
        save(draw_view(volume.view("oblique"), grid, "oblique"), bench.folder / "volume.png", ())

    index, rgb = map(np.concatenate, zip(*blocks, strict=True))
    theirs = seconds(recipes.scatter, 40.0 * index, rgb, bench.folder / "scatter.png")
    ours, beside = seconds(draw), f"3-D scatter {theirs:.1f} s"
    work = f"One 3-D picture of {len(index) / 1e6:.1f} M cells, to PNG"
    row(work, f"{ours:.2f} s", beside, f"{theirs / ours:.0f}×", "≥ 20×")


def long_run(bench: Bench, snapshots: int) -> Path:
    """One snapshot of 80² columns under many times."""
    (source,) = write_case(Case("hdf5", 80, tile=80), bench.folder).glob("fields/*")
    run = bench.fresh("linked") / "fields"
    run.mkdir(parents=True)
    for number in range(1, snapshots + 1):
        os.link(source, run / f"{clock(600 * number)}-000ms.h5")
    return run


def memory(bench: Bench) -> None:
    """Peaks over all stages: on the heaviest snapshot, and with ten times the snapshots."""
    saved_model(bench)
    overcast = write_case(Case("hdf5", min(bench.side, 320), sky="overcast"), bench.folder)
    worker, driver, _ = in_new_process(_peaks, bench, overcast, False)
    ours = f"worker {worker:.2f} GB, driver {driver:.2f} GB"
    row("Peak memory, all stages but training, overcast 320²", ours, "–", "–", "worker ≤ 1 GB")

    counts = (15, 150)  # by 15, the samples that training and the report draw are full
    results = [in_new_process(_peaks, bench, long_run(bench, count), True) for count in counts]
    few, many = ("worker {:.2f} GB, driver {:.2f} GB, {:.0f} s".format(*r) for r in results)
    growth = f"{max(results[1][i] / results[0][i] for i in (0, 1)):.2f}× the memory"
    row("All stages on 150 snapshots of 80²", many, f"15 snapshots: {few}", growth, "no growth")
    bench.fresh("linked")
    bench.fresh("out")


def _peaks(bench: Bench, run: Path, train: bool) -> tuple[float, float, float]:
    own_model = {"model": {}, "train": {"steps": 200, "window": 2**18}}
    study = applying(bench, run, **(own_model if train else {}))
    with Pool(ClusterSettings(workers=bench.workers)) as pool:
        time_s = seconds(study.run, pool.start())
        return max(pool.start().run(peak_gb).values()), peak_gb(), time_s
