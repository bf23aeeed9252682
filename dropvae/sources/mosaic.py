"""Placing tiles by their own coordinates, and telling whether any is missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dropvae.errors import IncompleteError, InputError
from dropvae.grid import Grid
from dropvae.sources.reader import Region


@dataclass(frozen=True)
class Header:
    path: str
    grid: Grid
    time_s: float

    @property
    def name(self) -> str:
        return Path(self.path).name


@dataclass(frozen=True)
class Extent:
    """What is known of the domain from elsewhere. Tiles cannot tell that their last row is lost."""

    columns: tuple[int, int] = (0, 0)  # from the simulation's input.json
    last_tile: Header | None = None  # of a snapshot in the same folder that has more tiles


def assemble(headers: Sequence[Header], extent: Extent) -> tuple[Grid, list[Region]]:
    """The whole grid, and each tile's columns in it."""
    first = headers[0]
    time_s = Counter(header.time_s for header in headers).most_common(1)[0][0]
    for header in headers:
        if not np.array_equal(header.grid.z_m, first.grid.z_m):
            raise InputError(f"the tiles {first.name} and {header.name} have different heights")
        if abs(header.time_s - time_s) > 1e-3:
            raise InputError(
                f"the tile {header.name} is from {header.time_s:g} s, others from {time_s:g} s"
            )
    (x_m, xs), (y_m, ys) = _place(headers, 0), _place(headers, 1)
    regions = list(zip(xs, ys, strict=True))
    owner = np.full((len(x_m), len(y_m)), -1, np.int32)
    for k, region in enumerate(regions):
        if (other := owner[region].max()) >= 0:
            raise InputError(f"the tiles {headers[other].name} and {headers[k].name} overlap")
        owner[region] = k

    ranks = {int(Path(header.path).stem) for header in headers}
    if absent := [rank for rank in range(min(max(ranks), len(ranks) + 5)) if rank not in ranks]:
        names = ", ".join(f"{rank}{Path(first.path).suffix}" for rank in absent[:5])
        raise IncompleteError(f"missing tile {names}{' and more' if len(absent) > 5 else ''}")
    if (owner < 0).any():
        i, j = np.argwhere(owner < 0)[0]
        raise IncompleteError(f"missing tile: no file holds X = {x_m[i]:g} m, Y = {y_m[j]:g} m")
    _check_extent(x_m, y_m, extent)

    grid = Grid(x_m, y_m, first.grid.z_m)
    if first.path.endswith(".h5"):
        dx, dy, _ = grid.spacing_m
        dx, dy = (dx if len(x_m) > 1 else dy), (dy if len(y_m) > 1 else dx)
        grid = Grid(_without_halo(x_m, dx), _without_halo(y_m, dy), grid.z_m)
    return grid, regions


def _place(headers: Sequence[Header], axis: int) -> tuple[np.ndarray, list[slice]]:
    own = [header.grid.axes[axis] for header in headers]
    whole = np.unique(np.concatenate(own))
    whole = whole[np.diff(whole, prepend=-np.inf) > 1e-3]  # ranks may differ in their last bits
    parts = []
    for header, values in zip(headers, own, strict=True):
        start, last = whole.searchsorted(values[[0, -1]], "right") - 1
        if last - start + 1 != len(values):
            raise InputError(f"the tile {header.name} overlaps others that lie on another grid")
        parts.append(slice(int(start), int(last) + 1))
    return whole, parts


def _check_extent(x_m: np.ndarray, y_m: np.ndarray, extent: Extent) -> None:
    for axis, (letter, values) in enumerate((("X", x_m), ("Y", y_m))):
        steps = np.diff(values)
        if steps.size and steps.max() > 1.5 * steps.min():
            raise IncompleteError(f"missing tiles after {letter} = {values[steps.argmax()]:g} m")
        if len(values) < extent.columns[axis]:
            raise IncompleteError(
                f"missing tiles: they cover {len(values)} cells in {letter}, "
                f"but input.json says {extent.columns[axis]}"
            )
        if (other := extent.last_tile) and other.grid.axes[axis][-1] > values[-1] + 1e-3:
            raise IncompleteError(
                f"missing tiles after {letter} = {values[-1]:g} m, where {other.path} lies"
            )


def _without_halo(values: np.ndarray, step: float) -> np.ndarray:
    """The per-node writer takes its coordinates a halo too early, so that they start below zero."""
    return values + step * np.ceil(-values[0] / step - 1e-6) if values[0] < 0 else values
