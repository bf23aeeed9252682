"""Searches over autoencoders. They are given training and validation rows, and no others.

Every fit's score is kept under a fingerprint of its rows and settings, and the order of a search
depends only on scores. An interrupted search therefore resumes by replaying itself.
"""

import hashlib
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.aircraft.config import Search
from dropvae.cluster.pool import Pool
from dropvae.errors import DropvaeError
from dropvae.files import digest, read_json, write_json
from dropvae.model.reductions import Recipe, squared_errors
from dropvae.progress import progress
from dropvae.version import __version__

FORMAT = 1
RUNGS = (1, 3, 9)  # Hyperband's budgets, in ninths of the full number of epochs
WAVE = 16  # trials that run side by side; fixed, so that the result is the same on any cluster
Errors = list[float] | None  # mean squared error of each variable; None if the fit diverged


def fingerprint(arrays: Sequence[np.ndarray], components: int, recipe: Recipe, seed: int) -> str:
    hashes = [(a.shape, hashlib.sha256(a.tobytes()).hexdigest()) for a in arrays]
    return digest(hashes, components, recipe.model_dump(), seed, __version__)


def score(
    training: np.ndarray, validation: np.ndarray, components: int, recipe: Recipe, seed: int
) -> Errors:
    """Fit one autoencoder on a Dask worker, and return its validation errors."""
    if "jax" not in sys.modules:
        os.environ["JAX_PLATFORMS"] = "cpu"  # workers leave the GPU alone
    from dropvae.model.autoencoder import train_autoencoder

    try:
        model = train_autoencoder(training, validation, components, recipe, seed)
    except DropvaeError:
        return None
    errors = squared_errors(model, validation).mean(axis=0)
    return errors.tolist() if np.isfinite(errors).all() else None


@dataclass(frozen=True)
class Trials:
    """Scores fits on Dask, unless the folder has them already."""

    training: np.ndarray
    validation: np.ndarray
    seed: int
    folder: Path
    pool: Pool

    def __call__(self, name: str, fits: Sequence[tuple[int, Recipe]]) -> list[dict[str, Any]]:
        rows = (self.training, self.validation)
        paths = [self.folder / f"{fingerprint(rows, *fit, self.seed)}.json" for fit in fits]
        stale = {path: fit for path, fit in zip(paths, fits, strict=True) if not path.exists()}
        tasks = ((*rows, *fit, self.seed) for fit in stale.values())
        with progress(name, len(stale), "fits") as advance:
            for path, errors in zip(stale, self.pool.map(name, score, tasks, 64), strict=True):
                write_json(path, {"format": FORMAT, "errors": errors})
                advance(1)
        kept = (read_json(path)["errors"] for path in paths)
        return [{"mse": e and float(np.mean(e)), "mse_by_variable": e} for e in kept]


@dataclass(frozen=True)
class Searched:
    """The recipe that the searches chose, and a record with validation errors for each fit."""

    recipe: Recipe
    hyperband: list[dict[str, Any]] = field(default_factory=list)
    loss_grid: list[dict[str, Any]] = field(default_factory=list)
    sweep: list[dict[str, Any]] = field(default_factory=list)


def run_searches(trials: Trials, components: int, recipe: Recipe, settings: Search) -> Searched:
    """Choose layers, then the loss, each by plain validation error; then sweep the bottleneck."""
    epochs = settings.epochs or recipe.epochs_for(len(trials.training))

    def changed(**changes: object) -> Recipe:
        return recipe.model_copy(update={"epochs": epochs} | changes)

    def best(records: list[dict[str, Any]], *keys: str) -> Recipe:
        if not (scored := [record for record in records if record["mse"] is not None]):
            raise DropvaeError("every fit of the search diverged; lower autoencoder.learning_rate")
        winner = min(scored, key=lambda record: (-record.get("epochs", 0), record["mse"]))
        return recipe.model_copy(update={key: winner[key] for key in keys})

    layers = []
    if settings.trials:
        # As in the paper, layers are chosen under the plain loss.
        layers = _hyperband(trials, components, changed(penalty=1.0), settings.trials)
        recipe = best(layers, "encoder", "decoder")
    grid = [
        {"penalty": penalty, "threshold": threshold}
        for penalty, threshold in product(settings.penalties, settings.thresholds)
    ]
    if grid:
        scores = trials("loss-grid", [(components, changed(**point)) for point in grid])
        grid = [point | found for point, found in zip(grid, scores, strict=True)]
        recipe = best(grid, "penalty", "threshold")
    sweep = []
    if sizes := sorted(set(settings.components)):
        scores = trials("bottleneck-sweep", [(size, changed()) for size in sizes])
        sweep = [{"components": n} | found for n, found in zip(sizes, scores, strict=True)]
    return Searched(recipe, layers, grid, sweep)


def _hyperband(trials: Trials, components: int, recipe: Recipe, count: int) -> list[dict[str, Any]]:
    """For each trial, its layers and its score at the highest rung that it reached."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        study_name="layers",  # the name decides each trial's bracket
        sampler=optuna.samplers.RandomSampler(trials.seed),
        pruner=optuna.pruners.HyperbandPruner(RUNGS[0], RUNGS[-1], reduction_factor=3),
    )

    def widths(trial: optuna.Trial, side: str) -> tuple[int, ...]:
        depth = trial.suggest_int(f"{side}_layers", 1, 5)
        return tuple(trial.suggest_int(f"{side}_{layer}", 1, 100) for layer in range(depth))

    records = {}
    for first in range(0, count, WAVE):
        running = [study.ask() for _ in range(min(WAVE, count - first))]
        for rung in RUNGS:
            epochs = max(1, recipe.epochs_for(len(trials.training)) * rung // RUNGS[-1])
            changes = [
                {"encoder": widths(t, "encoder"), "decoder": widths(t, "decoder"), "epochs": epochs}
                for t in running
            ]
            fits = [(components, recipe.model_copy(update=change)) for change in changes]
            scores = trials("hyperband", fits)
            for trial, change, found in zip(list(running), changes, scores, strict=True):
                records[trial.number] = change | found
                trial.report(np.nan if found["mse"] is None else found["mse"], rung)
                if rung == RUNGS[-1] and found["mse"] is not None:
                    study.tell(trial, found["mse"])
                elif trial.should_prune() or found["mse"] is None:
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    running.remove(trial)
    return list(records.values())
