"""Encode: the latents and colours of each snapshot's cells, on the simulation's grid."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from dropvae.cluster.pool import Pool
from dropvae.model.saved import Model
from dropvae.progress import progress
from dropvae.stages.pieces import Study
from dropvae.store.cells import SnapshotCells
from dropvae.store.commits import Commits
from dropvae.store.latents import LatentStore, write_latents
from dropvae.store.output import Output
from dropvae.store.series import Layout, Record


def stale_latents(
    store: LatentStore, snapshots: Sequence[SnapshotCells], model: Model
) -> tuple[list[SnapshotCells], set[float]]:
    """The snapshots to encode, and the times whose latents stand for no present cells."""
    usable = store.records and snapshots and store.layout.fits(_layout(snapshots[0], model))
    done = {(r.time_s, r.fingerprint, r.threshold) for r in store.records} if usable else set()
    missing = [
        s for s in snapshots if (s.record.time_s, s.record.digest, s.record.threshold) not in done
    ]
    return missing, store.by_time().keys() - {s.record.time_s for s in snapshots}


def encode(output: Output, study: Study, model: Model, pool: Pool) -> None:
    staged = []
    for run, snapshots in study.items():
        store = output.latents(run)
        missing, orphans = stale_latents(store, snapshots, model)
        store.commit([], drop=orphans)
        if missing:
            model.check_bins(missing[0].layout.bins, f"run {run}")
            store.prepare(_layout(missing[0], model))  # which empties a store of another model
            staged += [(store, snapshot, store.stage()) for snapshot in missing]
    if not staged:
        return
    tasks = ((snapshot, model, store.layout, folder) for store, snapshot, folder in staged)
    pool.start()
    with (
        progress("encode", len(staged), "snapshots") as advance,
        Commits() as commits,
        closing(pool.map("encode", encode_snapshot, tasks)) as digests,
    ):
        for (store, snapshot, folder), digest in zip(staged, digests, strict=True):
            cells = snapshot.record
            record = Record(
                cells.time_s, cells.source, cells.digest, digest, threshold=cells.threshold
            )
            commits.add(store, record, folder)
            advance(1)


def encode_snapshot(snapshot: SnapshotCells, model: Model, layout: Layout, folder: Path) -> str:
    def blocks() -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        for block in snapshot.cloudy_blocks:
            latent = np.concatenate([model.encode_unit(rows) for rows in snapshot.spectra(block)])
            yield block, snapshot.index(block), latent, model.rgb(latent)

    return write_latents(layout, folder, blocks())


def _layout(snapshot: SnapshotCells, model: Model) -> Layout:
    cells = snapshot.layout
    return Layout(cells.grid, cells.bins, cells.blocks, model=model.fingerprint)
