"""Fitting PCA and the autoencoder to prepared rows, and judging both in the same way."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dropvae.aircraft.config import AircraftConfig, Preparation
from dropvae.aircraft.prepare import (
    PARTS,
    TEST,
    TRAIN,
    Scale,
    Selection,
    fit_scales,
    normalise,
    split_flights,
    split_rows,
)
from dropvae.aircraft.saved import PREFIXES, AircraftModel, load_aircraft_model
from dropvae.aircraft.search import FORMAT, Searched, Trials, fingerprint, run_searches
from dropvae.analysis.regimes import contrasts, describe, find_regimes
from dropvae.cluster.pool import Pool
from dropvae.errors import InputError
from dropvae.files import read_json, write_json
from dropvae.model.reductions import Autoencoder, Recipe, Reduction, fit_pca, squared_errors
from dropvae.progress import progress

FARTHEST = 1e6  # standard deviations; beyond lie undeclared flags, which overflow the network


@dataclass(frozen=True, eq=False)
class Comparison:
    config: AircraftConfig
    selection: Selection
    model: AircraftModel
    table: pd.DataFrame  # the rows with their split, latents, errors and regimes
    explained: np.ndarray  # each principal component's share of the variance
    minka: int | None
    pca_sweep: list[float]  # validation error with 1, 2, ... components
    searched: Searched
    other_splits: list[dict[str, Any]]  # fits on the kind of split that the config did not choose

    @cached_property
    def normalised(self) -> np.ndarray:
        return normalise(self.table, self.model.scales)

    @cached_property
    def is_test(self) -> np.ndarray:
        return (self.table["split"] == TEST).to_numpy()

    def latent(self, method: str) -> np.ndarray:
        columns = [f"{PREFIXES[method]}_{n + 1}" for n in range(self.config.latents)]
        return self.table[columns].to_numpy(np.float64)

    def errors(self, method: str) -> np.ndarray:
        """Each variable's mean squared error over the test rows."""
        reduction = self.model.methods[method]
        return squared_errors(reduction, self.normalised[self.is_test]).mean(axis=0)

    def regimes(self, method: str) -> list[dict[str, Any]]:
        regime, names = self.table[f"{method}_regime"].to_numpy(), self.config.fitted
        groups = zip(self.table.groupby(regime), contrasts(self.normalised, regime), strict=True)
        return [
            {
                "regime": int(number),
                "description": describe(contrast, names),
                "share": len(rows) / len(self.table),
                "flights": rows["flight"].nunique(),
                "contrast": dict(zip(names, contrast.tolist(), strict=True)),
                "median": rows[names].median().to_dict(),
            }
            for (number, rows), contrast in groups
        ]

    def split_error(self, method: str, by: str) -> float | None:
        """The test error under a split by "row" or by "flight", over the test rows of all folds."""
        if by == self.config.split.by:
            return float(self.errors(method).mean())
        if not (fits := [fit for fit in self.other_splits if method in fit]):
            return None
        return float(np.average([f[method] for f in fits], weights=[f["rows"] for f in fits]))


def compare(selection: Selection, config: AircraftConfig, pool: Pool) -> Comparison:
    """Split, search, fit and judge. Fits that the output folder has already are not repeated."""
    rows, components = selection.rows, config.latents
    part = _split(rows, config, config.split.by)
    scales, (training, validation, _) = _normalised_parts(rows, part, config)
    trials = Trials(training, validation, config.seed, config.output / "fits", pool)
    searched = run_searches(trials, components, config.autoencoder, config.search)

    key = fingerprint((training, validation), components, searched.recipe, config.seed)
    autoencoder = _kept_autoencoder(config.output, key) or _train(
        "autoencoder", training, validation, searched.recipe, config
    )
    full_pca, explained, minka = fit_pca(training)
    pca, wanted = full_pca.first(components), config.regimes.model_dump()
    methods: dict[str, Reduction] = {"autoencoder": autoencoder, "pca": pca}
    regimes = {
        method: find_regimes(r.encode(training), training, seed=config.seed, **wanted)
        for method, r in methods.items()
    }
    usual_error = float(np.quantile(squared_errors(autoencoder, validation).mean(axis=1), 0.99))
    variables = {
        name: variable.model_dump() | {"units": selection.units[name]}
        for name, variable in config.variables.items()
    }
    preparation = Preparation.model_validate(
        {"variables": variables, "read": config.read, "takeoff_landing": config.takeoff_landing}
    )
    model = AircraftModel(preparation, scales, pca, autoencoder, regimes, usual_error, key)
    pca_sweep = [
        float(squared_errors(full_pca.first(n + 1), validation).mean())
        for n in range(len(explained))
    ]
    table = model.annotate(rows.assign(split=part))
    others = _other_splits(rows, searched.recipe, config)
    return Comparison(
        config, selection, model, table, explained, minka, pca_sweep, searched, others
    )


