import numpy as np
import pytest

from dropvae.analysis.cells import SLAB_CELLS, cloudy_cells
from tests.studies import plain_cells


@pytest.mark.parametrize("threshold", [1e-5, 0.0, 3e-42])
def test_cells_within_float32_rounding_of_the_threshold_are_told_apart(threshold):
    rng = np.random.default_rng(0)
    dsd = rng.random((33, 3, SLAB_CELLS // 10, 7))
    dsd *= (threshold or 1e-44) * rng.normal(1, 1e-7, dsd.shape[1:]) / dsd.sum(axis=0)
    dsd[:, rng.random(dsd.shape[1:]) < 0.1] = 0
    dsd = dsd.astype(np.float32)
    index, spectrum, mass = map(np.concatenate, zip(*cloudy_cells(dsd, threshold), strict=True))
    plain = plain_cells(dsd, {}, threshold)
    position = np.unravel_index(index, dsd.shape[1:])
    assert 0 < len(index) < dsd[0].size
    np.testing.assert_array_equal(position, [plain[name] for name in ("ix", "iy", "iz")])
    np.testing.assert_allclose(mass, plain["mass"], rtol=1e-7)
    np.testing.assert_allclose(spectrum, plain["spectrum"], rtol=1e-6)
