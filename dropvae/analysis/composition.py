"""What share of each level's cloudy cells has which hue."""

import numpy as np

HUES = 360
HUE_SHIFT = 0.33  # the paper's sort starts at violet and ends at blue


def hue_order(rgb: np.ndarray) -> np.ndarray:
    """The sort key of (cell, 3) colours: (hue + 0.33) mod 1. Grey has the hue of red."""
    r, g, b = np.asarray(rgb, np.float32).T
    high = np.maximum(np.maximum(r, g), b)
    span = np.maximum(high - np.minimum(np.minimum(r, g), b), 1e-12)
    sixths = np.where(
        high == r, (g - b) / span, np.where(high == g, 2 + (b - r) / span, 4 + (r - g) / span)
    )
    return (sixths / 6 + HUE_SHIFT) % 1


def hue_counts(rgb: np.ndarray, level: np.ndarray, levels: int) -> np.ndarray:
    """(level, hue) counts, which add up over blocks."""
    hue = np.minimum((hue_order(rgb) * HUES).astype(np.int64), HUES - 1)
    return np.bincount(level * HUES + hue, minlength=levels * HUES).reshape(levels, HUES)


def sorted_shares(counts: np.ndarray, width: int, least_cells: int = 1) -> np.ndarray:
    """(level, width): the sort key in 0..1 at evenly spaced ranks of each level's sorted cells.

    ``counts`` is (level, class), for equal classes of the key. Levels with fewer than
    ``least_cells`` are NaN.
    """
    ranks = (np.arange(width) + 0.5) / width
    keys = np.full((len(counts), width), np.nan)
    for level, running in enumerate(np.cumsum(counts, axis=1)):
        if running[-1] >= max(least_cells, 1):
            found = np.searchsorted(running, ranks * running[-1], side="right")
            keys[level] = (found + 0.5) / counts.shape[1]
    return keys


def least_cells(columns: int) -> int:
    """The paper leaves out levels with under 100 cells, which on a small domain is most."""
    return max(1, min(100, columns // 200))
