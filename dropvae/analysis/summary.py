"""One snapshot reduced to what the figures and findings need, whatever its size."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from dropvae.analysis.cells import Cells
from dropvae.analysis.composition import HUES, hue_counts
from dropvae.analysis.edges import CloudMask
from dropvae.analysis.sample import Reservoir, Sample
from dropvae.analysis.spectra import RAINING_FRACTION, rain_fraction
from dropvae.bins import Bins
from dropvae.grid import Grid

SAMPLE_CELLS = 16_384
EDGE_DISTANCE = "edge_distance"
NUMBER = "cell_number"  # counts through a snapshot's blocks, from 0


@dataclass(frozen=True)
class Summary:
    time_s: float
    grid: Grid
    hues: np.ndarray  # (level, hue) counts of all cells
    # (level,) sums over all cells: cloudy, raining, water, rain_water and, given w, flux
    sums: dict[str, np.ndarray]
    sample: Sample  # its columns are the carried variables, NUMBER and EDGE_DISTANCE

    @property
    def cloudy_cells(self) -> int:
        return int(self.sums["cloudy"].sum())

    def rainiest_y_m(self, bins: Bins) -> float:
        """The x-z plane with the most rain water in the sample; without rain, the most water."""
        cells = self.sample
        water = cells.weight * cells.mass * (rain_fraction(cells.spectrum, bins) + 1e-3)
        return float(self.grid.y_m[np.bincount(cells.index[:, 1], water, 1).argmax()])


def summarise(
    blocks: Iterable[tuple[Cells, np.ndarray, np.ndarray]],
    time_s: float,
    grid: Grid,
    bins: Bins,
    sample_cells: int = SAMPLE_CELLS,
) -> Summary:
    """Reduce one or more blocks of cells, each with its (cell, 3) latents and colours."""
    levels = grid.shape[2]
    hues = np.zeros((levels, HUES), np.int64)
    sums: dict[str, np.ndarray] = {}
    mask, reservoir = CloudMask(grid), Reservoir(sample_cells, seed=abs(round(time_s * 1000)))
    for cells, latent, rgb in blocks:
        level, ones = cells.index[:, 2], np.ones(len(cells), np.float32)
        rain = rain_fraction(cells.spectrum, bins)
        terms = {
            "cloudy": ones,
            "raining": rain > RAINING_FRACTION,
            "water": cells.mass,
            "rain_water": cells.mass * rain,
        }
        if "w" in cells.carried:
            terms["flux"] = cells.mass * cells.carried["w"]
        for name, term in terms.items():
            sums[name] = sums.get(name, 0.0) + np.bincount(level, term, levels)
        hues += hue_counts(rgb, level, levels)
        mask.add(cells.index)
        columns = cells.carried | {NUMBER: np.arange(hues.sum() - len(cells), hues.sum())}
        reservoir.add(Sample(latent, cells.spectrum, cells.mass, cells.index, ones, columns))
    sample = reservoir.sample()
    columns = sample.columns | {EDGE_DISTANCE: mask.distance_m(sample.index)}
    return Summary(time_s, grid, hues, sums, replace(sample, columns=columns))
