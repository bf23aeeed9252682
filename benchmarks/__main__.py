import os
import platform
from pathlib import Path

import click
from threadpoolctl import threadpool_info

from benchmarks import ingest, interfaces, shards, stages, training
from benchmarks.measure import Bench, quieten, row
from dropvae.demo import RUNS, SAMPLE

PARTS = {
    "gzip": ingest.gzip,
    "limits": ingest.limits,
    "pipeline": stages.pipeline,
    "layouts": ingest.layouts,
    "gathered": ingest.gathered,
    "ranks": ingest.ranks,
    "memory": stages.memory,
    "skies": ingest.skies,
    "writers": shards.writers,
    "training": training.small,
    "device": training.device,
    "calls": interfaces.calls,
}


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, resolve_path=True))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--side", default=640, type=click.Choice([160, 320, 640]), help="Columns a side.")
@click.option(
    "--run",
    "runs",
    multiple=True,
    type=click.Path(exists=True, path_type=Path, resolve_path=True),
    help="A small real run for the CPU training row. Default: the packaged sample.",
)
@click.option("--keep", is_flag=True, help="Keep every input for the next call.")
def main(folder: Path, parts: tuple[str, ...], side: int, runs: tuple[Path, ...], keep: bool):
    """Print the table, or some PARTS of it. FOLDER is scratch space and needs 45 GB."""
    mark = folder / "dropvae-benchmarks"
    if folder.exists() and any(folder.iterdir()) and not mark.exists():
        raise click.UsageError(f"{folder} is not empty")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    quieten()
    bench = Bench(folder, side, list(runs) or [SAMPLE / name for name in RUNS], keep)
    kernels = {pool.get("architecture") for pool in threadpool_info()} - {None}
    machine = f"{os.cpu_count()} cores, {platform.machine()}, BLAS for {', '.join(kernels)}"
    print(f"{machine}, Python {platform.python_version()}\n")
    row("Work", "dropvae", "Beside", "Result", "Target")
    row(*["---"] * 5)
    for part in parts or PARTS:
        PARTS[part](bench)


main()
