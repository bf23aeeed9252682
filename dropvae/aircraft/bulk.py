"""A bounded sample of an LES study's cloudy cells, and their bulk variables as a table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dropvae.analysis.spectra import drops_per_kg, effective_radius_um
from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.store.cells import CHUNK_CELLS
from dropvae.store.output import Output

MOST_CHUNKS = 512  # bounds the reading to half a gigabyte, however large the study
_RENAMED = {"T": "temperature", "w": "updraft"}


@dataclass(frozen=True)
class CellSample:
    spectrum: np.ndarray  # (cell, bin), of unit mass
    bins: Bins
    bulk: pd.DataFrame  # each snapshot is a `flight`; units are in .attrs["units"]


def sample_cells(study: Path, count: int, seed: int = 0) -> CellSample:
    """About ``count`` cells from the output folder of a study, each with the same chance."""
    stores = {path.stem: Output(study).cells(path.stem) for path in study.glob("cells/*.zarr")}
    chunks = [
        (run, snapshot, block, chunk)
        for run in sorted(stores)
        for snapshot in stores[run].snapshots()
        for block in snapshot.cloudy_blocks
        for chunk in range(snapshot.chunks(block))
    ]
    if not chunks:
        raise InputError(f"{study}: holds no cloudy cells; give the output folder of an LES study")
    rng = np.random.default_rng(seed)
    chunks = [chunks[at] for at in np.sort(rng.permutation(len(chunks))[:MOST_CHUNKS])]
    sizes = [min(CHUNK_CELLS, s.record.counts[b] - c * CHUNK_CELLS) for _, s, b, c in chunks]
    quotas = rng.multivariate_hypergeometric(sizes, min(count, sum(sizes)))

    spectra, tables = [], []
    units = {"height": "m", "water": "g kg-1", "effective_radius": "um", "number": "mg-1"}
    for (run, snapshot, block, chunk), size, quota in zip(chunks, sizes, quotas, strict=True):
        rows = np.sort(rng.choice(size, quota, replace=False))
        layout, carried = snapshot.layout, snapshot.record.variables
        spectrum = next(snapshot.spectra(block, [chunk]))[rows]
        scalars = snapshot.scalars(block, ("mass", "iz", *carried))
        mass, level, *values = scalars[:, chunk * CHUNK_CELLS + rows]
        columns = {
            "flight": f"{run} {snapshot.record.time_s:.10g} s",
            "time_s": snapshot.record.time_s,
            "height": layout.grid.z_m[level.astype(int)],
            "water": mass * 1e3,
            "effective_radius": effective_radius_um(spectrum, layout.bins),
            "number": mass * drops_per_kg(spectrum, layout.bins) * 1e-6,
        } | {_RENAMED.get(name, name): v for name, v in zip(carried, values, strict=True)}
        units |= {_RENAMED.get(name, name): layout.units[name] for name in carried}
        spectra.append(spectrum)
        tables.append(pd.DataFrame(columns))
    bulk = pd.concat(tables, ignore_index=True)
    bulk.attrs["units"] = units
    return CellSample(np.concatenate(spectra), layout.bins, bulk)
