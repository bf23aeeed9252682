"""The cloud field as opaque cells in their latent colours, drawn without OpenGL."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from PIL import Image
from scipy import ndimage

from dropvae.analysis.faces import cell_edges_m
from dropvae.errors import InputError
from dropvae.grid import Grid
from dropvae.plots.camera import Camera, Projection, Sight, look

Kind = Literal["oblique", "top", "side", "slice"]
Axis = Literal["x", "y", "z"]
MAX_CELLS = 2**25  # 640×640×75 fits; a cell takes 5 bytes, and 2 more while it is drawn
DARKEST = 0.55  # shading scales R, G and B alike and never below this, so hues stay true
DEFAULT_CAMERA = Camera()


def camera_for(kind: Kind, camera: Camera, along: Axis) -> Camera:
    """The camera of a kind of view. Sides and slices are seen along an axis, not mirrored."""
    if kind not in get_args(Kind) or along not in get_args(Axis):
        raise InputError(
            f"expected one of the views {get_args(Kind)} along x, y or z, got {kind!r}, {along!r}"
        )
    if kind == "oblique":
        return camera
    azimuth, elevation = {"x": (90, 0), "y": (0, 0), "z": (0, 90)}["z" if kind == "top" else along]
    return replace(camera, azimuth_deg=azimuth, elevation_deg=elevation)


class Volume:
    """The colours of one snapshot's cloudy cells, gathered block by block.

    A grid of more than ``max_cells`` is coarsened by whole factors. A coarse cell is cloudy where
    any part is, and takes the colour of its lowest cloudy part: a mixture of two colours would
    stand for a spectrum that is not there.
    """

    def __init__(self, grid: Grid, *, max_cells: int = MAX_CELLS) -> None:
        self.grid = grid
        self.factor = np.ones(3, dtype=np.int32)
        while np.prod(shape := -(-np.array(grid.shape) // self.factor)) > max(max_cells, 1):
            self.factor[shape.argmax()] += 1
        self._edges_m = tuple(
            np.append(edge[:-1:factor], edge[-1])
            for edge, factor in zip(cell_edges_m(grid), self.factor, strict=True)
        )
        self._filled = np.zeros(shape, dtype=bool)
        self._colour = np.zeros(shape, dtype="<u4")  # bytes R, G, B and the part's rank

    def add(self, index: np.ndarray, rgb: np.ndarray) -> None:
        """Add cells at (cell, 3) grid positions, with (cell, 3) colours in 0..1 or as uint8."""
        if index.ndim != 2 or index.shape[1] != 3 or rgb.shape != index.shape:
            raise InputError(f"expected two (cell, 3) arrays, got {index.shape} and {rgb.shape}")
        try:
            flat = np.ravel_multi_index(tuple(index.T), self.grid.shape)
        except ValueError:
            raise InputError(f"a cell lies outside the grid of {self.grid}") from None
        colour = np.empty((len(index), 4), dtype=np.uint8)
        colour[:, 3] = 255
        for channel, values in enumerate(rgb.T):
            colour[:, channel] = values if rgb.dtype == np.uint8 else values.clip(0, 1) * 255 + 0.5
        if self.factor.max() > 1:
            coarse = tuple(i // factor for i, factor in zip(index.T, self.factor, strict=True))
            flat = np.ravel_multi_index(coarse, self._filled.shape)
            part = tuple(i % factor for i, factor in zip(index.T, self.factor, strict=True))
            rank = np.ravel_multi_index(part[::-1], tuple(self.factor[::-1]))
            colour[:, 3] = 255 - rank.clip(max=254)
            np.maximum.at(self._colour.ravel(), flat, colour.view("<u4")[:, 0])
        else:
            self._colour.ravel()[flat] = colour.view("<u4")[:, 0]
        self._filled.ravel()[flat] = True

    def view(
        self,
        kind: Kind = "oblique",
        *,
        camera: Camera = DEFAULT_CAMERA,
        along: Axis = "y",
        at_m: float | None = None,
        pixels: int = 1200,
        shaded: bool = True,
    ) -> np.ndarray:
        """A (row, column, RGBA) uint8 picture, transparent in clear air, for `draw_view`.

        Parameters
        ----------
        kind
            "oblique" from the camera, "top" from above, "side" along an axis, or an unshaded
            "slice" across that axis.
        at_m
            Where a slice cuts the axis. By default, in the middle of the domain.
        pixels
            The length of the picture's longer side.
        shaded
            Without shading and shadow, each pixel has the very colour of its cell.
        """
        projection = Projection(camera_for(kind, camera, along), self._edges_m)
        shape = projection.picture_shape(pixels)
        if kind == "slice":
            return self._slice("xyz".index(along), at_m, shape)
        sight = look(self._filled, projection, shape)
        seen = sight.cell >= 0
        picture = np.zeros(shape, dtype="<u4")
        if shaded and kind == "oblique" and 0 < camera.elevation_deg < 90:
            picture |= self._shadow(projection, shape).astype("<u4") << 24
        colour = _channels(self._colour.ravel().take(sight.cell[seen]))
        light = _light(sight, projection)[seen] if shaded else 1
        for channel in colour.T[:3]:
            channel[:] = channel * light + 0.5
        colour[:, 3] = 255
        picture[seen] = colour.view("<u4")[:, 0]
        return _channels(picture)

    def cell_at(self, camera: Camera, pixels: int, down: float, across: float) -> np.ndarray | None:
        """The grid position whose colour an oblique view shows at these shares of its sides."""
        if not (0 <= down < 1 and 0 <= across < 1):
            return None
        projection = Projection(camera, self._edges_m)
        cells = look(self._filled, projection, projection.picture_shape(pixels)).cell
        flat = cells[int(down * cells.shape[0]), int(across * cells.shape[1])]
        if flat < 0:
            return None
        part = np.unravel_index(255 - (self._colour.flat[flat] >> 24), tuple(self.factor[::-1]))
        return self.factor * np.array(np.unravel_index(flat, self._filled.shape)) + part[::-1]

    def _slice(self, axis: int, at_m: float | None, shape: tuple[int, int]) -> np.ndarray:
        edges = list(self._edges_m)
        cut = edges.pop(axis)
        at_m = (cut[0] + cut[-1]) / 2 if at_m is None else at_m
        if not cut[0] <= at_m <= cut[-1]:
            raise InputError(
                f"cannot slice at {'xyz'[axis]} = {at_m:g} m: "
                f"the domain runs from {cut[0]:g} to {cut[-1]:g} m"
            )
        plane = self._colour.take(np.searchsorted(cut[1:-1], at_m, side="right"), axis=axis)
        column, row = (
            np.searchsorted(edge, edge[0] + (np.arange(n) + 0.5) / n * np.ptp(edge)) - 1
            for edge, n in zip(edges, shape[::-1], strict=True)
        )
        picture = plane[column[None, :], row[::-1, None]]
        picture[picture > 0] |= 0xFF000000
        return _channels(picture)

    def _shadow(self, projection: Projection, shape: tuple[int, int]) -> np.ndarray:
        """The opacity of the shadow straight below each cloud, which shows where it stands."""
        cover = ndimage.gaussian_filter(self._filled.any(axis=2) * np.uint8(44), 0.6)
        (x0, x1), (y0, y1), (floor, _) = projection.box_m
        corners = np.array([[x0, y0, floor], [x1, y0, floor], [x0, y1, floor]])
        share = projection.to_screen(corners)[:, :2] / projection.size_m * [1, -1] + 0.5
        pixel = share * shape[::-1]
        source = [[0, 0], [0, cover.shape[0]], [cover.shape[1], 0]]
        affine = np.linalg.solve(np.column_stack([pixel, np.ones(3)]), source).T.ravel()
        return np.asarray(
            Image.fromarray(cover).transform(
                shape[::-1], Image.Transform.AFFINE, affine.tolist(), Image.Resampling.BILINEAR
            )
        )


def _channels(packed: np.ndarray) -> np.ndarray:
    return packed[..., None].view(np.uint8)


def _light(sight: Sight, projection: Projection) -> np.ndarray:
    """Each pixel's brightness: faces lit from the upper left, and hollows darkened."""
    right, _, away = projection.basis
    faces = 0.84 + 0.11 * right * np.sign(away) + 0.16 * away**8
    faces[2] = 1.0 if away[2] < 0 else 0.9
    light = faces.clip(max=1).astype(np.float32).take(sight.face)

    # What lies behind the mean depth of its surroundings gets less of the sky's light.
    seen = sight.cell >= 0
    height, width = seen.shape
    pixel_m = float(projection.size_m[0]) / width
    depth, weight = Image.fromarray(sight.depth_m), Image.fromarray(seen.astype(np.float32))
    cell_m = float(np.diff(projection.edges_m[0]).mean())
    for reach_m, strength in ((1.2 * cell_m, 0.17), (5 * cell_m, 0.14)):
        step = max(1, round(reach_m / pixel_m / 2))
        total, share = (
            ndimage.gaussian_filter(np.asarray(image.reduce(step)), reach_m / pixel_m / step / 2)
            for image in (depth, weight)
        )
        around = Image.fromarray(total / np.maximum(share, 1e-6)).resize(
            (width, height), Image.Resampling.BILINEAR, (0, 0, width / step, height / step)
        )
        behind = np.maximum(sight.depth_m - np.asarray(around), 0)
        light *= 1 - strength * behind / (behind + reach_m / 2)
    return light.clip(DARKEST, 1)
