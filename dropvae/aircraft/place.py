"""Placing measured drop spectra in the latent space of a trained LES model."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from dropvae.aircraft.bulk import sample_cells
from dropvae.aircraft.output import Gallery, write_csv
from dropvae.aircraft.spectra import Measured, PlaceConfig, read_spectra
from dropvae.analysis.pathway import STAGES, Pathway, load_pathway
from dropvae.analysis.probe import Probe
from dropvae.analysis.spectra import mean_diameter_um
from dropvae.errors import InputError
from dropvae.files import write_json
from dropvae.model.saved import Model, load_model
from dropvae.plots import placement as plots
from dropvae.progress import show_log
from dropvae.report.page import Bullets, Section, Table, write_page
from dropvae.settings import load_settings
from dropvae.store.claim import check_folder, claim
from dropvae.version import __version__

FORMAT = 1
KIND = "placement"
USUAL = 0.999  # the share of simulated cells that set the limits of what is like a simulation
BATCH_ROWS = 2**14
EMPTY, MISSING = "too little water", "missing classes"


@dataclass(frozen=True, eq=False)
class Simulated:
    """A model, its pathway, and unit-mass (cell, bin) spectra that stand for its simulations."""

    model: Model
    pathway: Pathway | None
    spectrum: np.ndarray

    @cached_property
    def latent(self) -> np.ndarray:
        return self.model.encode_unit(self.spectrum)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.latent)

    @cached_property
    def limits(self) -> dict[str, float]:
        """The reconstruction error, and the latent distance to another cell, that few exceed."""
        apart = self._tree.query(self.latent, k=2)[0][:, 1]
        measures = {"error": self.model.errors(self.spectrum), "distance": apart}
        return {k: float(np.quantile(v, USUAL, method="higher")) for k, v in measures.items()}

    def place(
        self, mass: np.ndarray, probe: Probe, least: float = 0
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """A table for (row, class) water masses, and their unit-mass spectra on the model's bins.

        Rows with no more water than ``least``, or with a missing class, are flagged and get NaN.
        """
        model, total = self.model, mass.sum(axis=1)
        usable = total > least
        spectrum = np.empty((usable.sum(), len(model.bins)), np.float32)
        beyond, rows = np.empty(len(spectrum)), np.flatnonzero(usable)
        for start in range(0, len(rows), BATCH_ROWS):
            to = slice(start, start + BATCH_ROWS)
            spectrum[to], beyond[to] = probe.to_bins(
                mass[rows[to]] / total[rows[to], None], model.bins
            )
        latent, error = model.encode_unit(spectrum), model.errors(spectrum)
        distance = self._tree.query(latent)[0]
        progress = self.pathway.progress(latent) if self.pathway else np.full(len(latent), np.nan)
        reasons = {
            "mostly beyond the grid": beyond > 0.5,
            "poorly reconstructed": error > self.limits["error"],
            "far from simulated cells": distance > self.limits["distance"],
        }
        columns = {
            "diameter_um": mean_diameter_um(spectrum, model.bins),
            **{f"latent_{n}": z for n, z in enumerate(latent.T, 1)},
            **dict(zip(("red", "green", "blue"), model.rgb(latent).T, strict=True)),
            "progress": progress,
            "stage": np.take(STAGES, self.pathway.stage(progress)) if self.pathway else None,
            "error": error,
            "distance": distance,
            "beyond_grid": beyond,
            "flag": np.select(list(reasons.values()), list(reasons), ""),
        }
        table = pd.DataFrame(columns, rows).reindex(range(len(mass)))
        table["flag"] = np.where(usable, table["flag"], np.where(total <= least, EMPTY, MISSING))
        table["unlike_simulated"] = usable & (table["flag"] != "")
        return table, spectrum

    def blind_spots(self, probe: Probe) -> dict[str, Any]:
        """What an instrument cannot see of the model's range, and of the simulated cells."""
        unseen = self.spectrum @ (1 - probe.seen(self.model.bins)).clip(0, 1)
        return {
            "classes": len(probe),
            "range_um": [float(probe.lower_um[0]), float(probe.upper_um[-1])],
            "blind_um": probe.blind_um(self.model.bins),
            "mean_unseen_share": float(unseen.mean()),
            "cells_seen_whole": float((unseen < 0.05).mean()),
        }


@dataclass(frozen=True, eq=False)
class Placement:
    table: pd.DataFrame  # what placed.csv holds
    summary: dict[str, Any]
    findings: list[str]
    report: Path


