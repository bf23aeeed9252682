"""Snapshots in HDF5 or NetCDF-4: one file or one tile a file, one variable a bin or all stacked."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import h5py
import numpy as np

from dropvae.bins import Bins
from dropvae.errors import IncompleteError, InputError
from dropvae.grid import Grid
from dropvae.progress import log
from dropvae.sources import conventions, mosaic
from dropvae.sources.chunks import Index
from dropvae.sources.conventions import axis_of, text
from dropvae.sources.hdf5_arrays import OpenFile, open_file
from dropvae.sources.reader import (
    Field,
    FieldReader,
    Region,
    Targets,
    cut,
    declared_fills,
    overlap,
    reading,
)

STACKED = "drop_distr"
ARCHIVE_STEP_M = 40.0  # the grid of Will et al. 2023, whose archive has this layout
NO_COORDINATE = "This is a netCDF dimension but not a netCDF variable"


@dataclass(frozen=True)
class Tile:
    path: str
    x: slice
    y: slice


@dataclass(frozen=True, kw_only=True, eq=False)
class Hdf5Reader(FieldReader):
    tiles: tuple[Tile, ...]
    places: Mapping[Field, tuple[str, Index]]  # each field's dataset, and its index before x, y, z
    order: tuple[int, ...]  # which of x, y and z each of the last three axes is
    bins_per_chunk: int

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        deque(self.fill_in_turn(x, y, targets), maxlen=0)

    def fill_in_turn(self, x: slice, y: slice, targets: Targets) -> Iterator[Field]:
        by_dataset = defaultdict(list)
        for key in targets:
            by_dataset[self.places[key][0]].append(key)
        touched = [
            (tile, along_x, along_y)
            for tile in self.tiles
            if (along_x := overlap(x, tile.x)) and (along_y := overlap(y, tile.y))
        ]
        for tile, along_x, along_y in touched:
            into, inside = zip(along_x, along_y, strict=True)
            with open_file(tile.path) as file:
                for name, keys in by_dataset.items():
                    self._copy(file, tile, name, inside, {k: targets[k][into] for k in keys})
                    if tile is touched[-1][0]:
                        yield from keys

    def _copy(
        self, file: OpenFile, tile: Tile, name: str, inside: tuple[slice, ...], targets: Targets
    ) -> None:
        array, nz = file.array(name), self.grid.shape[2]
        shape = (tile.x.stop - tile.x.start, tile.y.stop - tile.y.start, nz)
        _check_shape(name, array.shape, tuple(shape[axis] for axis in self.order))
        box = (*inside, slice(0, nz))
        array.copy(
            tuple(box[axis] for axis in self.order),
            [(self.places[key][1], out.transpose(self.order)) for key, out in targets.items()],
        )
        for key, out in targets.items():
            self.check(key, out)

    def regions(self) -> list[Region]:
        return [region for tile in self.tiles for region in cut(tile.x, tile.y, self.tile)]

    def chunk_of(self, key: Field) -> object:
        return key if isinstance(key, str) else key // self.bins_per_chunk


def open_single(path: str) -> Hdf5Reader:
    """A snapshot in one file."""
    with open_file(path, attributes=True) as file:
        return _describe(path, file)


def open_tiles(folder: str, paths: Sequence[str], extent: mosaic.Extent) -> Hdf5Reader:
    """A snapshot with one file a tile. Only the first file's variables are looked at."""
    if not paths:
        raise IncompleteError(f"{folder}: it holds no tile files")
    first = open_single(paths[0])
    headers = [read_header(path) for path in paths]
    with reading(folder):
        grid, regions = mosaic.assemble(headers, extent)
    tiles = tuple(Tile(path, *region) for path, region in zip(paths, regions, strict=True))
    return replace(first, location=folder, grid=grid, tiles=tiles)


def read_header(path: str) -> mosaic.Header:
    with open_file(path) as file:
        grid = Grid(*(file.array(name).whole() for name in "XYZ"))
        time_s = file.array("time").whole().item() if "time" in file.group else 0.0
        return mosaic.Header(path, grid, time_s)


def read_time_s(path: str) -> float:
    """The time of a file whose name does not give it."""
    with open_file(path, attributes=True) as file:
        for name in file.group:
            if axis_of(name) == "time" and _is_coordinate(file.group[name]):
                units = file.group[name].attrs.get("units")
                times_s = conventions.in_seconds(file.array(name).whole(), units)
                if times_s.size == 1 and 0 <= times_s.item() < 1e19:
                    return times_s.item()
        raise InputError("neither its name nor a time variable gives it one time")


