"""A Zarr store that grows by whole snapshots, and survives being killed at any moment.

Workers write a snapshot's shards into a staging folder. A commit notes its plan in the ledger,
renames the shards into their slot on the time axis, and only then lengthens that axis. To insert
or replace a snapshot it first shortens the axis, so that a reader is never shown a slot whose
shards are on the move. Every step can be repeated, and the next writer finishes a noted plan.
"""

import json
import secrets
import shutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from dropvae.bins import Bins
from dropvae.errors import DropvaeError
from dropvae.files import PARTIAL, flush, read_json, write_bytes
from dropvae.grid import Grid
from dropvae.store.blocks import Blocks
from dropvae.store.claim import FORMAT, check_format
from dropvae.store.shards import Sharded, Small
from dropvae.version import __version__

Sources = Mapping[tuple[float, str], str]  # where the snapshot with a time and fingerprint lies


@dataclass(frozen=True)
class Record:
    """Says that one snapshot is done, and what it was made from."""

    time_s: float
    source: str  # where the snapshot was read
    fingerprint: str  # of what this record was made from
    digest: str = ""  # of its content; for cells, of their spectra, masses and positions
    files: int = 1  # how many the source had
    modified_s: float = 0.0  # when the source was last written
    variables: tuple[str, ...] = ()  # those that it holds beside the bins
    asked: tuple[str, ...] = ()  # those that were looked for
    variables_digest: str = ""
    threshold: float | None = None
    counts: tuple[int, ...] = ()  # cloudy cells in each block

    @classmethod
    def parse(cls, entry: dict[str, Any]) -> Self:
        values: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in entry.items()}
        return cls(**values)

    @property
    def cloudy_cells(self) -> int:
        return sum(self.counts)

    @property
    def content(self) -> tuple[float, str, str]:
        return self.time_s, self.digest, self.variables_digest


@dataclass(frozen=True)
class Layout:
    """What all snapshots of a store share. Workers get this instead of the store."""

    grid: Grid
    bins: Bins
    blocks: Blocks
    units: dict[str, str] = field(default_factory=dict)  # of each variable, in stored order
    staggered: bool = False
    model: str = ""
    locations: tuple[tuple[str, str], ...] = ()  # of the run: absolute, and from the output

    @classmethod
    def parse(cls, entry: dict[str, Any]) -> Self:
        grid = Grid(*entry["axes_m"])
        blocks = Blocks(grid.shape, tuple(entry["block_columns"]))
        locations = tuple((absolute, relative) for absolute, relative in entry["locations"])
        rest = entry["units"], entry["staggered"], entry["model"], locations
        return cls(grid, Bins(entry["diameter_um"]), blocks, *rest)

    def entry(self) -> dict[str, Any]:
        return {
            "axes_m": [axis.tolist() for axis in self.grid.axes],
            "diameter_um": self.bins.diameters_um,
            "block_columns": self.blocks.columns,
            "units": self.units,
            "staggered": self.staggered,
            "model": self.model,
            "locations": self.locations,
        }

    def fits(self, other: Self) -> bool:
        """Whether snapshots of both can lie in one store."""
        same = (self.blocks, self.model) == (other.blocks, other.model)
        return same and self.grid.matches(other.grid) and self.bins.matches(other.bins)

    def grid_coordinates(self) -> list[Small]:
        names = "projection_x_coordinate", "projection_y_coordinate", "height"
        return [
            Small(dim, (dim,), axis, {"standard_name": name, "long_name": dim, "units": "m"})
            for dim, name, axis in zip("xyz", names, self.grid.axes, strict=True)
        ]

    def bin_coordinates(self) -> list[Small]:
        diameter = {"long_name": "drop diameter", "units": "um"}
        return [
            Small("bin", ("bin",), np.arange(1, len(self.bins) + 1), {"long_name": "bin number"}),
            Small("diameter", ("bin",), self.bins.diameter_um, diameter),
        ]


@dataclass(frozen=True)
class Staged:
    """A snapshot whose shards all lie in a staging folder."""

    record: Record
    folder: Path