def _split(rows: pd.DataFrame, config: AircraftConfig, by: str, fold: int = 0) -> np.ndarray:
    if by == "flight":
        return split_flights(rows["flight"], config.split.shares, config.seed, fold)
    return split_rows(len(rows), config.split.shares, config.seed + fold)


def _normalised_parts(
    rows: pd.DataFrame, part: np.ndarray, config: AircraftConfig
) -> tuple[dict[str, Scale], list[np.ndarray]]:
    if (count := int((part == TRAIN).sum())) <= len(config.fitted):
        raise InputError(f"only {count} training rows are left for {len(config.fitted)} variables")
    scales = fit_scales(rows[part == TRAIN], config)
    normalised = normalise(rows, scales)
    row, column = np.unravel_index(np.abs(normalised).argmax(), normalised.shape)
    if not abs(normalised[row, column]) < FARTHEST:
        name = config.fitted[column]
        raise InputError(
            f"{name} is {rows[name].iloc[row]:g} in flight {rows['flight'].iloc[row]}, far from "
            f"all training rows; list it in read.missing, or set variables.{name}.keep"
        )
    return scales, [normalised[part == name] for name in PARTS]


def _kept_autoencoder(output: Path, key: str) -> Autoencoder | None:
    with suppress(InputError):  # no model yet, or a damaged one, which is replaced
        if (model := load_aircraft_model(output / "model")).key == key:
            return model.autoencoder
    return None


def _train(
    label: str, training: np.ndarray, validation: np.ndarray, recipe: Recipe, config: AircraftConfig
) -> Autoencoder:
    from dropvae.model.autoencoder import train_autoencoder

    with progress(label, recipe.epochs_for(len(training)), "epochs") as advance:
        return train_autoencoder(
            training, validation, config.latents, recipe, config.seed, lambda *_: advance(1)
        )


def _other_splits(
    rows: pd.DataFrame, recipe: Recipe, config: AircraftConfig
) -> list[dict[str, Any]]:
    """Everything fitted afresh, scales too, on each fold of the other kind of split."""
    by = "flight" if config.split.by == "row" else "row"
    fits: list[dict[str, Any]] = []
    for fold in range(config.split.folds):
        try:
            part = _split(rows, config, by, fold)
            _, parts = _normalised_parts(rows, part, config)
        except InputError as error:  # too few flights, or a variable that varies only in some
            fits.append({"skipped": str(error)})
            continue
        training, validation, test = parts
        key = fingerprint(parts, config.latents, recipe, config.seed)
        if not (path := config.output / "fits" / f"{key}.json").exists():
            autoencoder = _train(f"split by {by}", training, validation, recipe, config)
            errors = squared_errors(autoencoder, test).mean(axis=0)
            write_json(path, {"format": FORMAT, "errors": errors.tolist()})
        pca = fit_pca(training)[0].first(config.latents)
        fits.append(
            {
                "flights": sorted(set(rows["flight"][part == TEST])),
                "rows": len(test),
                "pca": float(squared_errors(pca, test).mean()),
                "autoencoder": float(np.mean(read_json(path)["errors"])),
            }
        )
    return fits
