import colorsys

import numpy as np

from dropvae.analysis.composition import HUES, hue_counts, least_cells, sorted_shares


def test_shares_equal_a_plain_sort_of_all_cells_to_half_a_degree_of_hue():
    rng = np.random.default_rng(0)
    rgb, level = rng.beta(0.7, 0.7, (6000, 3)).round(2), rng.integers(0, 4, 6000)
    rgb[:20] = 0.5  # grey
    counts = sum(hue_counts(rgb[part], level[part], 5) for part in np.split(np.arange(6000), 3))
    keys = sorted_shares(counts, 400)
    for z in range(4):
        plain = np.sort([(colorsys.rgb_to_hsv(*c)[0] + 0.33) % 1 for c in rgb[level == z]])
        expected = plain[((np.arange(400) + 0.5) / 400 * len(plain)).astype(int)]
        assert np.abs(keys[z] - expected).max() <= 0.5 / HUES + 1e-6
    assert np.isnan(keys[4]).all()


def test_thin_levels_are_left_out_as_in_the_paper():
    keys = sorted_shares(np.array([[99, 0], [50, 50]]), 2, least_cells(640 * 640))
    np.testing.assert_array_equal(keys, [[np.nan, np.nan], [0.25, 0.75]])
    assert least_cells(30 * 24) == 3
