"""Any xarray Dataset with a bin dimension, as a run."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from dask.core import flatten
from dask.tokenize import tokenize
from distributed import futures_of

from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.files import digest
from dropvae.grid import Grid
from dropvae.progress import log
from dropvae.sources import conventions
from dropvae.sources.conventions import axis_of, text
from dropvae.sources.protocol import Reader, Snapshot
from dropvae.sources.reader import Field, FieldReader, Targets, declared_fills, reading
from dropvae.sources.snapshots import Listed, stat_files

SPACE = ("x", "y", "z")
PIECE_BYTES = 64 * 2**20  # computed at once, beside the result
MAX_TILE_CELLS = 2**21  # larger Dask chunks are sliced, which lazy file reads make cheap


@dataclass(frozen=True, kw_only=True, eq=False)
class DatasetReader(FieldReader):
    spectra: xr.Variable  # (bin, x, y, z)
    state: dict[str, xr.Variable]  # (x, y, z)

    @property
    def in_memory(self) -> bool:
        return self.spectra._in_memory

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        bins = [key for key in targets if isinstance(key, int)]
        with reading(self.location, finished=True):
            for group in self._groups(bins, next(iter(targets.values())).size):
                values = _compute(self.spectra[group[0] : group[-1] + 1, x, y])
                for k in group:
                    targets[k][...] = values[k - group[0]]
            for key, out in targets.items():
                if isinstance(key, str):
                    out[...] = _compute(self.state[key][x, y])
                self.check(key, out)

    def chunk_of(self, key: Field) -> object:
        if isinstance(key, str) or not self.spectra.chunks:
            return key
        return int(np.cumsum(self.spectra.chunks[0]).searchsorted(key, "right"))

    def _groups(self, bins: list[int], cells: int) -> list[list[int]]:
        """Bins to compute at once: as many as fit a piece, but never part of a chunk."""
        most, groups = PIECE_BYTES // (cells * self.spectra.dtype.itemsize), list[list[int]]()
        for k in sorted(bins):
            last = groups[-1] if groups else []
            if last and (len(last) < most or self.chunk_of(k) == self.chunk_of(last[-1])):
                last.append(k)
            else:
                groups.append([k])
        return groups


@dataclass(frozen=True)
class DatasetSnapshot(Listed):
    reader: DatasetReader

    def open(self) -> Reader:
        return self.reader


def dataset_snapshots(
    dataset: xr.Dataset,
    diameter_um: Sequence[float] | np.ndarray | None = None,
    variable: str | None = None,
) -> list[Snapshot]:
    """One snapshot for each time, in time order.

    ``variable`` names the spectra, in kg/kg, where several variables have a bin dimension.
    ``diameter_um`` gives each bin's diameter; without it, a ``diameter`` coordinate must.
    """
    try:
        return _snapshots(dataset, diameter_um, variable)
    except InputError as error:
        raise InputError(f"the xarray Dataset: {error}") from None


def _snapshots(
    dataset: xr.Dataset, diameter_um: Sequence[float] | np.ndarray | None, variable: str | None
) -> list[Snapshot]:
    variable = variable or _spectra_name(dataset)
    if variable not in dataset.data_vars:
        raise InputError(f"it has no variable {variable!r}")
    dims = _dimensions(dataset[variable])
    conventions.check_bin_units(variable, dataset[variable].attrs.get("units"))
    bins = _bins(dataset, dims["bin"], diameter_um)
    axes = [_axis_m(dataset, axis, dims[axis]) for axis in SPACE]
    if dataset.__dask_graph__() and futures_of(dataset):
        raise InputError("it is persisted on a cluster; pass it as it was before persist()")
    falling = [dims[a] for a, m in zip(SPACE, axes, strict=True) if m.size and m[0] > m[-1]]
    dataset = dataset.isel(dict.fromkeys(falling, slice(None, None, -1)))
    grid = Grid(*(m[::-1] if dims[a] in falling else m for a, m in zip(SPACE, axes, strict=True)))
    staggered = text(dataset.attrs.get("staggered")).lower() in ("true", "1")
    if staggered and falling:
        raise InputError(f"it is staggered, so {falling[0]} must rise from cell to cell")

    space = [dims[axis] for axis in SPACE]
    state = _state(dataset, set(space), dims.get("time"))
    variables = {name: text(values.attrs.get("units")) for name, values in state.items()}
    fills: dict[Field, tuple[float, ...]] = {n: declared_fills(v.attrs) for n, v in state.items()}
    header = [variable, bins.diameters_um, [m.tolist() for m in grid.axes], variables, staggered]
    folder = _folder_token(dataset) if dataset[variable].chunks else ""
    snapshots: list[Snapshot] = []
    for index, time_s in enumerate(_times_s(dataset, dims.get("time"))):
        at = {dims["time"]: index} if "time" in dims else {}
        spectra = _slice(dataset[variable].variable, at, [dims["bin"], *space])
        own = {name: _slice(values, at, space) for name, values in state.items()}
        location = f"the xarray Dataset at {time_s:.10g} s"
        reader = DatasetReader(
            location=location,
            grid=grid,
            bins=bins,
            variables=variables,
            staggered=staggered,
            tile=_tile(spectra),
            fills=fills,
            spectra=spectra,
            state=own,
        )
        tokens = {name: _token(values) for name, values in own.items()}
        fingerprint = digest(_token(spectra), tokens, time_s, header, folder)
        snapshots.append(DatasetSnapshot(time_s, location, "xarray", fingerprint, 0.0, reader))
    return sorted(snapshots, key=lambda snapshot: snapshot.time_s)


def _spectra_name(dataset: xr.Dataset) -> str:
    found = [
        str(name)
        for name, values in dataset.data_vars.items()
        if sum(axis_of(dim) != "time" for dim in values.dims) == 4
    ]
    binned = [name for name in found if "bin" in map(axis_of, dataset[name].dims)]
    found = ["dsd"] if "dsd" in found else binned or found
    if not found:
        raise InputError("no variable has the dimensions x, y, z and bin")
    if len(found) > 1:
        raise InputError(f"{', '.join(found)} could each be the spectra; name one with variable=")
    return found[0]


def _dimensions(spectra: xr.DataArray) -> dict[str, Hashable]:
    """Which dimension is which axis. The bins' is whichever is left over."""
    dims = {axis_of(dim) or "bin": dim for dim in spectra.dims}
    if len(dims) != spectra.ndim or not {"bin", *SPACE} <= set(dims):
        raise InputError(
            f"expected {spectra.name} to have the dimensions x, y, z, bin and perhaps time, "
            f"got {spectra.dims}"
        )
    if spectra.dtype.kind != "f":
        raise InputError(f"{spectra.name} holds {spectra.dtype}, but bins must be floats")
    return dims


