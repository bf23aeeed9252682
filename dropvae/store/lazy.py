"""The stores as lazy xarray objects, with each variable under its own name."""

from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr

from dropvae.errors import DropvaeError
from dropvae.files import digest
from dropvae.store.cells import POSITION, CellStore, SnapshotCells
from dropvae.store.series import Record, Series
from dropvae.store.slots import check_slot
from dropvae.store.variables import cf_attributes


def open_store(store: Series) -> xr.Dataset:
    if not store.exists:
        raise DropvaeError(f"{store.path} has not been written yet; run the study first")
    data = xr.open_zarr(store.path)
    by_time = store.by_time()
    if not by_time.keys() >= set(times := data["time"].values.tolist()):
        raise DropvaeError(f"{store.path} is in the middle of an update; open it again")
    check = _Check(store.path, [by_time[time_s] for time_s in times])
    token = digest([record.content for record in check.records])
    for array in store.arrays():
        chunks = data[array.name].data
        name = f"{chunks.name}-{token}"
        data[array.name].data = chunks.map_blocks(check, name=name, meta=chunks._meta)
    return data


def open_fields(store: Series) -> xr.Dataset:
    fields = open_store(store)
    for name, units in _held(store).items():
        variable = fields["state"].sel(variable=name, drop=True)
        fields[name] = variable.drop_attrs(deep=False).assign_attrs(cf_attributes(name, units))
    for array in fields.data_vars.values():
        array.encoding = {}  # it could not be saved with that of the shards
    fields.attrs["staggered"] = int(store.layout.staggered)  # NetCDF has no booleans
    return fields.drop_vars(["state", "variable"], errors="ignore")


def open_cells(store: CellStore) -> xr.Dataset:
    """Cells in time order without their padding, one Dask chunk a block."""
    padded = open_store(store)
    blocks = [(s, block) for s in store.snapshots() for block in s.cloudy_blocks]
    counts = tuple(s.record.counts[block] for s, block in blocks)
    token = digest(str(store.path), [record.content for record in store.records])

    def lazy(name: str, dtype: type, *width: int) -> da.Array:
        if not blocks:
            return da.empty((0, *width), dtype=dtype)
        layer = f"cells-{name}-{token}"
        graph = {
            (layer, i, *[0] * len(width)): (_Read(*item, name, dtype),)
            for i, item in enumerate(blocks)
        }
        return da.Array(graph, layer, (counts, *((n,) for n in width)), dtype=dtype)

    def column(name: str, attributes: dict[str, str], dtype: type = np.float32) -> xr.Variable:
        return xr.Variable("cell", lazy(name, dtype), attributes)

    spectrum = lazy("spectrum", np.float32, len(store.bins))
    variables = {
        "spectrum": xr.Variable(("cell", "bin"), spectrum, padded["spectrum"].attrs),
        "mass": column("mass", {"long_name": "summed bins", "units": "kg kg-1"}),
    } | {name: column(name, cf_attributes(name, u)) for name, u in _held(store).items()}
    coordinates = (
        {name: padded[name].variable.compute() for name in ("bin", "diameter")}
        | {name: column(name, padded[name].attrs, np.float64) for name in ("time", *"xyz")}
        | {name: column(name, {"long_name": "grid index"}, np.int32) for name in POSITION}
    )
    return xr.Dataset(variables, coordinates, padded.attrs)


def _held(store: Series) -> dict[str, str]:
    """The units of the variables that some snapshot has."""
    names = {name for record in store.records for name in record.variables}
    return {name: units for name, units in store.layout.units.items() if name in names}


class _Check:
    """Passes a chunk on if its slot still holds the snapshot that was opened."""

    def __init__(self, store: Path, records: list[Record]) -> None:
        self.store, self.records = store, records

    def __call__(self, chunk: np.ndarray, block_id: tuple[int, ...]) -> np.ndarray:
        if chunk.size:
            check_slot(self.store, block_id[0], self.records[block_id[0]])
        return chunk


class _Read:
    def __init__(self, snapshot: SnapshotCells, block: int, name: str, dtype: type) -> None:
        self.snapshot, self.block, self.name, self.dtype = snapshot, block, name, dtype

    def __call__(self) -> np.ndarray:
        snapshot, block, name = self.snapshot, self.block, self.name
        record = snapshot.record
        if name == "spectrum":
            return snapshot.spectrum(block)
        if name in ("x", "y", "z"):
            axis = snapshot.layout.grid.axes["xyz".index(name)]
            return axis[snapshot.scalars(block, [f"i{name}"])[0].astype(int)]
        if name in ("mass", *POSITION, *record.variables):
            return snapshot.scalars(block, [name])[0].astype(self.dtype)
        return np.full(
            record.counts[block], record.time_s if name == "time" else np.nan, self.dtype
        )