def place(
    config: str | os.PathLike[str] | Mapping[str, Any], overrides: Iterable[str] = ()
) -> Placement:
    """Read, rebin and encode the spectra that a config names, and write a table and a report."""
    show_log()
    settings = load_settings(PlaceConfig, config, overrides)
    output, study = settings.output, settings.study
    check_folder(output, KIND)
    measured = read_spectra(settings)
    model = load_model(study / "model")
    cells = sample_cells(study, settings.reference_cells)
    model.check_bins(cells.bins, str(study))
    pathway = load_pathway(study / "pathway.json", model.fingerprint)
    simulated = Simulated(model, pathway, cells.spectrum)
    table, spectrum = _place_all(measured, simulated, settings.spectrum.least_water_kg_m3)
    if not len(spectrum):
        counts = table["flag"].value_counts().to_dict()
        raise InputError(f"none of the {len(table):,} spectra can be placed: {counts}")

    probes = {(*m.probe.lower_um, *m.probe.upper_um): m.probe for m in measured}.values()
    summary = {
        "format": FORMAT,
        "version": __version__,
        "model": model.fingerprint,
        "spectra": len(table),
        "placed": len(spectrum),
        "unlike_simulated": int(table["unlike_simulated"].sum()),
        "flags": table["flag"][table["flag"] != ""].value_counts().to_dict(),
        "stages": {stage: int((table["stage"] == stage).sum()) for stage in STAGES},
        "median_error": float(table["error"].median()),
        "limits": simulated.limits,
        "instruments": [simulated.blind_spots(probe) for probe in probes],
    }
    placement = Placement(table, summary, _findings(summary, pathway), output / "report.html")
    with claim(output, KIND):
        write_csv(output / "placed.csv", table)
        write_json(output / "summary.json", summary)
        _write_report(placement, simulated, spectrum)
    return placement


def _place_all(
    measured: list[Measured], simulated: Simulated, least_kg_m3: float
) -> tuple[pd.DataFrame, np.ndarray]:
    tables, spectra = [], []
    for part in measured:
        if least_kg_m3 and not part.absolute:
            raise InputError("spectrum.least_water_kg_m3 needs spectrum.units")
        table, spectrum = simulated.place(part.mass, part.probe, least_kg_m3)
        water = part.mass.sum(axis=1) if part.absolute else np.nan
        tables.append(part.rows.assign(water_kg_m3=water).join(table))
        spectra.append(spectrum)
    table = pd.concat(tables, ignore_index=True)
    # A spectrum may stand in two files whose periods overlap.
    first = ~(table.duplicated(["time", "water_kg_m3", "diameter_um"]) & table["time"].notna())
    spectrum = np.concatenate(spectra)[first[table["error"].notna()]]
    return table[first].reset_index(drop=True), spectrum


def _findings(summary: dict[str, Any], pathway: Pathway | None) -> list[str]:
    stages = ", ".join(f"{stage} {count:,}" for stage, count in summary["stages"].items() if count)
    findings = [
        f"{summary['placed']:,} of {summary['spectra']:,} spectra are placed; "
        f"{summary['unlike_simulated']:,} of them are unlike anything simulated.",
        f"By stage of the pathway: {stages}."
        if pathway
        else "The study has no rain, so no pathway.",
    ]
    for instrument in summary["instruments"]:
        sees = "The instrument sees {:,.5g}–{:,.5g} µm".format(*instrument["range_um"])
        if not (blind := " and ".join(f"{a:,.4g}–{b:,.4g} µm" for a, b in instrument["blind_um"])):
            findings.append(f"{sees}, which covers the model's range.")
            continue
        findings.append(
            f"{sees}. It cannot see {blind}, where a simulated cell has "
            f"{instrument['mean_unseen_share']:.0%} of its water on average; it would see at least "
            f"95% of the water in {instrument['cells_seen_whole']:.1%} of the cells. "
            "Spectra are placed as if the unseen sizes were empty."
        )
    return findings


def _write_report(placement: Placement, simulated: Simulated, spectrum: np.ndarray) -> None:
    summary, model, pathway = placement.summary, simulated.model, simulated.pathway
    placed = placement.table[placement.table["error"].notna()]
    latent = placed.filter(like="latent_").to_numpy()
    points = plots.Placed(latent, model.rgb(latent), placed["unlike_simulated"].to_numpy())
    dated = placed["time"].notna().all()
    when = placed["time"].to_numpy() if dated else placed.index.to_numpy()
    rows = {"mean diameter (µm)": "diameter_um", "reconstruction error": "error"}
    rows |= {"progress along the pathway": "progress"} if pathway else {}
    curves = {
        "simulated": simulated.spectrum.mean(axis=0),
        "measured": spectrum.mean(axis=0),
        "reconstructed": model.decode(latent).mean(axis=0),
    }
    series = {label: placed[column].to_numpy() for label, column in rows.items()}
    gallery = Gallery(placement.report.parent)
    pictures = gallery(
        [
            (
                "latent",
                plots.among_simulated(
                    points, simulated.latent, pathway.latent if pathway else None
                ),
                "Measured spectra in their colours, over the simulated cells in grey.",
            ),
            ("series", plots.in_time(points, when, series), "Each spectrum in its colour."),
            (
                "spectra",
                plots.mean_spectra(curves, model.bins, summary["instruments"][0]["blind_um"]),
                "Mean spectra on the model's bins.",
            ),
        ]
    )
    limits = summary["limits"]
    rule = (
        f"A spectrum is unlike anything simulated where its reconstruction error exceeds "
        f"{limits['error']:.3g}, or its latent distance to the nearest simulated cell exceeds "
        f"{limits['distance']:.3g}. Only {1 - USUAL:.1%} of the simulated cells exceed each."
    )
    flags = [Table(["Flag", "Spectra"], list(summary["flags"].items()))] if summary["flags"] else []
    sections = [
        Section("Findings", [Bullets(placement.findings)]),
        Section("Placement", pictures),
        Section("Flags", [rule, *flags]),
    ]
    subtitle = f"model {summary['model']} · dropvae {summary['version']}"
    write_page(placement.report, "Measured spectra in the LES latent space", sections, subtitle)
    gallery.tidy()
