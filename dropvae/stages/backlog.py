"""Which snapshots of a run need rechunking or extracting, and why. It opens no snapshot."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dropvae.errors import InputError, NoSnapshots
from dropvae.sources.discover import find_snapshots
from dropvae.sources.protocol import Snapshot
from dropvae.sources.snapshots import TiledSnapshot
from dropvae.stages.settings import CellSettings
from dropvae.store.output import Output
from dropvae.store.series import Record


@dataclass(frozen=True)
class Run:
    """A named simulation: where its files lie, or the snapshots of a Dataset."""

    name: str
    locations: tuple[str, ...] = ()
    snapshots: Sequence[Snapshot] | None = None


@dataclass(frozen=True)
class Job:
    """One stale snapshot. An empty reason means that this store is up to date."""

    run: str
    origin: Record  # says which version of the source the results will stand for
    snapshot: Snapshot | None  # None: read the dense copy
    why_fields: str
    why_cells: str
    newest: bool = False
    also_keep: tuple[str, ...] = ()  # variables that the dense copy has now


@dataclass
class Backlog:
    run: str
    locations: tuple[str, ...]  # as the stores record them
    jobs: list[Job] = field(default_factory=list)
    dropped: list[float] = field(default_factory=list)  # times that the config no longer selects
    notes: list[str] = field(default_factory=list)
    error: str = ""  # why this run cannot be listed
    refusal: str = ""  # why going on would spoil finished work
    purged: int = 0

    def up_to_rechunk(self) -> "Backlog":
        return replace(self, jobs=[replace(j, why_cells="") for j in self.jobs if j.why_fields])


def find_backlog(output: Output, run: Run, settings: CellSettings, *, dense: bool) -> Backlog:
    stores = output.fields(run.name), output.cells(run.name)
    fields, cells = (store.by_time() for store in stores)
    known = fields | cells
    recorded = {name for store in stores if store.exists for name in store.layout.locations}
    spellings = {location: _spellings(location, output) for location in run.locations}
    familiar = [location for location, names in spellings.items() if recorded.intersection(names)]
    backlog = Backlog(run.name, tuple(name for names in spellings.values() for name in names))
    try:
        listed = _list(run, familiar, backlog.notes)
    except InputError as error:
        backlog.error = str(error)
        return backlog

    present = {s.time_s: s for s in listed if not _being_purged(s, known.get(s.time_s))}
    absent = [record for time_s, record in known.items() if time_s not in present]
    if run.locations and recorded != set(backlog.locations):
        times = {snapshot.time_s for snapshot in listed}
        backlog.dropped = [r.time_s for r in absent if _deselected(r, times, run.locations)]
    purged = [record for record in absent if record.time_s not in backlog.dropped]
    shared = {s.fingerprint for s in listed} & {r.fingerprint for r in known.values()}
    if purged and not familiar and not shared:
        backlog.refusal = (
            f"{stores[1].path} holds results from {purged[0].source}, which is not part of this "
            "source. Give the new source another name or, if both are one run, list both"
        )
        return backlog

    newest = max(present, default=None)
    origins = [_origin(s) for s in present.values()] + [fields.get(r.time_s, r) for r in purged]
    for origin in sorted(origins, key=lambda record: record.time_s):
        time_s = origin.time_s
        copy, snapshot = fields.get(time_s), present.get(time_s)
        why_fields = _why_fields(copy, origin, settings)
        why_cells = _why_cells(cells.get(time_s), origin, settings)
        if why_fields and why_cells and snapshot is None:
            backlog.refusal = (
                f"{origin.source} is gone and fields/ lacks what is needed to redo it "
                f"({why_cells}). Restore the setting, or use a new output folder"
            )
            return backlog
        source = snapshot if why_fields else None
        why_fields = why_fields if dense and snapshot else ""
        if why_fields or why_cells:
            keep = copy.variables if copy else ()
            job = Job(run.name, origin, source, why_fields, why_cells, time_s == newest, keep)
            backlog.jobs.append(job)
    backlog.purged = len(purged)
    return backlog


def _spellings(location: str, output: Output) -> tuple[str, str]:
    """Absolute, which survives a move of the output, and relative, which survives one of both."""
    return location, location if "://" in location else os.path.relpath(location, output.root)


def _list(run: Run, familiar: list[str], notes: list[str]) -> Sequence[Snapshot]:
    if run.snapshots is not None:
        return run.snapshots
    try:
        return find_snapshots(run.locations, notes.append)
    except NoSnapshots:
        left = [place for place in run.locations if place not in familiar or _has_snapshots(place)]
        return find_snapshots(left, notes.append)


def _has_snapshots(location: str) -> bool:
    try:
        find_snapshots([location], lambda _: None)
    except NoSnapshots:
        return False
    return True


def _origin(snapshot: Snapshot) -> Record:
    return Record(
        snapshot.time_s,
        snapshot.location,
        snapshot.fingerprint,
        files=snapshot.tile_count if isinstance(snapshot, TiledSnapshot) else 1,
        modified_s=snapshot.modified_s,
    )


def _being_purged(snapshot: Snapshot, record: Record | None) -> bool:
    """A purge takes tiles away one by one, writes nothing, and leaves the folder."""
    now = _origin(snapshot)
    if record is None or now.files >= record.files:
        return False
    return not now.files or now.modified_s <= record.modified_s


def _deselected(record: Record, listed: set[float], locations: tuple[str, ...]) -> bool:
    source = Path(record.source)
    inside = any(source.is_relative_to(location) for location in locations)
    intact = any(source.iterdir()) if source.is_dir() else source.exists()
    return intact and not inside and record.time_s not in listed


def _why_source(record: Record | None, origin: Record) -> str:
    if record is None:
        return "new"
    return "" if record.fingerprint == origin.fingerprint else "source changed"


def _why_fields(record: Record | None, origin: Record, settings: CellSettings) -> str:
    lacking = record and not set(settings.asked) <= set(record.asked)
    return _why_source(record, origin) or ("cells.carry changed" if lacking else "")


def _why_cells(record: Record | None, origin: Record, settings: CellSettings) -> str:
    if record and record.threshold != settings.threshold:
        return "cells.threshold changed"
    if record and record.asked != settings.asked:
        return "cells.carry changed"
    return _why_source(record, origin)
