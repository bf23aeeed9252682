"""One look for every figure, and files whose bytes depend only on what is drawn."""

import io
from collections.abc import Iterable, Mapping
from contextlib import _GeneratorContextManager
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from dropvae.files import write_bytes

DPI = 150
# Okabe and Ito's palette, which stays distinct with the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
PROGRESS = matplotlib.colormaps["cividis"]  # made to look alike with and without them
_RC = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "axes.titley": 1.0,  # a fixed place spares measuring every tick for every title
    "font.size": 9,
    "grid.color": "0.85",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "svg.hashsalt": "dropvae",  # otherwise ids in the file are random
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 3}},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}
KINDS = tuple(_OPTIONS)


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Notebooks show a plain Figure only once pyplot is in use."""
        return to_bytes(self, "png")


def styled() -> _GeneratorContextManager[None]:
    """Decorate a plot function with ``@styled()``: it then ignores the user's matplotlibrc."""
    return matplotlib.style.context(["default", _RC])


def text(words: object) -> str:
    """A user's words as a label, in which dollar signs do not start mathtext."""
    return str(words).replace("$", r"\$")


def short(name: str) -> str:
    """A run's name, without its middle if it is too long for a panel."""
    return name if len(name) <= 26 else f"{name[:13]}…{name[-12:]}"


def run_legend(ax: Axes, lines: Iterable[Artist], names: Iterable[str]) -> None:
    legend = ax.legend(lines, [text(short(name)) for name in names], loc="best")
    legend.set_in_layout(False)  # dozens of runs must not squeeze the axes


def clock(time_s: float) -> str:
    """A model time or a duration, such as "1 h 20 min", to the second."""
    minutes, seconds = divmod(round(abs(time_s)), 60)
    parts = {"h": minutes // 60, "min": minutes % 60, "s": seconds}
    words = " ".join(f"{count} {unit}" for unit, count in parts.items() if count)
    return "−" * (time_s <= -1) + (words or "0 min")


def new_figure(width_in: float, height_in: float) -> Figure:
    """An empty figure that pyplot does not know, so it needs no display and no closing."""
    figure = _Figure(figsize=(width_in, height_in), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def figure_of(ax: Axes) -> Figure:
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure


def one_axes(ax: Axes | None, size_in: tuple[float, float] = (5.5, 3.8)) -> tuple[Figure, Axes]:
    """The caller's axes and their figure, or new ones."""
    ax = ax or new_figure(*size_in).add_subplot()
    return figure_of(ax), ax


def panels(
    ax: Any, rows: int, columns: int, size_in: tuple[float, float] = (3.2, 2.6), **sharing: Any
) -> tuple[Figure, np.ndarray]:
    """A (row, column) array of axes: the caller's, or new ones of about ``size_in`` each."""
    if ax is None:
        figure = new_figure(size_in[0] * columns + 0.6, size_in[1] * rows + 0.5)
        return figure, figure.subplots(rows, columns, squeeze=False, **sharing)
    axes = np.asarray(ax, dtype=object)
    if axes.size != rows * columns:
        raise ValueError(f"this plot needs {rows}×{columns} axes, got {axes.size}")
    return figure_of(axes.flat[0]), axes.reshape(rows, columns)


@styled()
def to_bytes(figure: Figure, kind: str, png_text: Mapping[str, str] | None = None) -> bytes:
    """The figure as a png, pdf or svg file."""
    file = io.BytesIO()
    options: dict[str, Any] = _OPTIONS[kind] | ({"metadata": png_text} if kind == "png" else {})
    figure.savefig(file, format=kind, dpi=DPI, **options)
    return file.getvalue()


@styled()
def to_files(
    figure: Figure, kinds: Iterable[str], png_text: Mapping[str, str] | None = None
) -> dict[str, bytes]:
    # Matplotlib would lay out, and draw twice, for each format.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    return {kind: to_bytes(figure, kind, png_text) for kind in kinds}


def save(figure: Figure, path: Path, formats: Iterable[str] = ("pdf",)) -> bytes:
    """Write ``path`` as PNG and the vector formats beside it. Returns the PNG."""
    files = to_files(figure, dict.fromkeys(["png", *formats]))
    for kind, data in files.items():
        write_bytes(path.with_suffix(f".{kind}"), data)
    return files["png"]
