"""Runs with a planted onset and pace, and an encoder that needs no training."""

import numpy as np

from dropvae.analysis.cells import Cells
from dropvae.analysis.summary import summarise
from dropvae.bins import Bins
from dropvae.grid import Grid

BINS = Bins.pinacles()
GRID = Grid(np.arange(16) * 100.0, np.arange(12) * 100.0, 25 + np.arange(12) * 50.0)
RAIN_EDGE_UM = BINS.edges_um[13]


def lognormal(diameter_um, width=0.35, bins=BINS):
    gap = np.log(bins.diameter_um) - np.log(diameter_um)[..., None]
    mass = np.exp(-0.5 * (gap / np.asarray(width)[..., None]) ** 2)
    return (mass / mass.sum(axis=-1, keepdims=True)).astype(np.float32)


def horseshoe(spectrum):
    """Latents on a nearly closed ring, so that the largest drops face the smallest."""
    log = np.log(BINS.diameter_um)
    mean = spectrum @ log
    spread = np.sqrt(spectrum @ log**2 - mean**2)
    angle = (mean - np.log(8)) / np.log(1000 / 8) * 5.9
    return np.column_stack([2 * np.cos(angle), 2 * np.sin(angle), 5 * spread - 2]).astype("f4")


def diameters_um(count, time_s, onset_s, pace=1.0, rainy=0.2, seed=0):
    """A share ``rainy`` of the cells grows in turn; a quarter of those are rain at ``onset_s``."""
    rng = np.random.default_rng([seed, int(time_s)])
    cloud = np.exp(rng.normal(np.log(18), 0.2, count))
    if onset_s is None:
        return cloud
    growing = round(count * rainy)
    wait_s = (np.arange(growing) + 0.5) / growing * 2400 - 600
    grown = RAIN_EDGE_UM * 4 ** (((time_s - onset_s) * pace - wait_s) / 1800)
    cloud[:growing] = np.clip(grown, cloud[:growing], 800 * rng.uniform(0.8, 1.2, growing))
    return rng.permutation(cloud)


def cells_of(diameter_um, grid=GRID, seed=0, carried=("w",)):
    rng, count = np.random.default_rng(seed), len(diameter_um)
    flat = np.sort(rng.choice(grid.size, count, replace=False))
    return Cells(
        lognormal(diameter_um, rng.uniform(0.3, 0.45, count)),
        rng.uniform(2e-5, 1e-3, count).astype("f4"),
        np.column_stack(np.unravel_index(flat, grid.shape)).astype("i4"),
        {name: rng.normal(0.5, 1, count).astype("f4") for name in carried},
    )


def block_of(cells):
    latent = horseshoe(cells.spectrum)
    return cells, latent, (latent / 5 + 0.5).clip(0, 1)


def run(onset_s, pace=1.0, *, times_s=range(0, 9001, 600), count=1000, carried=("w",), **more):
    """Readers of a run's summaries. Its snapshot at time 0 is clear."""
    readers = []
    for time_s in times_s:
        sizes = diameters_um(count * (time_s > 0), time_s, onset_s, pace)
        block = block_of(cells_of(sizes, more.get("grid", GRID), time_s, carried))
        summary = summarise([block], float(time_s), **{"grid": GRID, "bins": BINS} | more)
        readers.append(lambda summary=summary: summary)
    return readers
