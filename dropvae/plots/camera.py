"""A parallel projection of the domain, and which cell each pixel sees."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from dropvae.errors import InputError

Edges = tuple[np.ndarray, ...]  # cell edges along x, y and z
CELLS_AT_ONCE = 16_384  # keeps the rasteriser's temporaries in the processor's cache


@dataclass(frozen=True)
class Camera:
    """Where the domain is seen from.

    At azimuth 0 the camera looks along +y with x to its right, and at 90° along -x. A negative
    elevation looks up at the cloud base. Heights are multiplied by ``exaggeration``; by default,
    by the whole number that makes a flat domain about a quarter as high as it is wide.
    """

    azimuth_deg: float = 30.0
    elevation_deg: float = 22.0
    exaggeration: float | None = None

    def __post_init__(self) -> None:
        if not (np.isfinite(self.azimuth_deg) and -90 <= self.elevation_deg <= 90):
            raise InputError(f"expected a finite azimuth and an elevation within ±90°, got {self}")
        if self.exaggeration is not None and not 0 < self.exaggeration < np.inf:
            raise InputError(f"the exaggeration must be positive, got {self.exaggeration}")


@dataclass(frozen=True)
class Projection:
    """A camera pointed at a domain. Screen lengths are in metres from the domain's centre."""

    camera: Camera
    edges_m: Edges

    @cached_property
    def box_m(self) -> np.ndarray:
        """The domain's (3, 2) lower and upper bounds."""
        return np.array([edge[[0, -1]] for edge in self.edges_m])

    @cached_property
    def exaggeration(self) -> float:
        x, y, z = np.diff(self.box_m)[:, 0]
        return self.camera.exaggeration or max(1, round(max(x, y) / z / 4))

    @cached_property
    def basis(self) -> np.ndarray:
        """Unit vectors to the right, upwards and away from the camera, as rows."""
        angles = np.radians([self.camera.azimuth_deg, self.camera.elevation_deg])
        # Rounded, so that a view along an axis is exactly parallel to the faces.
        (sin_a, sin_e), (cos_a, cos_e) = np.round([np.sin(angles), np.cos(angles)], 9)
        return np.array(
            [
                [cos_a, sin_a, 0],
                [-sin_a * sin_e, cos_a * sin_e, cos_e],
                [-sin_a * cos_e, cos_a * cos_e, -sin_e],
            ]
        )

    def to_screen(self, points_m: np.ndarray) -> np.ndarray:
        """Turn (..., 3) positions into distances to the right, upwards and away."""
        return ((points_m - self.box_m.mean(axis=1)) * [1, 1, self.exaggeration]) @ self.basis.T

    @cached_property
    def size_m(self) -> np.ndarray:
        """The width and height of the domain on the screen, which a picture fills exactly."""
        return np.ptp(self.to_screen(np.array(list(product(*self.box_m))))[:, :2], axis=0)

    def picture_shape(self, pixels: int) -> tuple[int, int]:
        """Rows and columns of a picture whose longer side has this many pixels."""
        width, height = np.maximum(1, np.rint(self.size_m / self.size_m.max() * pixels))
        return int(height), int(width)


@dataclass(frozen=True)
class Sight:
    """What each (row, column) of a picture sees. Row 0 is at the top."""

    cell: np.ndarray  # flat index of the nearest filled cell, -1 where there is none
    face: np.ndarray  # the axis, 0 to 2, through whose face the ray enters that cell
    depth_m: np.ndarray  # how far behind the domain's centre it does so


