"""Figure files, drawn only where what they show has changed.

A PNG carries a fingerprint of its plot's arguments, and vouches for the vector files beside it.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

import dask
import matplotlib
from dask.tokenize import tokenize
from matplotlib.figure import Figure
from PIL import Image

from dropvae.cluster.pool import Pool
from dropvae.files import write_bytes
from dropvae.plots.style import KINDS, to_files
from dropvae.progress import progress
from dropvae.version import __version__

_MARK = "dropvae inputs"
_ONE_AT_A_TIME = threading.Lock()  # matplotlib's style is global, and a worker may have threads


@dataclass(frozen=True)
class Drawing:
    path: Path  # of the PNG
    plot: Callable[..., Figure]
    arguments: tuple[Any, ...]
    formats: Sequence[str] = ()

    def mark(self) -> str:
        # Dask takes mappings as unordered, but the order of runs decides panels and colours.
        orders = [list(given) for given in self.arguments if isinstance(given, Mapping)]
        return tokenize(__version__, matplotlib.__version__, self.arguments, orders)


def bring_up_to_date(drawings: Sequence[Drawing], pool: Pool) -> None:
    """Workers draw if there are any: starting them would take as long as it saves."""
    tasks = []
    for drawing in drawings:
        path, wanted = drawing.path, dict.fromkeys(["png", *drawing.formats])
        mark = drawing.mark()
        remove(path, keep=list(wanted) if _mark_of(path) == mark else [])
        if kinds := [kind for kind in wanted if not path.with_suffix(f".{kind}").exists()]:
            tasks.append((drawing, kinds, mark))
    if not tasks:
        return
    results = pool.map("draw", _draw, tasks) if pool.started else starmap(_draw, tasks)
    # Pictures of the cloud field are megabytes, and each goes to a worker once.
    quiet = dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"})
    with quiet, progress("draw", len(tasks), "figures") as advance:
        for (drawing, _, _), files in zip(tasks, results, strict=True):
            for kind, data in files.items():
                write_bytes(drawing.path.with_suffix(f".{kind}"), data)
            advance(1)


def remove(png: Path, keep: Sequence[str] = ()) -> None:
    for kind in KINDS:
        if kind not in keep:
            png.with_suffix(f".{kind}").unlink(missing_ok=True)


def _mark_of(png: Path) -> str | None:
    with suppress(OSError, SyntaxError), Image.open(png, formats=["PNG"]) as image:
        image.verify()
        return image.info.get(_MARK)
    return None


def _draw(drawing: Drawing, kinds: Sequence[str], mark: str) -> dict[str, bytes]:
    with _ONE_AT_A_TIME:
        return to_files(drawing.plot(*drawing.arguments), kinds, {_MARK: mark})