def _bins(
    dataset: xr.Dataset, dim: Hashable, diameter_um: Sequence[float] | np.ndarray | None
) -> Bins:
    if diameter_um is None:
        names = [n for n in dataset.variables if str(n).lower() in ("diameter", "diameter_um")]
        if not names:
            raise InputError("it has no diameter coordinate; give diameter_um")
        units = text(dataset[names[0]].attrs.get("units")) or "um"
        micron_m = conventions.in_metres("diameter", np.ones(()), units)
        diameter_um = dataset[names[0]].to_numpy() * round(float(micron_m) * 1e6)
    if np.shape(diameter_um) != (dataset.sizes[dim],):
        raise InputError(f"it has {dataset.sizes[dim]} bins, but {np.size(diameter_um)} diameters")
    return Bins(tuple(np.asarray(diameter_um, dtype=np.float64)))


def _axis_m(dataset: xr.Dataset, axis: str, dim: Hashable) -> np.ndarray:
    names = [n for n, v in dataset.variables.items() if v.dims == (dim,) and axis_of(n) == axis]
    if not names:
        log.warning(f"the xarray Dataset has no {axis} coordinate, so its cells count as 1 m each")
        return np.arange(dataset.sizes[dim]) + 0.5
    values = dataset[dim if dim in names else names[0]]
    return conventions.in_metres(str(values.name), values.to_numpy(), values.attrs.get("units"))


