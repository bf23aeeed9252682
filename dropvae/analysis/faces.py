"""Where cells begin and end."""

import numpy as np

from dropvae.grid import Grid


def cell_edges_m(grid: Grid) -> tuple[np.ndarray, ...]:
    """The faces between cells along each axis, halfway between their centres."""
    edges = []
    for axis, step in zip(grid.axes, grid.spacing_m, strict=True):
        steps = np.diff(axis) if len(axis) > 1 else np.array([step])
        padded = np.concatenate([[axis[0] - steps[0]], axis, [axis[-1] + steps[-1]]])
        edges.append((padded[:-1] + padded[1:]) / 2)
    return tuple(edges)
