import numpy as np
import pytest

from dropvae.analysis.edges import FARTHEST_M, CloudMask
from dropvae.grid import Grid


@pytest.mark.parametrize("shape", [(13, 11, 7), (1, 9, 5), (6, 5, 1)])
@pytest.mark.parametrize("cover", [0.3, 0.99, 1.0])
def test_distances_equal_a_search_of_all_clear_cells(shape, cover):
    rng = np.random.default_rng(0)
    nx, ny, nz = shape
    grid = Grid(np.arange(nx) * 40.0, np.arange(ny) * 70.0, rng.uniform(10, 90, nz).cumsum())
    cloudy = rng.random(shape) < cover
    index, clear = np.argwhere(cloudy), np.argwhere(~cloudy)
    mask = CloudMask(grid)
    for block in np.array_split(index, 3):
        mask.add(block)

    steps = np.abs(index[:, None, :2] - clear[:, :2])
    across_m = np.minimum(steps, [nx, ny] - steps) * [40, 70]
    up_m = grid.z_m[index[:, None, 2]] - grid.z_m[clear[:, 2]]
    expected = np.sqrt((across_m**2).sum(axis=2) + up_m**2).min(axis=1, initial=FARTHEST_M)
    np.testing.assert_allclose(mask.distance_m(index), expected, rtol=1e-6)
