"""The domain's box and axes around a picture of the cloud field."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dropvae.analysis.faces import cell_edges_m
from dropvae.grid import Grid
from dropvae.plots.camera import Camera, Projection
from dropvae.plots.style import one_axes, styled
from dropvae.plots.volume import DEFAULT_CAMERA, Axis, Kind, camera_for

FLOOR, WALL, LINE, INK = "#eceff3", "#f8f9fb", "#d3d8df", "#3c434d"


@dataclass(frozen=True)
class Ruler:
    """One axis along an edge of the box, in screen metres."""

    label: str
    ends: np.ndarray  # (2, 2)
    ticks: np.ndarray  # (tick, 2)
    numbers: list[str]
    outward: np.ndarray  # (2,) unit vector from the edge to its labels
    tilt_deg: float  # turns a label, anticlockwise, to run along the edge


@dataclass(frozen=True)
class Frame:
    """The three faces of the box that lie behind the cloud, in screen metres."""

    walls: np.ndarray  # (3, 4, 2): across x, across y, and the floor or lid
    lines: np.ndarray  # (line, 2, 2): grid lines on the walls
    rulers: list[Ruler]


def frame_of(projection: Projection, *, ticks: int = 8) -> Frame:
    """Lay out the box, with at most ``ticks`` steps along an axis as long as the picture."""
    box = projection.box_m
    right, _, away = projection.basis
    far, near = (box[range(3), side.astype(int)] for side in (away > 0, away <= 0))

    def at(base: np.ndarray, **changes: float) -> np.ndarray:
        point = [changes.get(name, value) for name, value in zip("xyz", base, strict=True)]
        return projection.to_screen(np.array(point))[:2]

    walls, lines, rulers = [], [], []
    for axis, name in enumerate("xyz"):
        (p, p_near), (q, q_near) = (("xyz"[n], near[n]) for n in range(3) if n != axis)
        corners = [{}, {p: p_near}, {p: p_near, q: q_near}, {q: q_near}]
        walls.append([at(far, **corner) for corner in corners])

        leftmost = box[range(3), (right < 0).astype(int)]
        base = leftmost if name == "z" else np.array([*near[:2], far[2]])
        ends = np.array([at(base, **{name: end}) for end in box[axis]])
        along = ends[1] - ends[0]
        share = np.hypot(*along) / projection.size_m.max()
        if share < 0.06:  # seen end on
            continue
        low, high = box[axis] / 1000
        locator = MaxNLocator(max(2, round(ticks * share**0.5)), steps=[1, 2, 5, 10])
        marks_km = [km for km in locator.tick_values(low, high) if low - 1e-9 <= km <= high + 1e-9]
        for km in marks_km:
            mark = {name: km * 1000}
            lines += [[at(far, **mark), at(far, **mark, **corners[n])] for n in (1, 3)]
        if name == "y":  # where it meets x, their two numbers would read as one
            marks_km = [km for km in marks_km if abs(km - near[1] / 1000) > 0.04 * (high - low)]
        normal = np.array([along[1], -along[0]]) / np.hypot(*along)
        rulers.append(
            Ruler(
                _label(name, projection),
                ends,
                np.array([at(base, **{name: km * 1000}) for km in marks_km]),
                [f"{km + 0:g}" for km in marks_km],
                normal * np.sign(normal @ ends.mean(axis=0)),
                90.0 if name == "z" else float(np.degrees(np.arctan2(*normal[::-1])) % 180 - 90),
            )
        )
    return Frame(np.array(walls), np.array(lines), rulers)


def _label(name: str, projection: Projection) -> str:
    stretched = name == "z" and projection.exaggeration != 1
    return f"{name} (km, ×{projection.exaggeration:g})" if stretched else f"{name} (km)"


@styled()
def draw_view(
    image: np.ndarray,
    grid: Grid,
    kind: Kind = "oblique",
    ax: Axes | None = None,
    *,
    camera: Camera = DEFAULT_CAMERA,
    along: Axis = "y",
    title: str = "",
    fontsize: float = 9,
) -> Figure:
    """Put a picture from `Volume.view`, of the same kind, camera and axis, in its domain."""
    projection = Projection(camera_for(kind, camera, along), cell_edges_m(grid))
    width_in, height_in = 7 * projection.size_m / projection.size_m.max()
    figure, ax = one_axes(ax, (width_in + 1, height_in + 0.9))
    if kind == "oblique":
        _draw_box(ax, image, projection, fontsize)
    else:
        across, up = (name for name in "xyz" if name != ("z" if kind == "top" else along))
        left, right, bottom, top = projection.box_m[["xyz".index(across), "xyz".index(up)]].flat
        ax.imshow(
            image,
            extent=(left / 1000, right / 1000, bottom / 1000, top / 1000),
            aspect=projection.exaggeration if up == "z" else 1,
        )
        ax.set_facecolor(WALL)
        ax.set_xlabel(_label(across, projection), fontsize=fontsize)
        ax.set_ylabel(_label(up, projection), fontsize=fontsize)
        ax.tick_params(labelsize=fontsize - 1)
    if title:
        ax.set_title(title, parse_math=False, fontsize=fontsize + 1)
    return figure


def _draw_box(ax: Axes, image: np.ndarray, projection: Projection, fontsize: float) -> None:
    frame = frame_of(projection)
    x, y = projection.size_m / 2
    ax.add_collection(
        PolyCollection(
            list(frame.walls), facecolors=[WALL, WALL, FLOOR], edgecolors=LINE, lw=0.8, zorder=0
        )
    )
    ax.add_collection(LineCollection(list(frame.lines), colors=LINE, lw=0.4, zorder=1))
    ax.imshow(image, extent=(-x, x, -y, y), zorder=2)
    for ruler in frame.rulers:
        ax.plot(*ruler.ends.T, color=INK, lw=0.7)
        tick = [(0, 0), tuple(ruler.outward)]
        ax.plot(*ruler.ticks.T, color=INK, ls="", marker=tick, markersize=5, markeredgewidth=0.7)
        texts = [(n, at, 1.1, 0.0) for n, at in zip(ruler.numbers, ruler.ticks, strict=True)]
        texts.append((ruler.label, ruler.ends.mean(axis=0), 2.7, ruler.tilt_deg))
        for text, position, distance, rotation in texts:
            ax.annotate(
                text,
                tuple(position),
                tuple(ruler.outward * distance * fontsize),
                textcoords="offset points",
                rotation=rotation,
                ha="center",
                va="center",
                color=INK,
                fontsize=fontsize if text == ruler.label else fontsize - 1,
            )
    margin = 0.02 * max(x, y)
    ax.set(xlim=(-x - margin, x + margin), ylim=(-y - margin, y + margin))
    ax.set_axis_off()
