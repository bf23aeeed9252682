import numpy as np
import pytest

from dropvae.analysis.onset import arrivals_s, cell_share, lag_and_pace, onset_s

TIME_S = np.array([600.0, 1200, 2400, 3000])


@pytest.mark.parametrize(
    ("share", "expected"),
    [
        ([0, 0.02, 0.14, 0], 1500),
        ([0, 0.1, 0, 0.9], 900),
        ([0.3, 0, 0, 0], 600),
        ([0, 0, 0, 0.05], 3000),
        ([0, 0.04, 0.049, 0], None),
    ],
)
def test_onset_is_the_first_crossing(share, expected):
    assert onset_s(TIME_S, np.array(share), 0.05) == pytest.approx(expected)


def test_a_stray_cell_in_a_clear_sky_is_no_onset():
    assert onset_s(TIME_S, cell_share(np.array([0, 1, 2, 0]), np.arange(4)), 0.05) is None


def test_the_first_cloud_is_no_arrival():
    beyond = np.array([[0, 0, 0], [1, 0, 0], [1, 0.1, 0], [1, 0.5, 0]])
    np.testing.assert_array_equal(arrivals_s(TIME_S, beyond, 0.05), [np.nan, 1800, np.nan])


def test_lag_and_pace_use_the_stretch_that_both_runs_reach():
    first = np.array([np.nan, 100, 200, 300, 400])
    assert lag_and_pace(first, np.array([0, 500, 700, 900, np.nan])) == (500, 0.5)
    assert lag_and_pace(first, np.array([0, 150, np.nan, np.nan, np.nan])) == (50, None)
    assert lag_and_pace(first, first * np.nan) == (None, None)
