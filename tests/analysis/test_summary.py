import numpy as np
from pytest import approx

from dropvae.analysis.cells import Cells
from dropvae.analysis.summary import NUMBER, summarise
from tests.analysis.made_up import BINS, GRID, block_of, cells_of, diameters_um


def test_sums_are_exact_and_the_sample_is_bounded_however_the_cells_are_cut():
    cells = cells_of(diameters_um(2000, 3000, 2000))
    blocks = [
        Cells(cells.spectrum[k], cells.mass[k], cells.index[k], {"w": cells.carried["w"][k]})
        for k in np.split(np.arange(2000), [300, 300, 1500])
    ]
    summary = summarise(map(block_of, blocks), 3000.0, GRID, BINS, sample_cells=500)

    rain = cells.spectrum[:, 13:].sum(axis=1)
    for level in range(12):
        at = cells.index[:, 2] == level
        assert {name: sums[level] for name, sums in summary.sums.items()} == approx(
            {
                "cloudy": at.sum(),
                "raining": (rain[at] > 0.5).sum(),
                "water": cells.mass[at].sum(),
                "rain_water": cells.mass[at] @ rain[at],
                "flux": cells.mass[at] @ cells.carried["w"][at],
            },
            rel=1e-5,
        )
    np.testing.assert_array_equal(summary.hues.sum(axis=1), summary.sums["cloudy"])
    sample = summary.sample
    assert len(sample) == 500
    np.testing.assert_array_equal(sample.spectrum, cells.spectrum[sample.columns[NUMBER]])
    np.testing.assert_array_equal(sample.columns["w"], cells.carried["w"][sample.columns[NUMBER]])


def test_the_slice_goes_through_the_rain():
    cells = cells_of(np.full(1000, 15.0))
    cells.spectrum[cells.index[:, 1] == 7] = np.eye(33)[20]
    assert summarise([block_of(cells)], 0.0, GRID, BINS).rainiest_y_m(BINS) == 700
