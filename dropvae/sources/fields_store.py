"""dropvae's own fields stores as input, on a local disk or behind an fsspec URL."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from dropvae.errors import DropvaeError, IncompleteError, InputError, NoSnapshots
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.sources.reader import Field, FieldReader, Targets, overlap, reading
from dropvae.sources.snapshots import Listed
from dropvae.store.claim import FORMAT
from dropvae.store.series import Layout
from dropvae.store.shards import Sharded, ShardReader

LEDGER = "records/zarr.json"


@dataclass(frozen=True, kw_only=True, eq=False)
class StoreReader(FieldReader):
    snapshot: "StoreSnapshot"
    slot: int
    arrays: tuple[Sharded, ...]
    places: Mapping[Field, tuple[str, int]]  # each field's array, and its index there

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        try:
            with _reading(self.location):
                for array in self.arrays:
                    own = {k: out for k, out in targets.items() if self.places[k][0] == array.name}
                    if own:
                        self._copy(array, x, y, own)
                for key, out in targets.items():
                    self.check(key, out)
        finally:  # whatever was read, it was the wrong thing if the shards have moved meanwhile
            self.snapshot.find(self.slot)

    def _copy(self, array: Sharded, x: slice, y: slice, targets: Targets) -> None:
        nx, ny = array.shard[1:3]
        for i in range(x.start // nx, -(-x.stop // nx)):
            for j in range(y.start // ny, -(-y.stop // ny)):
                along_x = overlap(x, slice(i * nx, (i + 1) * nx))
                along_y = overlap(y, slice(j * ny, (j + 1) * ny))
                assert along_x and along_y
                into, inside = zip(along_x, along_y, strict=True)
                name = f"{array.name}/c.{self.slot}.0.{i}.{j}.0"
                with _open(self.snapshot.location, name) as file:
                    shard = ShardReader(array, file)
                    for key, target in targets.items():
                        out, position = target[into], (self.places[key][1], 0, 0, 0)
                        if out.shape == array.chunk[1:] and out.flags.c_contiguous:
                            shard.get(position, out)
                        else:
                            out[...] = shard.get(position)[0][inside]


@dataclass(frozen=True)
class StoreSnapshot(Listed):
    def open(self) -> Reader:
        slot, ledger = self.find()
        location = f"{self.location} at {self.time_s:.10g} s"
        with _reading(location):
            layout = Layout.parse(ledger["layout"])
            metadata = _json(self.location, "zarr.json")["consolidated_metadata"]["metadata"]
            places: dict[Field, tuple[str, int]] = {k: ("dsd", k) for k in range(len(layout.bins))}
            places |= {name: ("state", k) for k, name in enumerate(layout.units)}
            return StoreReader(
                location=location,
                grid=layout.grid,
                bins=layout.bins,
                variables={n: layout.units[n] for n in ledger["snapshots"][slot]["variables"]},
                staggered=layout.staggered,
                tile=layout.blocks.columns,
                snapshot=self,
                slot=slot,
                arrays=tuple(_sharded(n, metadata[n]) for n in ("dsd", "state") if n in metadata),
                places=places,
            )

    def find(self, expected: int | None = None) -> tuple[int, dict[str, Any]]:
        """This snapshot's slot on the time axis, and the store's ledger."""
        with _reading(self.location):
            ledger = _json(self.location, LEDGER)["attributes"]
            listed = [_snapshot(self.location, record) for record in ledger["snapshots"]]
        if self not in listed or expected not in (None, listed.index(self)):
            raise IncompleteError(f"{self.location}: it was changed while it was being read")
        return listed.index(self), ledger


def store_snapshots(location: str) -> list[Snapshot]:
    """The snapshots that the store records as done."""
    with _reading(location):
        try:
            attributes = _json(location, "zarr.json").get("attributes", {})
        except FileNotFoundError:
            raise NoSnapshots(
                "it matches no fields store of dropvae, the only input that a URL may name"
            ) from None
        if attributes.get("dropvae_store") != "fields":
            raise InputError(
                "it is a Zarr v3 store, but not a fields store of dropvae; "
                "open it with xarray and pass the Dataset from Python"
            )
        if attributes["dropvae_format"] > FORMAT:
            raise InputError(
                f"it has format {attributes['dropvae_format']}, and this dropvae reads format "
                f"{FORMAT}; upgrade dropvae"
            )
        return [_snapshot(location, r) for r in _json(location, LEDGER)["attributes"]["snapshots"]]


def _snapshot(location: str, record: Mapping[str, Any]) -> StoreSnapshot:
    return StoreSnapshot(record["time_s"], location, "dropvae_fields", record["digest"], 0.0)


def _sharded(name: str, metadata: Mapping[str, Any]) -> Sharded:
    shard = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    chunk = metadata["codecs"][0]["configuration"]["chunk_shape"]
    dims, shape = metadata["dimension_names"], metadata["shape"]
    return Sharded(name, tuple(dims[1:]), tuple(shape[1:]), tuple(shard[1:]), tuple(chunk[1:]))


@contextmanager
def _reading(location: str) -> Iterator[None]:
    with reading(location, finished=True):
        try:
            yield
        except (DropvaeError, MemoryError, FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # each of fsspec's file systems has exceptions of its own
            raise InputError(f"it is corrupt or cannot be reached ({error})") from error


def _json(location: str, name: str) -> dict[str, Any]:
    with _open(location, name) as file:
        return json.load(file)


def _open(location: str, name: str) -> BinaryIO:
    if "://" not in location:
        return (Path(location) / name).open("rb")
    from fsspec.core import url_to_fs

    # One request for the whole shard: a block needs all of it, and any web server can answer that.
    system, root = url_to_fs(location)
    file = io.BytesIO(system.cat_file(f"{root.rstrip('/')}/{name}"))
    file.name = name
    return file
