"""A fitted comparison of PCA and autoencoder, which applies to new flights, and its file."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy

from dropvae.aircraft.config import NewFlights, Preparation
from dropvae.aircraft.flights import read_flights
from dropvae.aircraft.prepare import Scale, normalise, select_rows
from dropvae.analysis.regimes import Regimes
from dropvae.errors import InputError
from dropvae.files import write_bytes
from dropvae.model.layers import flatten, unflatten
from dropvae.model.reductions import Autoencoder, Pca, Recipe, Reduction, squared_errors
from dropvae.settings import load_settings

FORMAT = 1
MODEL_FILE = "aircraft.safetensors"
PREFIXES = {"autoencoder": "node", "pca": "pc"}  # of each method's latents in tables


@dataclass(frozen=True, eq=False, repr=False)
class AircraftModel:
    preparation: Preparation  # with the units that the training rows had
    scales: dict[str, Scale]
    pca: Pca
    autoencoder: Autoencoder
    regimes: dict[str, Regimes]  # by method
    usual_error: float  # 99% of the validation rows have a smaller autoencoder error
    key: str  # of the rows and settings that gave the autoencoder

    @property
    def methods(self) -> dict[str, Reduction]:
        return {"autoencoder": self.autoencoder, "pca": self.pca}

    def encode(self, rows: pd.DataFrame, method: str = "autoencoder") -> np.ndarray:
        """The (row, component) latents of prepared rows, which have a column for each variable."""
        return self.methods[method].encode(self._normalised(rows))

    def decode(self, latent: np.ndarray, method: str = "autoencoder") -> pd.DataFrame:
        """The variables, in their own units, that (row, component) latents stand for."""
        columns = zip(self.scales.items(), self.methods[method].decode(latent).T, strict=True)
        return pd.DataFrame({name: scale.undo(column) for (name, scale), column in columns})

    def annotate(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Prepared rows with each method's latents, mean squared error and regime beside them."""
        normalised = self._normalised(rows)
        added: dict[str, np.ndarray] = {}
        for method, reduction in self.methods.items():
            latent = reduction.encode(normalised)
            added |= {f"{PREFIXES[method]}_{n}": z for n, z in enumerate(latent.T, 1)}
            added[f"{method}_error"] = squared_errors(reduction, normalised).mean(axis=1)
            added[f"{method}_regime"] = self.regimes[method].assign(latent)
        return rows.assign(**added, unfamiliar=added["autoencoder_error"] > self.usual_error)

    def apply(self, files: object, overrides: Iterable[str] = ()) -> pd.DataFrame:
        """Read, filter and annotate new flights: paths, globs or DataFrames, one or a list.

        Their columns are converted to the model's units. Overrides such as
        ``variables.ozone.column=O3`` follow a change of names.
        """
        table = self.preparation.model_dump()
        table["variables"] = {n: v for n, v in table["variables"].items() if v["fit"] or v["keep"]}
        new = load_settings(NewFlights, {**table, "files": files}, overrides)
        return self.annotate(select_rows(read_flights(new.files, new), new).rows)

    def save(self, folder: Path) -> None:
        network = self.autoencoder
        groups = {method: {"regimes": asdict(found)} for method, found in self.regimes.items()}
        groups["pca"]["linear"] = asdict(self.pca)
        groups["autoencoder"]["linear"] = {"mean": network.mean}
        arrays = flatten({"encoder": network.encoder, "decoder": network.decoder, **groups})
        header = {
            "format": FORMAT,
            "preparation": self.preparation.model_dump(),
            "scales": {name: asdict(scale) for name, scale in self.scales.items()},
            "recipe": network.recipe.model_dump(),
            "history": network.history,
            "usual_error": self.usual_error,
            "key": self.key,
        }
        metadata = {"dropvae": json.dumps(header)}
        write_bytes(folder / MODEL_FILE, safetensors.numpy.save(arrays, metadata))

    def __repr__(self) -> str:
        return f"<AircraftModel: {', '.join(self.scales)} in {len(self.pca.axes)} components>"

    def _normalised(self, rows: pd.DataFrame) -> np.ndarray:
        if absent := [name for name in self.scales if name not in rows]:
            raise InputError(f"the rows lack the variables {absent}; use apply() for raw tables")
        return normalise(rows, self.scales)


def load_aircraft_model(folder: str | os.PathLike[str]) -> AircraftModel:
    """Read the model in a folder such as ``out/model``. The file holds numbers and text only."""
    path = Path(folder).expanduser()
    path = next((p for p in (path, path / "model" / MODEL_FILE) if p.is_file()), path / MODEL_FILE)
    if not path.is_file():
        raise InputError(f"{folder}: holds no aircraft model ({MODEL_FILE} is missing)")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["dropvae"])
            groups = unflatten({name: file.get_tensor(name) for name in list(file.keys())})
        if header["format"] <= FORMAT:
            return _assemble(header, groups)
    except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not an aircraft model ({error})") from None
    raise InputError(f"{path}: has format {header['format']}, newer than {FORMAT}; upgrade dropvae")


def _assemble(header: dict[str, Any], groups: dict[str, Any]) -> AircraftModel:
    mean, recipe = groups["autoencoder"]["linear"]["mean"], Recipe(**header["recipe"])
    return AircraftModel(
        Preparation(**header["preparation"]),
        {name: Scale(**scale) for name, scale in header["scales"].items()},
        Pca(**groups["pca"]["linear"]),
        Autoencoder(groups["encoder"], groups["decoder"], mean, recipe, header["history"]),
        {method: Regimes(**groups[method]["regimes"]) for method in PREFIXES},
        header["usual_error"],
        header["key"],
    )
