"""``dropvae inspect``: what a run holds, from one snapshot's headers and a sample of columns."""

import os
import textwrap
from collections.abc import Sequence
from itertools import product

import numpy as np

from dropvae.analysis.cells import cloudy_cells
from dropvae.errors import InputError
from dropvae.sources.discover import find_snapshots
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.stages.footprint import footprint, size_text
from dropvae.stages.settings import CellSettings
from dropvae.store.blocks import Blocks

SAMPLED_SNAPSHOTS = 3
SAMPLED_CELLS = 300_000  # of each, or one of the source's chunks if that is larger


def survey(paths: Sequence[str]) -> str:
    locations = [p if "://" in p else os.path.abspath(os.path.expanduser(p)) for p in paths]  # noqa: PTH100, PTH111
    notes: list[str] = []
    snapshots = find_snapshots(locations, notes.append)
    if not snapshots:
        raise InputError(f"{', '.join(paths)} holds no snapshot yet")
    settings, reader, shares, sampled = CellSettings(), None, [], 0
    for part in np.array_split(np.arange(len(snapshots)), min(SAMPLED_SNAPSHOTS, len(snapshots))):
        if sampled > 4 * SAMPLED_SNAPSHOTS * SAMPLED_CELLS:
            break
        try:
            reader = snapshots[-1 - part[(len(part) - 1) // 2]].open()
            cloudy, cells = _sample(reader, settings.threshold)
        except InputError as error:
            notes.append(str(error))
        else:
            shares.append(cloudy / cells)
            sampled += cells
    if reader is None or not shares:
        raise InputError("\n".join(notes))

    share, count = float(np.mean(shares)), len(snapshots)
    blocks = Blocks.plan(reader.grid, len(reader.bins), reader.tile)
    carried = [name for name in settings.asked if name in reader.variables]
    size = footprint(blocks, len(reader.bins), len(carried), share)
    facts = {
        "layout": ", ".join(dict.fromkeys(snapshot.layout for snapshot in snapshots)),
        "grid": str(reader.grid),
        "bins": str(reader.bins),
        "times": _times(snapshots),
        "variables": ", ".join(sorted(reader.variables)) or "none beside the bins",
        "cloudy": f"{share:.1%} of {sampled:,} sampled cells exceed {settings.threshold:g} kg/kg",
        "disk": f"about {size_text(count * (size.dense_bytes + size.cloudy_bytes))}, or "
        f"{size_text(count * size.cloudy_bytes)} with fields.dense = false",
        "files": f"about {count * (size.dense_files + size.cloudy_files):,}, or "
        f"{count * size.cloudy_files:,} with fields.dense = false",
    }
    return "\n".join(
        textwrap.fill(
            text,
            100,
            initial_indent=f"{name:<11}",
            subsequent_indent=" " * 11,
            break_long_words=False,
            break_on_hyphens=False,
        )
        for name, text in [*facts.items(), *(("note", note) for note in notes)]
    )


def _sample(reader: Reader, threshold: float) -> tuple[int, int]:
    """Cloudy and total cells in patches that are spread over the domain."""
    nx, ny, nz = reader.grid.shape
    width, depth = (tile * -(-16 // tile) for tile in reader.tile)
    corners = list(product(range(0, nx, width), range(0, ny, depth)))
    patches = max(1, SAMPLED_CELLS // (width * depth * nz))
    # A patch as large as a whole paper-size snapshot is cut to what memory takes.
    width, depth = min(width, 160), min(depth, 160)
    cloudy = cells = 0
    for i in np.random.default_rng(0).permutation(len(corners))[:patches]:
        x, y = corners[i]
        dsd, _ = reader.read(slice(x, x + width), slice(y, y + depth))
        cloudy += sum(len(index) for index, _, _ in cloudy_cells(dsd, threshold))
        cells += dsd[0].size
    return cloudy, cells


def _times(snapshots: Sequence[Snapshot]) -> str:
    times = [snapshot.time_s for snapshot in snapshots]
    if len(times) == 1:
        return f"1 snapshot at {times[0]:g} s"
    steps = np.diff(times)
    every = f"{steps.min():g}" + (f" to {steps.max():g}" if np.ptp(steps) > 1e-3 else "")
    return f"{len(times):,} snapshots from {times[0]:g} to {times[-1]:g} s, every {every} s"
