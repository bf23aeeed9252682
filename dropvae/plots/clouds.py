"""Figures and films from the kept pictures of the cloud field: the paper's Figure 1."""

import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont
from scipy.spatial import KDTree

from dropvae.analysis.pathway import Pathway
from dropvae.grid import Grid
from dropvae.plots.composition import draw_composition
from dropvae.plots.domain import draw_view
from dropvae.plots.latent import progress_bar
from dropvae.plots.style import PROGRESS, clock, new_figure, panels, short, styled
from dropvae.plots.views import Views
from dropvae.threads import threaded

_BLANK = np.zeros((2, 2, 4), np.uint8)
FRAME_MS = 400


def _panel_in(views: Views, width_in: float) -> tuple[float, float]:
    width, height = views.image("oblique").size
    return width_in, width_in * min(height / width, 1.2) * 0.85 + 0.5


@styled()
def plot_clouds(runs: Mapping[str, Sequence[Views]], ax: Any = None) -> Figure:
    """The cloud field in latent colours: a row for each run and a column for each of its views."""
    return _cloud_grid(runs, ax, lambda views: np.asarray(views.image("oblique")))


@styled()
def plot_clouds_by_progress(
    runs: Mapping[str, Sequence[Views]],
    pathway: Pathway,
    latent: np.ndarray,
    rgb: np.ndarray,
    ax: Any = None,
) -> Figure:
    """The same in colour-blind-safe colours of progress.

    Each pixel takes the progress of the cell, among some (cell, 3) latents and their colours,
    whose colour is nearest to its own.
    """
    tree = KDTree(rgb * 255, balanced_tree=False)

    def recolour(views: Views) -> np.ndarray:
        shaded, true = np.array(views.image("oblique")), np.asarray(views.image("unshaded"))
        seen = true[..., 3] > 0
        colours, pixel = np.unique(true[seen].view(np.uint32)[:, 0], return_inverse=True)
        cell = tree.query(colours[:, None].view(np.uint8)[:, :3])[1]
        light = shaded[seen, :3].sum(axis=1) / np.maximum(true[seen, :3].sum(axis=1), 1)
        progress = PROGRESS(pathway.progress(latent[cell]), bytes=True)
        shaded[seen, :3] = progress[pixel, :3] * np.minimum(light, 1)[:, None]
        return shaded

    figure = _cloud_grid(runs, ax, recolour)
    progress_bar(figure, figure.axes if ax is None else ax, pathway)
    return figure


def _cloud_grid(
    runs: Mapping[str, Sequence[Views]], ax: Any, picture: Callable[[Views], np.ndarray]
) -> Figure:
    first = next(iter(runs.values()))[0]
    size_in = _panel_in(first, max(3.4, first.image("oblique").width / 220))
    figure, axes = panels(ax, len(runs), max(map(len, runs.values())), size_in)
    for row, (name, snapshots) in zip(axes, runs.items(), strict=True):
        for panel, views in zip(row, snapshots, strict=False):
            title = f"{short(name)}, {clock(views.time_s)}"
            draw_view(picture(views), views.grid, "oblique", panel, title=title, fontsize=8)
    return figure


@styled()
def plot_sections(runs: Mapping[str, Views], ax: Any = None) -> Figure:
    """A row for each run: from above, from the side, and a slice through its rainiest plane."""
    figure, axes = panels(ax, len(runs), 3, (3.3, 2.5))
    for (top, side, cut), (name, views) in zip(axes, runs.items(), strict=True):
        title = f"{short(name)}, {clock(views.time_s)}"
        draw_view(np.asarray(views.image("top")), views.grid, "top", top, title=title)
        draw_view(np.asarray(views.image("side")), views.grid, "side", side, title="from the side")
        title = f"slice at y = {views.slice_y_m / 1000:g} km"
        draw_view(np.asarray(views.image("slice")), views.grid, "slice", cut, title=title)
        for panel in (top, side, cut):
            panel.locator_params(nbins=4)
    return figure


class Backdrop:
    """Axes drawn once, into which any number of frames' pictures are pasted."""

    def __init__(self, figure: Figure) -> None:
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        self._paper = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        self._boxes = [ax.images[0].get_window_extent() for ax in figure.axes]

    def frame(self, pictures: Iterable[Image.Image | None]) -> Image.Image:
        """One picture for each axes, or None to leave it empty."""
        frame = self._paper.copy()
        for picture, box in zip(pictures, self._boxes, strict=True):
            if picture is not None:
                size = (max(round(box.width), 1), max(round(box.height), 1))
                fitted = picture.resize(size, Image.Resampling.BOX)
                frame.paste(fitted, (round(box.x0), frame.height - round(box.y1)), fitted)
        return frame


@styled()
def snapshot_backdrop(grid: Grid) -> Backdrop:
    """Room for the oblique, top and side views of a snapshot, and for its composition."""
    figure = new_figure(10.4, 6)
    axes = figure.subplot_mosaic("AABC;AADD", height_ratios=[5, 4])
    draw_view(_BLANK, grid, "oblique", axes["A"])
    draw_view(_BLANK, grid, "top", axes["B"], title="from above")
    draw_composition(_BLANK, grid, axes["C"])
    axes["C"].set_title("composition")
    draw_view(_BLANK, grid, "side", axes["D"], title="from the side")
    return Backdrop(figure)


@styled()
def animation(
    first: Mapping[str, Views], frames: Iterable[tuple[float, Sequence[Views | None]]]
) -> bytes:
    """A GIF of the runs side by side. ``frames`` gives times, with each run's views then."""
    size_in = _panel_in(next(iter(first.values())), 4)
    figure, axes = panels(None, -(-len(first) // 3), min(len(first), 3), size_in)
    for unused in axes.flat[len(first) :]:
        unused.remove()
    for panel, (name, views) in zip(axes.flat, first.items(), strict=False):
        draw_view(_BLANK, views.grid, "oblique", panel, title=short(name))
    figure.suptitle(" ", fontsize=14)  # room for the time
    backdrop = Backdrop(figure)

    def frame(moment: tuple[float, Sequence[Views | None]]) -> Image.Image:
        time_s, shown = moment
        image = backdrop.frame(views.image("oblique") if views else None for views in shown)
        font = ImageFont.load_default(18)  # each thread its own
        ImageDraw.Draw(image).text((12, 8), clock(time_s), fill="black", font=font)
        return image.quantize(method=Image.Quantize.FASTOCTREE)

    file, images = io.BytesIO(), threaded(frame, frames)
    next(images).save(
        file, "GIF", save_all=True, append_images=images, duration=FRAME_MS, loop=0, optimize=False
    )
    return file.getvalue()
