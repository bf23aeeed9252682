"""Which snapshots of a run need rechunking or extracting, and why."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from dropvae.errors import InputError, NoSnapshots
from dropvae.sources.discover import find_snapshots
from dropvae.sources.protocol import Snapshot
from dropvae.stages.rerun import why_mixed
from dropvae.stages.settings import CellSettings
from dropvae.store.output import Output
from dropvae.store.series import Record, Sources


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
    snapshot: Snapshot | None  # None if it was purged
    why_fields: str
    why_cells: str
    from_copy: bool = False  # the dense copy has all that is needed
    newest: bool = False  # in its folder
    also_keep: tuple[str, ...] = ()  # variables that the dense copy has now


@dataclass
class Backlog:
    run: str
    locations: tuple[tuple[str, str], ...]  # as the stores record them
    jobs: list[Job] = field(default_factory=list)
    dropped: list[float] = field(default_factory=list)  # times of sources no longer selected
    sources: Sources = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    error: str = ""  # why this run cannot be listed
    refusal: str = ""  # why going on would spoil finished work
    purged: int = 0

    def up_to_rechunk(self) -> "Backlog":
        return replace(self, jobs=[replace(j, why_cells="") for j in self.jobs if j.why_fields])


def find_backlog(output: Output, run: Run, settings: CellSettings, *, dense: bool) -> Backlog:
    stores = output.fields(run.name), output.cells(run.name)
    fields, cells = (store.by_time() for store in stores)
    # The two differ after `rechunk` alone, and while the dense copy is turned off.
    records = sorted([*cells.values(), *fields.values()], key=lambda record: record.modified_s)
    known = {record.time_s: record for record in records}
    now = [_spellings(location, output) for location in run.locations]
    before = {pair for store in stores if store.exists for pair in store.layout.locations}
    familiar = [pair[0] for pair in now if any(set(pair) & set(old) for old in before)]
    retired = sorted(old[0] for old in before if not any(set(pair) & set(old) for pair in now))
    backlog = Backlog(run.name, tuple(now))
    try:
        listed = _list(run, familiar, backlog.notes)
    except InputError as error:
        backlog.error = str(error)
        return backlog
    backlog.sources = {(s.time_s, s.fingerprint): s.location for s in listed}

    # Results may be dropped only if they could be had again, from a place that the config left.
    selected = set(backlog.sources)
    elsewhere = {(s.time_s, s.fingerprint) for place in retired for s in _snapshots_at(place)}
    versions = {(time_s, record.fingerprint) for time_s, record in known.items()}
    backlog.dropped = sorted(time_s for time_s, _ in (versions & elsewhere) - selected)
    if not familiar and not versions & selected:
        replaced = [] if before else [snapshot.time_s for snapshot in listed]
        if at_risk := known.keys() - {*backlog.dropped, *replaced}:
            backlog.refusal = (
                f"{output.root} holds results from {known[min(at_risk)].source}, which is gone and "
                "is not part of this source. Give the new source another name or, if both are one "
                "run, list both"
            )
            return backlog

    known = {time_s: record for time_s, record in known.items() if time_s not in backlog.dropped}
    present = {s.time_s: s for s in listed if not _is_remnant(s, known.get(s.time_s))}
    purged = [record for time_s, record in known.items() if time_s not in present]
    if refusal := why_mixed(stores[1], present):
        backlog.refusal = refusal
        return backlog
    newest = {Path(snapshot.location).parent: snapshot.time_s for snapshot in listed}.values()
    for origin in sorted([*map(_origin, present.values()), *purged], key=lambda r: r.time_s):
        copy, snapshot = fields.get(origin.time_s), present.get(origin.time_s)
        why_fields = _why_fields(copy, origin, settings)
        why_cells = _why_cells(cells.get(origin.time_s), origin, settings)
        if why_fields and why_cells and snapshot is None:
            backlog.refusal = (
                f"{origin.source} is gone and fields/ lacks what is needed to redo it "
                f"({why_cells}). Restore the setting, or use a new output folder"
            )
            return backlog
        job = Job(
            run.name,
            origin,
            snapshot,
            why_fields if dense and snapshot else "",
            why_cells,
            from_copy=not why_fields,
            newest=origin.time_s in newest,
            also_keep=copy.variables if copy else (),
        )
        if job.why_fields or job.why_cells:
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
        left = [place for place in run.locations if place not in familiar or _snapshots_at(place)]
        return find_snapshots(left, notes.append)


def _snapshots_at(location: str) -> Sequence[Snapshot]:
    try:
        return find_snapshots([location], lambda _: None)
    except InputError:
        return []


def _origin(snapshot: Snapshot) -> Record:
    return Record(
        snapshot.time_s,
        snapshot.location,
        snapshot.fingerprint,
        files=snapshot.files,
        modified_s=snapshot.modified_s,
    )


def _is_remnant(snapshot: Snapshot, record: Record | None) -> bool:
    """Whether this is only what a purge has left of the finished snapshot.

    A purge writes nothing. It takes files away one by one, or uncovers the older version of this
    time in an earlier restart folder.
    """
    if record is None or snapshot.fingerprint == record.fingerprint:
        return False
    if snapshot.location == record.source:
        unwritten = not snapshot.files or snapshot.modified_s <= record.modified_s
        return snapshot.files < record.files and unwritten
    return snapshot.modified_s < record.modified_s and not Path(record.source).exists()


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
