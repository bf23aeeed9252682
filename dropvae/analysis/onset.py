"""When rain sets in, and how runs differ in their timing."""

import numpy as np

# A share's denominator is at least this, so that a stray cell in a clear sky is no onset.
LEAST_CELLS = 100
THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2)  # to show how much the onset depends on its threshold


def cell_share(cells: np.ndarray, cloudy_cells: np.ndarray) -> np.ndarray:
    return cells / np.maximum(cloudy_cells, LEAST_CELLS)


def onset_s(time_s: np.ndarray, share: np.ndarray, threshold: float) -> float | None:
    """The time at which a share first reaches the threshold, linear between snapshots.

    None if it never does, and the first time if it already has then.
    """
    reached = np.flatnonzero(share >= threshold)
    if not len(reached):
        return None
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.interp(threshold, share[around], time_s[around]))


def arrivals_s(time_s: np.ndarray, beyond: np.ndarray, threshold: float) -> np.ndarray:
    """When the run reaches each point of the pathway, from (time, point) shares at or beyond it.

    NaN where it never does, or where its first cloud already lay.
    """
    first_cloud = (beyond[:, 0] > 0).argmax()
    times = [
        None if s[first_cloud] >= threshold else onset_s(time_s, s, threshold) for s in beyond.T
    ]
    return np.array(times, dtype=float)


def lag_and_pace(first_s: np.ndarray, second_s: np.ndarray) -> tuple[float | None, float | None]:
    """Compare two runs' arrivals over the points that both reach.

    The lag is the median time by which the second follows. The pace is the second's speed along
    the pathway over the first's: 0.5 where it takes twice as long over the same stretch.
    """
    both = np.isfinite(first_s) & np.isfinite(second_s)
    if not both.any():
        return None, None
    first_s, second_s = first_s[both], second_s[both]
    # Percentiles, because near the start a share may hover about the threshold for hours.
    took_s = [np.ptp(np.percentile(times_s, [10, 90])) for times_s in (first_s, second_s)]
    pace = float(took_s[0] / took_s[1]) if min(took_s) > 0 else None
    return float(np.median(second_s - first_s)), pace
