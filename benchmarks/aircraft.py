"""Time `dropvae aircraft` on the ACT-America merges, beside the paper's recipe in Keras.

    python -m venv keras-env && keras-env/bin/pip install tensorflow-cpu keras
    python benchmarks/aircraft.py FOLDER --keras keras-env/bin/python

Each timed fit runs in a fresh process on the same rows, so it pays for its own compilation.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

CONFIG = Path(__file__).parents[1] / "configs" / "act-america.toml"
COMPONENTS = 4
BEST_RECIPE_ERROR = 0.0097  # the lowest test error known for the paper's recipe on this table
KERAS_LIMIT_S = 100
Curve = list[tuple[float, float]]  # seconds, validation error


def fit_keras(training: np.ndarray, validation: np.ndarray) -> Curve:
    import keras

    started, curve = time.perf_counter(), []
    keras.utils.set_random_seed(0)
    hidden = [keras.layers.Dense(width, "relu") for width in (96, COMPONENTS, 96, 96, 96)]
    columns = training.shape[1]
    model = keras.Sequential([keras.Input((columns,)), *hidden, keras.layers.Dense(columns)])
    model.compile(keras.optimizers.RMSprop(1e-3), "mse")

    def record(_: int, logs: dict[str, float]) -> None:
        curve.append((time.perf_counter() - started, logs["val_loss"]))
        model.stop_training = curve[-1][0] > KERAS_LIMIT_S

    model.fit(
        training,
        training,
        batch_size=32,
        epochs=1000,
        validation_data=(validation, validation),
        validation_batch_size=len(validation),
        callbacks=[
            keras.callbacks.LambdaCallback(on_epoch_end=record),
            keras.callbacks.EarlyStopping(patience=25),
        ],
        verbose=0,
    )
    return curve


def fit_dropvae(training: np.ndarray, validation: np.ndarray) -> Curve:
    from dropvae.model.autoencoder import train_autoencoder
    from dropvae.model.reductions import Recipe

    started, curve = time.perf_counter(), []

    def record(_: int, error: float) -> None:
        curve.append((time.perf_counter() - started, error))

    train_autoencoder(training, validation, COMPONENTS, Recipe(), on_epoch=record)
    return curve


def in_fresh_process(python: str, fit: str, rows: Path) -> Curve:
    command = [python, __file__, str(rows), "--fit", fit]
    environment = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "3"}
    return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def seconds_to(curve: Curve, target: float) -> float:
    return next((seconds for seconds, error in curve if error <= target), np.inf)


def time_command(folder: Path, scratch: Path) -> None:
    settings = ["--set", f"files={folder}", "--set", f"output={scratch / 'out'}"]
    for label in ("whole command", "again, with its fits kept"):
        started = time.perf_counter()
        command = [sys.executable, "-m", "dropvae", "aircraft", str(CONFIG), *settings]
        subprocess.run(command, check=True, capture_output=True)
        print(f"{label}: {time.perf_counter() - started:.1f} s")


def compare_seeds(folder: Path, scratch: Path, seeds: int) -> None:
    """Leaves the rows of seed 0 in the scratch folder."""
    from dropvae.aircraft import prepare
    from dropvae.aircraft.study import AircraftStudy
    from dropvae.model.autoencoder import train_autoencoder
    from dropvae.model.reductions import Recipe, fit_pca, squared_errors

    study = AircraftStudy(CONFIG, [f"files={folder}"])
    rows = study.prepare().rows
    print(f"{len(rows):,} rows; test error\nseed      PCA   recipe  default")
    for seed in range(seeds):
        part = prepare.split_rows(len(rows), study.config.split.shares, seed)
        table = prepare.normalise(rows, prepare.fit_scales(rows[part == "train"], study.config))
        training, validation, test = (table[part == name] for name in prepare.PARTS)
        if not seed:
            np.savez(scratch / "rows.npz", training=training, validation=validation)
        fits = [fit_pca(training)[0].first(COMPONENTS)] + [
            train_autoencoder(training, validation, COMPONENTS, Recipe(recipe=recipe), seed)
            for recipe in ("paper", "default")
        ]
        print(f"{seed:4}", *(f"{squared_errors(fit, test).mean():8.4f}" for fit in fits))


def race(keras_python: str, rows: Path) -> None:
    theirs = in_fresh_process(keras_python, "keras", rows)
    ours = in_fresh_process(sys.executable, "dropvae", rows)
    lowest, ended = min(error for _, error in theirs), theirs[-1][0]
    how = "cut off" if ended > KERAS_LIMIT_S else "stopped early"
    print(f"Keras: {how} after {len(theirs)} epochs and {ended:.1f} s")
    for label, target in (("its lowest", lowest), ("the recipe's best known", BEST_RECIPE_ERROR)):
        slow, fast = seconds_to(theirs, target), seconds_to(ours, target)
        over = "over " if slow > ended else ""
        slow = min(slow, ended)
        print(
            f"to {label} error, {target:.4f}: Keras {over}{slow:.1f} s, dropvae {fast:.1f} s: "
            f"{over}{slow / fast:.0f}× sooner"
        )


def time_reading(folder: Path, scratch: Path) -> None:
    """On the largest file, with its rows repeated at later times."""
    from dropvae.aircraft.icartt import parse_header
    from dropvae.aircraft.study import AircraftStudy

    source = max(folder.glob("*b200_merge*.ict"), key=lambda path: path.stat().st_size)
    lines = source.read_text().splitlines()
    header = lines[: parse_header(lines, source.name).length]
    rows = [line.partition(",")[2] for line in lines[len(header) :]]
    for kind, head in ((".ict", header), (".csv", header[-1:])):
        timings = []
        for repeats in (5, 50):
            path = scratch / f"flight{kind}"
            body = (f"{second},{row}" for second, row in enumerate(rows * repeats))
            path.write_text("\n".join([*head, *body]))
            study, started = AircraftStudy(CONFIG, [f"files={path}"]), time.perf_counter()
            count = study.prepare().removed["read"].sum()
            timings.append((count, time.perf_counter() - started))
        told = ", ".join(f"{count:,} rows in {seconds:.2f} s" for count, seconds in timings)
        print(f"reading {kind}: {told}: {timings[1][1] / timings[0][1]:.1f}× the time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the ACT-America ICARTT files")
    parser.add_argument("--keras", metavar="PYTHON", help="an interpreter that has Keras")
    parser.add_argument("--seeds", type=int, default=4, choices=range(1, 17), metavar="N")
    parser.add_argument("--fit", choices=["keras", "dropvae"], help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit:
        rows = {name: a.astype(np.float32) for name, a in np.load(arguments.folder).items()}
        print(json.dumps({"keras": fit_keras, "dropvae": fit_dropvae}[arguments.fit](**rows)))
        return
    print(f"{len(os.sched_getaffinity(0))} cores")
    with tempfile.TemporaryDirectory() as name:
        folder, scratch = arguments.folder.resolve(), Path(name)
        time_command(folder, scratch)
        compare_seeds(folder, scratch, arguments.seeds)
        time_reading(folder, scratch)
        if arguments.keras:
            race(arguments.keras, scratch / "rows.npz")
        else:
            print("Keras: not timed; pass --keras")


if __name__ == "__main__":
    main()
