"""PCA against an autoencoder, from a config to a report."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dropvae.aircraft.comparison import Comparison, compare
from dropvae.aircraft.config import AircraftConfig, View
from dropvae.aircraft.flights import read_flights
from dropvae.aircraft.output import write_csv
from dropvae.aircraft.prepare import Selection, select_rows
from dropvae.aircraft.saved import PREFIXES, AircraftModel
from dropvae.cluster.pool import Pool
from dropvae.errors import ConfigError, DropvaeError
from dropvae.files import write_json
from dropvae.progress import log, show_log
from dropvae.settings import load_settings
from dropvae.store.claim import check_folder, claim
from dropvae.version import __version__

if TYPE_CHECKING:
    from distributed import Client
    from matplotlib.figure import Figure

FORMAT = 1
KIND = "aircraft"


class AircraftStudy:
    """The comparison that a TOML file or a mapping describes. ``files`` may hold DataFrames."""

    def __init__(
        self, config: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()
    ) -> None:
        show_log()
        self.config = load_settings(AircraftConfig, config, overrides)
        self._comparison: Comparison | None = None

    def prepare(self) -> Selection:
        """Read and filter the rows, without fitting or writing anything."""
        config, sources = self.config, self.config.files
        if config.les:
            from dropvae.aircraft.bulk import sample_cells

            sources = (sample_cells(config.les, config.les_cells, config.seed).bulk,)
        return select_rows(read_flights(sources, config), config)

    def run(self, client: "Client | None" = None) -> dict[str, Any]:
        """Fit, write everything under ``output``, and return what ``summary.json`` holds."""
        from dropvae.aircraft.report import write_report

        config, output = self.config, self.config.output
        check_folder(output, KIND)
        selection = self.prepare()
        log.info(f"{len(selection.rows):,} of {selection.removed['read'].sum():,} rows are kept")
        with claim(output, KIND):
            with Pool(config.cluster, client) as pool:
                self._comparison = comparison = compare(selection, config, pool)
            summary = summarise(comparison)
            comparison.model.save(output / "model")
            write_csv(output / "latents.csv", comparison.table)
            write_csv(output / "removed.csv", selection.removed.reset_index())
            write_csv(output / "availability.csv", selection.availability.reset_index())
            write_json(output / "summary.json", summary)
            write_report(comparison, summary)
        return summary

    @property
    def comparison(self) -> Comparison:
        if self._comparison is None:
            raise DropvaeError("this study has no results yet; call run() first")
        return self._comparison

    @property
    def model(self) -> AircraftModel:
        return self.comparison.model

    @property
    def latents(self) -> pd.DataFrame:
        """The rows with their flights, times, latents, errors and regimes."""
        return self.comparison.table

    @property
    def report(self) -> Path:
        return self.config.output / "report.html"

    def plot(self, colour: str | list[str], ax: object = None, **options: Any) -> "Figure":
        """A pair of latents coloured by variables. The options are those of a ``[[views]]``."""
        from dropvae.aircraft.figures import draw_view

        view = load_settings(View, {"colour": colour, **options})
        try:
            self.config.check_view(view)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        return draw_view(self.comparison, view, ax)

    def __repr__(self) -> str:
        return f"<AircraftStudy of {', '.join(self.config.fitted)} in {self.config.output}>"


def summarise(comparison: Comparison) -> dict[str, Any]:
    """Every number of the report. Errors are plain means of squares, in normalised units."""
    config, selection, searched = comparison.config, comparison.selection, comparison.searched
    history = comparison.model.autoencoder.history
    summary: dict[str, Any] = {
        "format": FORMAT,
        "version": __version__,
        "rows": len(comparison.table),
        "components": config.latents,
        "seed": config.seed,
        "units": selection.units,
        "split": {
            "by": config.split.by,
            "rows": comparison.table["split"].value_counts().to_dict(),
            "other": comparison.other_splits,
        },
    }
    for method in PREFIXES:
        errors = comparison.errors(method)
        summary[method] = {
            "mse": float(errors.mean()),
            "mse_random_split": comparison.split_error(method, "row"),
            "mse_unseen_flights": comparison.split_error(method, "flight"),
            "mse_by_variable": dict(zip(config.fitted, errors.tolist(), strict=True)),
            "regimes": comparison.regimes(method),
        }
    summary["pca"] |= {
        "explained_variance": comparison.explained.tolist(),
        "minka_components": comparison.minka,
        "validation_mse_by_components": comparison.pca_sweep,
    }
    summary["autoencoder"] |= {
        "recipe": searched.recipe.model_dump(mode="json"),
        "epochs": len(history["validation"]),
        "dead_nodes": int((comparison.latent("autoencoder").std(axis=0) == 0).sum()),
        "history": history,
    }
    lists = {"hyperband": searched.hyperband, "loss_grid": searched.loss_grid}
    return summary | {
        "search": lists | {"sweep": searched.sweep},
        "flights": selection.removed.to_dict("index"),
        "availability": selection.availability.to_dict("index"),
        "files": selection.files,
    }