class Series:
    """One run's store. Anyone may read it; only the holder of the output folder may write."""

    kind: ClassVar[str]

    def __init__(self, path: Path) -> None:
        self.path = path
        self._staging = path / "records" / "staging"
        self._ledger_path = self.ledger_of(path)
        self._ledger: dict[str, Any] = {}
        if self._ledger_path.exists():
            self._ledger = read_json(self._ledger_path)["attributes"]
            check_format(self._ledger["dropvae_format"], path)
        self.records = [Record.parse(entry) for entry in self._ledger.get("snapshots", ())]

    @staticmethod
    def ledger_of(path: Path) -> Path:
        return path / "records" / "zarr.json"

    @property
    def exists(self) -> bool:
        return bool(self._ledger)

    @property
    def interrupted(self) -> bool:
        return "plan" in self._ledger

    @cached_property
    def layout(self) -> Layout:
        if not self.exists:
            raise DropvaeError(f"{self.path} has not been written yet")
        return Layout.parse(self._ledger["layout"])

    @property
    def grid(self) -> Grid:
        return self.layout.grid

    @property
    def bins(self) -> Bins:
        return self.layout.bins

    def by_time(self) -> dict[float, Record]:
        return {record.time_s: record for record in self.records}

    def arrays(self) -> list[Sharded]:
        raise NotImplementedError

    def coordinates(self, records: Sequence[Record]) -> list[Small]:
        raise NotImplementedError

    def attributes(self) -> dict[str, Any]:
        return {}

    def recover(self) -> None:
        """Finish a commit that was cut short, and throw away what was never committed."""
        if self.interrupted:
            self._carry_out()
        shutil.rmtree(self._staging, ignore_errors=True)

    def adapted(self, layout: Layout) -> Layout:
        """The layout that `prepare` would take on."""
        if self.records and self.layout.fits(layout):
            # Variables keep their places, since stored shards refer to them by number.
            return replace(self.layout, units=self.layout.units | layout.units)
        return layout

    def prepare(self, layout: Layout) -> None:
        """Take on a layout. Snapshots that do not fit it are removed."""
        if self.records and not self.layout.fits(layout):
            self.commit([], drop=list(self.by_time()))
        self._restate(self.adapted(layout), self.records)

    def relocate(self, locations: tuple[tuple[str, str], ...], sources: Sources) -> None:
        """Note where the run and its snapshots lie now."""
        records = [
            replace(r, source=sources.get((r.time_s, r.fingerprint), r.source))
            for r in self.records
        ]
        if records and (
            records != self.records
            or [pair[0] for pair in locations] != [pair[0] for pair in self.layout.locations]
        ):
            self._restate(replace(self.layout, locations=locations), records)

    def _restate(self, layout: Layout, records: list[Record]) -> None:
        self.layout = layout
        self._note(records, plan={"parked": True, "leaving": {}, "arriving": []})
        self._carry_out()

    def stage(self) -> Path:
        """A new staging folder. Its name is random, so no straggler of a dead run can touch it."""
        folder = self._staging / secrets.token_hex(8)
        folder.mkdir(parents=True)
        return folder

    def commit(self, staged: Sequence[Staged], drop: Collection[float] = ()) -> None:
        """Add or replace the staged snapshots, and remove those at the times in ``drop``."""
        gone = {item.record.time_s for item in staged} | set(drop)
        if not gone:
            return
        for item in staged:
            for shard in _shards(item.folder):
                flush(shard)
            flush(item.folder)
        kept = [record for record in self.records if record.time_s < min(gone)]
        leaving = {
            slot: Staged(record, self.stage())
            for slot, record in enumerate(self.records)
            if slot >= len(kept) and record.time_s not in gone
        }
        arriving = sorted([*staged, *leaving.values()], key=lambda item: item.record.time_s)
        plan = {
            "parked": len(kept) == len(self.records),
            "leaving": {str(slot): item.folder.name for slot, item in leaving.items()},
            "arriving": [[asdict(item.record), item.folder.name] for item in arriving],
        }
        self._note(kept, plan)
        self._carry_out()

    def _carry_out(self) -> None:
        plan, kept = self._ledger["plan"], self.records
        if not plan["parked"]:
            self._publish(kept, shortening=True)
            self._vacate(len(kept), plan["leaving"])
            self._note(kept, plan | {"parked": True})
        for array in self.arrays():
            (self.path / array.name).mkdir(exist_ok=True)
        for slot, (_, folder) in enumerate(plan["arriving"], len(kept)):
            for shard in _shards(self._staging / folder):
                name, key = shard.name.split(".", 1)
                shard.replace(self.path / name / f"c.{slot}.{key}")
        for array in self.arrays():
            flush(self.path / array.name)
        records = [*kept, *(Record.parse(entry) for entry, _ in plan["arriving"])]
        self._publish(records)
        self._note(records)
        for _, folder in plan["arriving"]:
            shutil.rmtree(self._staging / folder, ignore_errors=True)

    def _vacate(self, first: int, leaving: dict[str, str]) -> None:
        for array in self.arrays():
            for shard in list((self.path / array.name).glob("c.*")):
                _, slot, key = shard.name.split(".", 2)
                if slot in leaving:
                    shard.replace(self._staging / leaving[slot] / f"{array.name}.{key}")
                elif int(slot) >= first:
                    shard.unlink()
        for folder in leaving.values():
            flush(self._staging / folder)

    def _note(self, records: list[Record], plan: dict[str, Any] | None = None) -> None:
        ledger = {
            "dropvae_format": FORMAT,
            "layout": self.layout.entry(),
            "snapshots": [asdict(record) for record in records],
        } | ({"plan": plan} if plan else {})
        write_bytes(self._ledger_path, _json(_group(ledger)))
        flush(self._ledger_path.parent)
        self._ledger, self.records = ledger, records

    def _publish(self, records: Sequence[Record], *, shortening: bool = False) -> None:
        """Show these snapshots to Zarr readers. The root's metadata, written last, decides."""
        times = np.array([record.time_s for record in records], dtype=np.float64)
        time = Small("time", ("time",), times, {"long_name": "simulated time", "units": "s"})
        metadata = {array.name: array.metadata(len(records)) for array in self.arrays()}
        files: dict[str, bytes] = {}
        for small in (time, *self.coordinates(records)):
            metadata[small.name] = small.metadata()
            if not shortening:  # until the root is replaced, readers need the longer coordinates
                files |= {f"{small.name}/{name}": data for name, data in small.files()}
        files |= {f"{name}/zarr.json": _json(entry) for name, entry in metadata.items()}
        attributes = {
            "Conventions": "CF-1.11",
            "dropvae_store": self.kind,
            "dropvae_format": FORMAT,
            "dropvae_version": __version__,
            "sources": [record.source for record in records],
        }
        inline = {"kind": "inline", "must_understand": False, "metadata": metadata}
        root = _group(attributes | self.attributes()) | {"consolidated_metadata": inline}
        for name, data in (*files.items(), ("zarr.json", _json(root))):
            path = self.path / name
            if not path.exists() or path.read_bytes() != data:
                write_bytes(path, data)


def _shards(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if PARTIAL not in path.name]


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def _json(value: dict[str, Any]) -> bytes:
    return json.dumps(value, allow_nan=False).encode()
