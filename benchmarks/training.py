"""Training beside the reference recipe. Without a GPU, the device rows use simulated devices."""

import os
import shutil
import statistics
import time
from pathlib import Path

import h5py
import numpy as np

from benchmarks.ingest import paper_case
from benchmarks.inputs import write_case
from benchmarks.measure import Bench, in_new_process, row, seconds, warm
from dropvae import Study
from dropvae.cluster.pool import Pool
from dropvae.cluster.settings import ClusterSettings
from dropvae.model.feed import Stream
from dropvae.model.settings import TrainSettings
from dropvae.stages.pieces import StoredPieces, current_cells, split
from dropvae.store.output import Output

REFERENCE_STEPS = 14_400
GPU = bool(shutil.which("nvidia-smi"))


def _pieces(root: Path, runs: list[str]) -> tuple[StoredPieces, StoredPieces]:
    training, validation, _ = split(current_cells(Output(root), runs, 1e-5))
    return StoredPieces(training, Pool()), StoredPieces(validation, Pool())


def _all(pieces: StoredPieces) -> np.ndarray:
    return np.concatenate(list(pieces.read(range(len(pieces.sizes)))))


def _ours(root: Path, runs: list[str], *settings: TrainSettings) -> list[tuple[float, float]]:
    """The error and the seconds, compilation included, of each training."""
    if not GPU and settings[0].device == "auto":
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    from dropvae.model.vae import train_vae

    results = []
    for each in settings:
        started = time.perf_counter()
        model = train_vae(*_pieces(root, runs), Output(root).cells(runs[0]).bins, each)
        results.append((model.validation_error, time.perf_counter() - started))
    return results


def _reference_in_memory(root: Path, runs: list[str]) -> tuple[float, float]:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    from benchmarks import reference

    training, validation = map(_all, _pieces(root, runs))
    network, time_s = reference.train(reference.shuffled(training, 2000), REFERENCE_STEPS)
    return network.error(validation), time_s


def _reference_from_disk(root: Path, path: Path, steps: int) -> float:
    from benchmarks import reference

    with h5py.File(path, "w") as file:
        file["spectra"] = _all(_pieces(root, ["a"])[0])
    batches = reference.from_disk(path)
    reference.train(batches, 8)
    return 25_000 * steps / reference.train(batches, steps)[1]


def _small_study(bench: Bench) -> tuple[Path, list[str]]:
    study = Study({"output": bench.fresh("small"), "runs": {run.name: run for run in bench.runs}})
    return study.extract().output.root, study.runs


def small(bench: Bench) -> None:
    """The time to the reference recipe's final error on held-out snapshots, on the CPU."""
    root, runs = _small_study(bench)
    goal, theirs = in_new_process(_reference_in_memory, root, runs)
    for steps in (200, 300, 400, 600, 800, 1200, 1600, 2400, 3200):
        ((error, ours),) = in_new_process(
            _ours, root, runs, TrainSettings(steps=steps, device="cpu")
        )
        if error <= goal:
            break
    result = f"{theirs / ours:.0f}×" if error <= goal else "not reached"
    row(
        "Training on the CPU to the reference recipe's final error",
        f"{error:.5f} in {ours:.1f} s ({steps} steps)",
        f"PyTorch {goal:.5f} in {theirs:.0f} s",
        result,
        "≥ 20×",
    )


def _feed(bench: Bench, root: Path) -> None:
    """How fast cells can reach a device, which needs none to measure."""
    rows, rates, refill = split(current_cells(Output(root), ["a"], 1e-5))[0], {}, 2**20
    warm(root / "cells")
    for feed in ("threads", "workers"):
        with Pool(ClusterSettings(workers=bench.workers, feed=feed)) as pool:
            stream = Stream(StoredPieces(rows, pool), 33, seed=0)
            times = [seconds(stream.read, k * refill, (k + 1) * refill, refill) for k in range(15)]
            rates[feed] = refill / statistics.median(times) / 1e6
    ours, beside = (f"{feed} {rate:.1f} M cells/s" for feed, rate in rates.items())
    ratio = f"{rates['threads'] / rates['workers']:.1f}×"
    row("Reading cells for training, from the page cache", ours, beside, ratio, "–")


def device(bench: Bench) -> None:
    run = write_case(paper_case(bench), bench.folder)
    study = Study({"output": bench.fresh("out"), "runs": {"a": run}, "fields": {"dense": False}})
    root = study.extract().output.root
    _feed(bench, root)
    cells = int(_pieces(root, ["a"])[0].sizes.sum())
    batch, steps = (2**17, 2000) if GPU else (2**12, 100)
    where = "a GPU" if GPU else "2 simulated devices, no GPU"

    def rate(window: int) -> float:
        """From the difference between a long and a short run, which takes compilation out."""
        runs = [
            TrainSettings(steps=n, batch=batch, window=window) for n in (steps, steps, 3 * steps)
        ]
        _, (_, short), (_, long) = in_new_process(_ours, root, ["a"], *runs)
        return 2 * steps * batch / (long - short)

    theirs = in_new_process(_reference_from_disk, root, bench.folder / "cells.h5", steps // 5)
    (bench.folder / "cells.h5").unlink()
    ours = rate(cells // 4)
    row(
        f"Training from disk, 4× the window, on {where}",
        f"{ours / 1e6:.2f} M cells/s",
        f"PyTorch {theirs / 1e6:.2f} M cells/s",
        f"{ours / theirs:.1f}×",
        "≥ 10× on an H100",
    )
    ours = rate(cells)
    work = f"Training, cells resident, batch {batch:,}, on {where}"
    row(work, f"{ours / 1e6:.2f} M cells/s", "–", "–", "≥ 100 M/s on an H100")
    bench.fresh("out")

    root, runs = _small_study(bench)
    both = [TrainSettings(steps=3000, batch=batch, precision=p) for p in ("bfloat16", "float32")]
    (reduced, _), (full, _) = in_new_process(_ours, root, runs, *both)
    work = f"Error on the small runs after 3,000 steps at batch {batch:,}, on {where}"
    ours, beside = f"bfloat16 {reduced:.6f}", f"float32 {full:.6f}"
    row(work, ours, beside, f"{reduced / full - 1:+.1%}", "within 2%")
