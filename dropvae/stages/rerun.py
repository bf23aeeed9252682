"""Telling a simulation that was started again from one that is being purged as it runs."""

from collections.abc import Mapping

import numpy as np

from dropvae.analysis.cells import cloudy_cells
from dropvae.errors import InputError
from dropvae.sources.protocol import Snapshot
from dropvae.store.cells import CellStore, SnapshotCells


def why_mixed(store: CellStore, present: Mapping[float, Snapshot]) -> str:
    """Why these snapshots cannot join the stored ones; empty if they can.

    The sign is a snapshot with new values in its old place, ahead of a purged result that is
    older than every snapshot. Only then is a block of a source read.
    """
    stored = store.snapshots()
    rewritten = [
        cells
        for cells in stored
        if (new := present.get(cells.record.time_s))
        and new.location == cells.record.source
        and new.fingerprint != cells.record.fingerprint
    ]
    if not rewritten:
        return ""
    oldest_s = min(snapshot.modified_s for snapshot in present.values())
    left = [
        record.time_s
        for record in store.records[rewritten[0].slot :]
        if record.time_s not in present and record.modified_s < oldest_s
    ]
    if not left:
        return ""
    for cells in sorted(rewritten, key=lambda cells: -cells.record.cloudy_cells):
        try:
            if _has_same_cells(present[cells.record.time_s], cells):
                return ""  # only touched or copied back
        except InputError:
            continue  # it will fail or wait by itself
        return (
            f"the simulation seems to have been started again: {cells.record.source} has new "
            f"values at {cells.record.time_s:g} s, and {store.path} holds older results for "
            f"{left[-1]:g} s, which the source no longer has. Give the new simulation another "
            "name or output folder"
        )
    return ""


def _has_same_cells(snapshot: Snapshot, cells: SnapshotCells) -> bool:
    """Judged by the cloudiest block."""
    reader, record = snapshot.open(), cells.record
    if not reader.grid.matches(cells.layout.grid):
        return False
    block = int(np.argmax(record.counts))
    dsd, _ = reader.read(*cells.layout.blocks.slices(block))
    masses = [mass for _, _, mass in cloudy_cells(dsd, record.threshold or 0.0)]
    if not masses or not record.cloudy_cells:
        return not masses and not record.cloudy_cells
    return np.array_equal(np.concatenate(masses), cells.scalars(block, ["mass"])[0])
