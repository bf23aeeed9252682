"""Clocks, and the rows of the table."""

import logging
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

from dask.system import CPU_COUNT


@dataclass(frozen=True)
class Bench:
    folder: Path
    side: int  # columns on a side of a full-size snapshot
    runs: list[Path]  # real runs for the small training rows
    keep: bool
    workers: int = CPU_COUNT

    def fresh(self, name: str) -> Path:
        """An output folder that does not exist, with the disk at rest."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        os.sync()
        return self.folder / name


def row(work: str, ours: str, beside: str, result: str, target: str) -> None:
    print(f"| {work} | {ours} | {beside} | {result} | {target} |", flush=True)


def seconds(function: Callable, *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started


def middle(pairs: list[tuple[float, float]], ratio: Callable) -> tuple[float, float, str]:
    """The pair of times with the median ratio, and that ratio in words."""
    pairs = sorted(pairs, key=lambda pair: ratio(*pair))
    low, median, high = (ratio(*pairs[i]) for i in (0, len(pairs) // 2, -1))
    return *pairs[len(pairs) // 2], f"{median:.2f}× ({low:.2f} to {high:.2f})"


def process_seconds(module: str, *arguments: object, limit_s: float | None = None) -> float:
    """From the start of a Python process to its end, or the limit if it takes longer."""
    started = time.perf_counter()
    command = [sys.executable, "-m", module, *map(str, arguments)]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=limit_s)
    except subprocess.TimeoutExpired as stopped:
        return max(stopped.timeout, limit_s or 0)
    if result.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return time.perf_counter() - started


def quieten() -> None:
    logging.getLogger("dropvae").setLevel(logging.ERROR)


def in_new_process(function: Callable, *arguments: object):
    """So that nothing is compiled yet, and JAX and PyTorch do not share a device."""
    with ProcessPoolExecutor(1, get_context("spawn"), quieten) as pool:
        return pool.submit(function, *arguments).result()


def peak_gb() -> float:
    """Of this process alone: getrusage would count the peak of the one that started it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


def write_config(bench: Bench, run: Path, output: Path) -> Path:
    path = bench.folder / "study.toml"
    path.write_text(f"output = '{output}'\nruns.a = '{run}'\ncluster.workers = {bench.workers}\n")
    return path


def warm(folder: Path) -> None:
    """Read the files into the page cache, so that neither side waits for the disk more."""
    buffer = bytearray(2**24)
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
