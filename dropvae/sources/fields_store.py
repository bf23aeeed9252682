"""dropvae's own fields stores as input, on a local disk or behind an fsspec URL."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dropvae.bins import Bins
from dropvae.errors import DropvaeError, IncompleteError, InputError
from dropvae.grid import Grid
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.sources.reader import FieldReader, Targets, reading
from dropvae.sources.snapshots import Listed

if TYPE_CHECKING:
    import zarr

FORMAT = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class StoreReader(FieldReader):
    url: str
    time_s: float
    index: int
    state_names: tuple[str, ...]

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        with _reading(self.location):
            group = _open(self.url)
            if _index(group, self.time_s) != self.index:
                raise IncompleteError("the store was rearranged while it was being read")
            dsd = _array(group, "dsd")
            step, bins = dsd.chunks[1], [key for key in targets if isinstance(key, int)]
            for first in sorted({k - k % step for k in bins}):
                values = np.asarray(dsd[self.index, first : first + step, x, y])
                for k in set(bins) & set(range(first, first + step)):
                    targets[k][...] = values[k - first]
            for key, out in targets.items():
                if isinstance(key, str):
                    out[...] = _array(group, "state")[self.index, self.state_names.index(key), x, y]
                self.check(key, out)


@dataclass(frozen=True)
class StoreSnapshot(Listed):
    names: tuple[str, ...]

    def open(self) -> Reader:
        location = f"{self.location} at {self.time_s:.10g} s"
        with _reading(location):
            group = _open(self.location)
            dsd, state_names, units = _array(group, "dsd"), [], dict[str, Any]()
            if "state" in group:
                state_names = _vector(group, "variable").tolist()
                units = _array(group, "state").attrs.asdict()
            return StoreReader(
                location=location,
                grid=Grid(*(_vector(group, name) for name in "xyz")),
                bins=Bins(tuple(_vector(group, "diameter"))),
                variables={
                    name: units.get("variable_units", {}).get(name, "")
                    for name in self.names
                    if name in state_names
                },
                staggered=bool(group.attrs.get("staggered")),
                tile=(min(dsd.chunks[2], dsd.shape[2]), min(dsd.chunks[3], dsd.shape[3])),
                url=self.location,
                time_s=self.time_s,
                index=_index(group, self.time_s),
                state_names=tuple(state_names),
            )


def store_snapshots(location: str) -> list[Snapshot]:
    """The snapshots that the store records as done."""
    with _reading(location):
        try:
            attributes = _attributes(location, "zarr.json")
        except FileNotFoundError:
            raise InputError(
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
        return [
            StoreSnapshot(
                round(float(record["time_s"]), 3),
                location,
                "dropvae_fields",
                record["digest"],
                0.0,
                tuple(record["variables"]),
            )
            for record in _attributes(location, "records/zarr.json")["snapshots"]
        ]


@contextmanager
def _reading(location: str) -> Iterator[None]:
    """Each of fsspec's file systems fails with exceptions of its own."""
    with reading(location):
        try:
            yield
        except (DropvaeError, MemoryError, FileNotFoundError, PermissionError):
            raise
        except Exception as error:
            raise InputError(f"it is corrupt or cannot be reached ({error})") from error


def _attributes(location: str, name: str) -> dict[str, Any]:
    if "://" not in location:
        return json.loads((Path(location) / name).read_bytes()).get("attributes", {})
    from fsspec.core import url_to_fs

    system, root = url_to_fs(location)
    return json.loads(system.cat_file(f"{root.rstrip('/')}/{name}")).get("attributes", {})


def _open(location: str) -> "zarr.Group":
    import zarr

    return zarr.open_group(
        location if "://" in location else Path(location), mode="r", zarr_format=3
    )


def _array(group: "zarr.Group", name: str) -> "zarr.Array":
    import zarr

    array = group[name]
    assert isinstance(array, zarr.Array)
    return array


def _vector(group: "zarr.Group", name: str) -> np.ndarray:
    return np.asarray(_array(group, name)[:])


def _index(group: "zarr.Group", time_s: float) -> int:
    found = np.flatnonzero(np.abs(_vector(group, "time") - time_s) < 5e-4)
    if not found.size:
        raise IncompleteError("its time coordinate lacks this time")
    return int(found[0])