def _describe(path: str, file: OpenFile) -> Hdf5Reader:
    datasets = {name: file.group[name] for name in file.group}
    datasets = {name: d for name, d in datasets.items() if isinstance(d, h5py.Dataset)}
    bins, places = Bins.pinacles(), dict[Field, tuple[str, Index]]()
    names = (STACKED,) if STACKED in datasets else conventions.bin_names(datasets)
    sample = datasets[names[0]]
    if sample.ndim < 3:
        raise InputError(f"{names[0]} has the shape {sample.shape}, so it is no 3-D field")
    leading, cells = sample.shape[:-3], sample.shape[-3:]
    if STACKED in datasets:
        if [n for n in leading if n != 1] != [len(bins)]:
            raise InputError(
                f"expected {STACKED}({len(bins)} bins, 1 time, x, y, z), got {sample.shape}"
            )
        places |= {k: (STACKED, tuple(k % n for n in leading)) for k in range(len(bins))}
    elif leading not in ((), (1,)):
        raise InputError(f"expected {names[0]}(1 time, x, y, z), got {sample.shape}")
    else:
        places |= {k: (name, (0,) * len(leading)) for k, name in enumerate(names)}
    for name in names:
        _check_bins(file, datasets[name], name, sample.shape)

    variables, fills = {}, dict[Field, tuple[float, ...]]()
    for name, dataset in datasets.items():
        is_field = dataset.shape in (cells, (1, *cells)) and dataset.dtype.kind in "fiu"
        if is_field and name not in names and not _is_packed(dataset):
            units = text(dataset.attrs.get("units"))
            variables[name] = units or conventions.PINACLES_UNITS.get(name, "")
            places[name], fills[name] = (
                (name, (0,) * (dataset.ndim - 3)),
                declared_fills(dataset.attrs),
            )

    grid, order = _grid(path, file, sample)
    chunk = (not file.array(names[0]).is_sliced and sample.chunks) or (1,) * sample.ndim
    tile_x, tile_y = (min(chunk[-3:][order.index(axis)], grid.shape[axis]) for axis in (0, 1))
    return Hdf5Reader(
        location=path,
        grid=grid,
        bins=bins,
        variables=variables,
        staggered=True,
        tile=(tile_x, tile_y),
        fills=fills,
        bin_names=() if STACKED in datasets else names,
        tiles=(Tile(path, slice(0, grid.shape[0]), slice(0, grid.shape[1])),),
        places=places,
        order=order,
        bins_per_chunk=chunk[leading.index(len(bins))] if STACKED in datasets else 1,
    )


def _check_bins(file: OpenFile, dataset: h5py.Dataset, name: str, shape: Index) -> None:
    if dataset.shape != shape:
        raise InputError(f"{name} has the shape {dataset.shape}, but the first bin {shape}")
    if dataset.dtype.kind != "f" or _is_packed(dataset):
        raise InputError(f"{name} is packed or holds integers, but bins must be plain floats")
    conventions.check_bin_units(name, dataset.attrs.get("units"))
    file.array(name).check_written()


def _check_shape(name: str, shape: Index, cells: Index) -> None:
    if shape[-3:] != cells:
        raise InputError(f"{name} has {shape[-3:]} cells, but its coordinates have {cells}")


def _grid(path: str, file: OpenFile, sample: h5py.Dataset) -> tuple[Grid, tuple[int, ...]]:
    """Axes are told by name where all three have a known one, and else by position."""
    scales = [dimension[0].name[1:] if len(dimension) else "" for dimension in sample.dims][-3:]
    named = [axis_of(scale) or "" for scale in scales]
    order = tuple("xyz".index(a) for a in named) if sorted(named) == list("xyz") else (0, 1, 2)
    axes = []
    for axis, letter in enumerate("xyz"):
        scale, size = scales[order.index(axis)], sample.shape[-3:][order.index(axis)]
        candidates = [scale, *(name for name in file.group if axis_of(name) == letter)]
        name = next((n for n in candidates if n and _is_coordinate(file.group[n])), None)
        if name is not None:
            values = file.array(name).whole()
            if values.shape != (size,):
                raise InputError(f"{name} has {values.size} values for {size} cells")
            axes.append(conventions.in_metres(name, values, file.group[name].attrs.get("units")))
        elif STACKED in file.group:
            log.warning(f"{path} has no {letter} coordinate: assuming {ARCHIVE_STEP_M:g} m cells")
            axes.append((np.arange(size) + 0.5) * ARCHIVE_STEP_M)
        else:
            raise IncompleteError(f"the coordinate {letter.upper()} is missing")
    return Grid(*axes), order


def _is_coordinate(item: h5py.HLObject) -> bool:
    is_vector = isinstance(item, h5py.Dataset) and item.ndim <= 1
    return is_vector and not text(item.attrs.get("NAME")).startswith(NO_COORDINATE)


def _is_packed(dataset: h5py.Dataset) -> bool:
    return "scale_factor" in dataset.attrs or "add_offset" in dataset.attrs
