"""PINACLES's fields.zarr: one Zarr v2 group for all times, with its variables in three arrays."""

import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dropvae.bins import Bins
from dropvae.errors import IncompleteError, InputError
from dropvae.files import digest
from dropvae.grid import Grid
from dropvae.sources import conventions
from dropvae.sources.chunks import check_chunk_size
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.sources.reader import Field, FieldReader, Targets, reading
from dropvae.sources.snapshots import Listed, stat_files
from dropvae.sources.zarr_arrays import ZarrArray

STATES = ("ScalarState", "VelocityState", "DiagnosticState")


@dataclass(frozen=True, kw_only=True, eq=False)
class ZarrReader(FieldReader):
    index: int
    arrays: Mapping[str, ZarrArray]
    places: Mapping[Field, tuple[str, int]]  # each field's array, and its index there

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        by_state = defaultdict(list)
        for key in sorted(targets, key=self.places.__getitem__):  # in the order of the bytes
            state, variable = self.places[key]
            by_state[state].append(((self.index, variable), targets[key]))
        with reading(self.location):
            for state, members in by_state.items():
                self.arrays[state].copy((x, y, slice(0, self.grid.shape[2])), members)
            for key, out in targets.items():
                self.check(key, out)

    def chunk_of(self, key: Field) -> object:
        state, variable = self.places[key]
        array = self.arrays[state]
        return key if array.decodes_in_part else (state, variable // array.chunk[1])


@dataclass(frozen=True)
class ZarrSnapshot(Listed):
    index: int
    finished: bool

    def open(self) -> Reader:
        with reading(f"{self.location} at {self.time_s:.10g} s"):
            if not self.finished:
                raise IncompleteError("finished_write does not mark this time as complete")
            return self._describe(Path(self.location))

    def _describe(self, folder: Path) -> ZarrReader:
        attributes: dict[str, Any] = json.loads((folder / ".zattrs").read_bytes())
        grid = Grid(*(ZarrArray.open(folder / name).whole() for name in "XYZ"))
        arrays, places, units = {}, dict[str, tuple[str, int]](), dict[str, str]()
        for state in STATES:
            if indices := attributes.get(f"{state}_variable_index_map"):
                array = arrays[state] = ZarrArray.open(folder / state)
                self._check(array, grid, indices)
                places |= {name: (state, int(index)) for name, index in indices.items()}
                units |= attributes.get(f"{state}_units", {})
        if not arrays:
            raise InputError("it lacks the attribute ScalarState_variable_index_map")
        names = conventions.bin_names(places)
        for name in names:
            conventions.check_bin_units(name, units.get(name))
        self._check_chunks([places[name] for name in names], arrays)

        variables = {
            name: conventions.text(units.get(name)) or conventions.PINACLES_UNITS.get(name, "")
            for name in places
            if name not in names
        }
        fields: dict[Field, str] = dict(enumerate(names))
        fields |= {name: name for name in variables}
        _, _, tile_x, tile_y, _ = arrays[places[names[0]][0]].chunk
        return ZarrReader(
            location=f"{self.location} at {self.time_s:.10g} s",
            grid=grid,
            bins=Bins.pinacles(),
            variables=variables,
            staggered=True,
            tile=(min(tile_x, grid.shape[0]), min(tile_y, grid.shape[1])),
            fills={name: (fill,) for name in variables if (fill := arrays[places[name][0]].fill)},
            bin_names=names,
            index=self.index,
            arrays=arrays,
            places={key: places[name] for key, name in fields.items()},
        )

    def _check(self, array: ZarrArray, grid: Grid, indices: Mapping[str, int]) -> None:
        name = array.folder.name
        if array.shape[2:] != grid.shape:
            raise InputError(
                f"expected {name}(time, variable, X, Y, Z) with {grid.shape} cells, "
                f"got {array.shape}"
            )
        distinct = {int(index) for index in indices.values()}
        if len(distinct) < len(indices) or not distinct <= set(range(array.shape[1])):
            raise InputError(f"{name}_variable_index_map does not fit {array.shape[1]} variables")
        if self.index >= array.shape[0]:
            raise IncompleteError(f"{name} does not reach this time")
        if not array.decodes_in_part:
            check_chunk_size(name, array.chunk, array.dtype)

    def _check_chunks(self, places: list[tuple[str, int]], arrays: Mapping[str, ZarrArray]) -> None:
        for state, k in sorted({(state, i // arrays[state].chunk[1]) for state, i in places}):
            array = arrays[state]
            for inner in array.positions(2):
                position = (self.index // array.chunk[0], k, *inner)
                if not (array.folder / array.key(position)).exists():
                    raise IncompleteError(array.absent(position))


def zarr_snapshots(folder: Path) -> list[Snapshot] | None:
    """Every time that was begun; None for a Zarr group that is not PINACLES's."""
    states = [folder / state for state in STATES if (folder / state / ".zarray").exists()]
    if not states:
        return [] if folder.name == "fields.zarr" else None
    with reading(folder):
        times_s = ZarrArray.open(folder / "time").whole().round(3).tolist()
        marks = ZarrArray.open(folder / "finished_write").whole()
        finished = [bool(np.all(mark > 0)) for mark in marks]
        files = [_files_by_time(ZarrArray.open(state)) for state in states]
        appended_s = (folder / "time").stat().st_mtime

    snapshots: dict[float, Snapshot] = {}
    for index, time_s in enumerate(times_s):
        done = index < len(finished) and finished[index]
        # A slot that is reserved but not reached holds the fill value, usually 0, as its time.
        if not np.isfinite(time_s) or (not done and (time_s < 0 or (index and time_s == 0))):
            continue
        if not done and time_s in snapshots:
            continue
        own = [by_time.get(index, []) for by_time in files]
        stats = [stat_files(state, names) for state, names in zip(states, own, strict=True)]
        newest_s = max(modified_s for _, modified_s, _ in stats)
        snapshots[time_s] = ZarrSnapshot(
            time_s,
            str(folder),
            "pinacles_zarr",
            digest(done, [fingerprint for fingerprint, *_ in stats]),
            (newest_s or appended_s) if done else 0.0,
            index,
            done,
            files=sum(count for *_, count in stats),
        )
    return list(snapshots.values())


def _files_by_time(array: ZarrArray) -> dict[int, list[str]]:
    """Each time's chunk files. A chunk that spans times changes on appending, so it is left out."""
    if array.chunk[0] > 1:
        return {}
    rest = [array.key(position) for position in array.positions(1)]
    return {t: [f"{t}{array.separator}{key}" for key in rest] for t in range(array.shape[0])}
