"""The default model's error on unseen snapshots, and how far its colours depend on the seed.

    python -m benchmarks.quality RUN... [--unseen RUN] [--set train.steps=2000]

Runs the whole study once a seed, each time from an empty folder. Exits with 1 if the error or
the colours miss their target.
"""

import argparse
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np

import dropvae
from dropvae.stages.pieces import held_out

MAX_ERROR = 0.00065
MAX_RGB_DIFFERENCE = 0.05
FROM_S = 50 * 60  # earlier clouds have not begun to vary, and flatter any model


def late_spectra(study: dropvae.Study, *, held_out_only: bool) -> dict[str, np.ndarray]:
    """The (cell, bin) spectra of each block from 50 minutes on."""
    firsts = held_out(study.output)
    blocks = {}
    for run in study.runs:
        for snapshot in study.output.cells(run).snapshots():
            time_s = snapshot.record.time_s
            for block in snapshot.cloudy_blocks if time_s >= FROM_S else ():
                first = firsts.get((run, time_s, block)) if held_out_only else 0
                if first is not None:
                    name = f"{run}, {time_s / 60:g} min, block {block}"
                    blocks[name] = snapshot.read(block).spectrum[first:]
    return blocks


def make_study(output: Path, runs: list[Path], overrides: list[str]) -> dropvae.Study:
    return dropvae.Study({"output": output, "runs": {run.name: run for run in runs}}, overrides)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--unseen", type=Path, action="append", help="a run that is only encoded")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--stop", choices=["train", "render"], default="render")
    options = parser.parse_args()

    models, seconds = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.seeds):
            overrides = [*options.set, f"train.seed={seed}"]
            study = make_study(Path(scratch, str(seed)), options.runs, overrides)
            started = time.perf_counter(), time.process_time()
            models.append(study.run(stop=options.stop).model)
            seconds.append(np.subtract((time.perf_counter(), time.process_time()), started))
        groups = {"held out": late_spectra(study, held_out_only=True)}
        if options.unseen:
            others = make_study(Path(scratch, "unseen"), options.unseen, options.set).extract()
            groups["other runs"] = late_spectra(others, held_out_only=False)
    if not all(groups.values()):
        sys.exit("there are no unseen cloudy cells from 50 minutes on")

    def row(name: str, values: list, style: str) -> None:
        print(f"| {name} | {' | '.join(format(value, style) for value in values)} |")

    def errors(name: str, cells: np.ndarray) -> list[float]:
        values = [np.square(cells - m.decode(m.encode(cells))).sum(axis=1).mean() for m in models]
        row(f"{name} ({len(cells):,} cells)", values, ".6f")
        return values

    row("Seed", list(range(options.seeds)), "d")
    print("|---" * (options.seeds + 1) + "|")
    worst = 0.0
    for name, blocks in groups.items():
        worst = max(worst, *errors(f"**Error, {name}**", np.concatenate(list(blocks.values()))))
        for block, cells in blocks.items():
            errors(block, cells)
    row(f"Seconds, up to {options.stop}", [wall for wall, _ in seconds], ".0f")
    row("CPU seconds of the training process", [cpu for _, cpu in seconds], ".0f")

    cells = np.concatenate([cells for blocks in groups.values() for cells in blocks.values()])
    colours = [model.rgb(model.encode(cells)) for model in models]
    differences = [np.abs(a - b).mean() for a, b in combinations(colours, 2)]
    print("\nMean RGB difference of each pair of seeds:", *(f"{d:.3f}" for d in differences))
    return int(worst > MAX_ERROR or max(differences, default=0) > MAX_RGB_DIFFERENCE)


if __name__ == "__main__":
    sys.exit(main())