def look(filled: np.ndarray, projection: Projection, shape: tuple[int, int]) -> Sight:
    """Find the nearest of the opaque (x, y, z) cells behind the centre of each pixel.

    Once every axis is turned to run towards the camera, no index falls as a ray approaches it.
    The nearest of the cells that cover a pixel is then the one with the highest flat index, so an
    integer maximum settles occlusion exactly, on stretched grids too.
    """
    height, width = shape
    (cos_a, sin_a, _), _, (_, _, down) = projection.basis
    turn = np.where([sin_a > 0, cos_a < 0, down < 0], 1, -1)
    scale = turn * [1, 1, projection.exaggeration]
    edges = tuple(
        ((edge - (edge[0] + edge[-1]) / 2) * factor)[::step].astype(np.float32)
        for edge, factor, step in zip(projection.edges_m, scale, turn, strict=True)
    )
    basis = (projection.basis * turn).astype(np.float32)
    pixel_m = (projection.size_m / [width, height]).astype(np.float32)

    nearest = np.full((width, height), -1, dtype=np.int32)
    exposed = _exposed(filled[:: turn[0], :: turn[1], :: turn[2]])
    for start in range(0, len(exposed), CELLS_AT_ONCE):
        _cover(nearest, exposed[start : start + CELLS_AT_ONCE], edges, basis, pixel_m)

    nearest = nearest.T[:: -turn[2]]  # from below, the turned domain is upside down
    seen = nearest >= 0
    row, column = np.nonzero(seen)
    right = (column.astype(np.float32) - (width - 1) / 2) * pixel_m[0]
    up = ((height - 1) / 2 - row.astype(np.float32)) * pixel_m[1]
    index = _unravel(nearest[seen], filled.shape)
    x, y, z = (
        _travel(edge[1:].take(i) - right * r - up * u, away, -np.inf)
        for edge, i, (r, u, away) in zip(edges, index, basis.T, strict=True)
    )
    i, j, k = (i if t > 0 else n - 1 - i for i, t, n in zip(index, turn, filled.shape, strict=True))
    sight = Sight(nearest.copy(), np.zeros(shape, np.int8), np.zeros(shape, np.float32))
    sight.cell[seen] = (i * filled.shape[1] + j) * filled.shape[2] + k
    sight.depth_m[seen] = depth = np.maximum(np.maximum(x, y), z)
    sight.face[seen] = np.where(depth == z, np.int8(2), depth == y)
    return sight


def _exposed(filled: np.ndarray) -> np.ndarray:
    """Flat indices of the filled cells that lack a neighbour after them along some axis."""
    filled = np.ascontiguousarray(filled)
    flat, levels = filled.ravel(), filled.shape[2]
    hidden = np.zeros_like(filled)
    plane = filled[0].size
    inner = hidden.ravel()[:-plane]
    np.logical_and(flat[plane:], flat[levels:][: len(inner)], out=inner)
    inner &= flat[1:][: len(inner)]
    hidden[:, -1] = hidden[:, :, -1] = False
    return np.flatnonzero(np.greater(filled, hidden, out=hidden)).astype(np.int32)


def _unravel(flat: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """As np.unravel_index, which takes several times as long."""
    column = flat // shape[2]
    i = column // shape[1]
    return i, column - i * shape[1], flat - column * shape[2]


def _cover(
    nearest: np.ndarray, cells: np.ndarray, edges: Edges, basis: np.ndarray, pixel_m: np.ndarray
) -> None:
    """Raise each (column, row from below) pixel to the highest of the cells that cover it."""
    width, height = nearest.shape
    index = _unravel(cells, tuple(len(edge) - 1 for edge in edges))
    (x0, x1), (y0, y1), (z0, z1) = (
        (edge.take(i), edge[1:].take(i)) for edge, i in zip(edges, index, strict=True)
    )
    (right_x, right_y, _), up, away = basis
    # The corners beside the nearest one bound a cell on the screen.
    sides = x0 * right_x + y1 * right_y, x1 * right_x + y0 * right_y
    owner, column = _pixels_between(np.minimum(*sides), np.maximum(*sides), pixel_m[0], width)

    # A column of pixels is a vertical plane, which cuts a rectangle out of each cell that it meets.
    right = (column.astype(np.float32) - (width - 1) / 2) * pixel_m[0]
    ahead_x, ahead_y = -abs(right_y), -abs(right_x)
    x, y = right * right_x, right * right_y
    near = np.maximum(
        _travel(x1.take(owner) - x, ahead_x, -np.inf), _travel(y1.take(owner) - y, ahead_y, -np.inf)
    )
    far = np.minimum(
        _travel(x0.take(owner) - x, ahead_x, np.inf), _travel(y0.take(owner) - y, ahead_y, np.inf)
    )
    low = near * -away[2] + z0.take(owner) * abs(up[2])
    high = far * -away[2] + z1.take(owner) * abs(up[2])
    cut, row = _pixels_between(low, high, pixel_m[1], height)
    np.maximum.at(nearest.ravel(), (column * height).take(cut) + row, cells.take(owner).take(cut))


def _travel(gap_m: np.ndarray, rate: float, if_parallel: float) -> np.ndarray:
    """How far a ray goes to reach a face."""
    return gap_m / rate if rate else np.full_like(gap_m, if_parallel)


def _pixels_between(
    low_m: np.ndarray, high_m: np.ndarray, pixel_m: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Every (interval, pixel) pair in which the interval holds the pixel's centre."""
    first, stop = (
        np.ceil(end / pixel_m + (count - 1) / 2).clip(0, count).astype(np.intp)
        for end in (low_m, high_m)
    )
    lengths = np.maximum(stop - first, 0)
    interval = np.repeat(np.arange(len(first)), lengths)
    return interval, np.arange(len(interval)) + (first + lengths - lengths.cumsum()).take(interval)