def _times_s(dataset: xr.Dataset, dim: Hashable | None) -> list[float]:
    """Dates count from the reference date of their file, or else from the first day's midnight."""
    dims = () if dim is None else (dim,)
    names = [n for n, v in dataset.variables.items() if v.dims == dims and axis_of(n) == "time"]
    if not names:
        if dim is not None and dataset.sizes[dim] > 1:
            raise InputError(f"the dimension {dim} has no coordinate")
        return [0.0] * (1 if dim is None else dataset.sizes[dim])
    time = dataset[names[0]]
    values = np.atleast_1d(time.to_numpy())
    if values.dtype.kind == "M" and values.size:
        _, _, reference = str(time.encoding.get("units", "")).partition(" since ")
        if reference:
            start = xr.Dataset({"t": ((), 0, {"units": f"seconds since {reference}"})})
            values = values - xr.decode_cf(start)["t"].to_numpy()
        else:
            values = values - values.min().astype("datetime64[D]")
    if values.dtype.kind == "m":
        times_s = values / np.timedelta64(1, "s")
    elif values.dtype.kind in "fiu" or not values.size:
        times_s = conventions.in_seconds(values, time.attrs.get("units"))
    else:
        raise InputError(f"times must be numbers, datetime64 or timedelta64, got {values[0]!r}")
    times_s = times_s.round(3)
    if not np.isfinite(times_s).all() or len(set(times_s)) < len(times_s):
        raise InputError(f"times must be finite and a millisecond or more apart, got {times_s} s")
    return times_s.tolist()


def _state(
    dataset: xr.Dataset, space: set[Hashable], time: Hashable | None
) -> dict[str, xr.Variable]:
    """The 3-D variables, including those that a fields store stacks into one array."""
    state = {
        str(name): values.variable
        for name, values in dataset.data_vars.items()
        if set(values.dims) - {time} == space and values.dtype.kind in "fiu"
    }
    if dataset.attrs.get("dropvae_store") == "fields" and "state" in dataset:
        units = dataset["state"].attrs.get("variable_units", {})
        for name in dataset["variable"].to_numpy().tolist():
            values = dataset["state"].sel(variable=name).variable.copy(deep=False)
            values.attrs = {"units": units.get(name)}
            state.setdefault(name, values)
    return state


def _slice(values: xr.Variable, at: dict[Hashable, int], order: list[Hashable]) -> xr.Variable:
    """One time, without the other times' Dask tasks."""
    values = values.isel(at, missing_dims="ignore").transpose(*order)
    if not values.chunks:
        return values
    data = values.data
    tasks = data.dask.cull(set(flatten(data.__dask_keys__()))).to_dict()
    return xr.Variable(values.dims, da.Array(tasks, data.name, data.chunks, meta=data))


def _compute(values: xr.Variable) -> np.ndarray:
    """Compute in this thread: it is a worker's, and must not wait for other tasks' turn."""
    return values.data.compute(scheduler="synchronous") if values.chunks else values.to_numpy()


def _tile(spectra: xr.Variable) -> tuple[int, int]:
    if not spectra.chunks:
        return 1, 1
    nx, ny = max(spectra.chunks[1]), max(spectra.chunks[2])
    return (nx, ny) if nx * ny * spectra.shape[3] <= MAX_TILE_CELLS else (1, 1)


def _token(values: xr.Variable) -> str:
    """Dask's name for its data, the size and age of an unread file, or else a hash of the data."""
    if values.chunks:
        return str(values.data.name)
    source = Path(values.encoding.get("source", ""))
    if not values._in_memory and source.is_file():
        status = source.stat()
        return digest(status.st_size, status.st_mtime_ns, values.dims, values.shape)
    return tokenize([tokenize(np.ascontiguousarray(part.to_numpy())) for part in values])


def _folder_token(dataset: xr.Dataset) -> str:
    """The files of a Zarr store behind the Dataset. Dask's names miss a rewritten chunk."""
    folder = Path(dataset.encoding.get("source", ""))
    if not folder.name or not folder.is_dir():
        return ""
    return stat_files(folder, sorted(str(p.relative_to(folder)) for p in folder.rglob("*")))[0]
