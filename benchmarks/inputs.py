"""The packaged sample, tiled up to any size and made as hard to read as real output."""

import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import deflate
import h5py
import netCDF4
import numcodecs
import numpy as np
import zarr

from dropvae.demo import SAMPLE
from dropvae.grid import Grid
from tests.pinacles import HALO, clock, make_grid, write_netcdf_tiles

BINS = [f"ff1i{k}" for k in range(1, 34)]
VARIABLES = ["u", "v", "w", "T", "qv"]
LEVELS = 75
PATCH = 20  # columns on a side that come from one place in one snapshot of the sample
STATES = {"ScalarState": [*BINS, "qv"], "VelocityState": ["u", "v", "w"], "DiagnosticState": ["T"]}


@dataclass(frozen=True)
class Case:
    layout: str
    side: int = 640
    snapshots: int = 1
    sky: str = "cumulus"  # or "clear", "overcast"
    tile: int = 160  # columns on a side of one chunk or rank file

    @property
    def grid(self) -> Grid:
        return make_grid((self.side, self.side, LEVELS), (40.0, 40.0, 40.0))

    @property
    def cells(self) -> int:
        return self.grid.size * self.snapshots

    @property
    def piece(self) -> int:
        """Columns on a side of what is made at once."""
        return min(160, self.side)

    def __str__(self) -> str:
        return f"{self.layout}, {self.snapshots} × {self.side}², {self.sky}, tiles of {self.tile}²"


def write_case(case: Case, folder: Path) -> Path:
    """The folder of a run, made unless it is there from before."""
    run = folder / "-".join(map(str, vars(case).values()))
    if (run / "done").exists():
        return run
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir(parents=True)
    corners = list(product(range(0, case.side, case.piece), repeat=2))
    with ProcessPoolExecutor(min(8, os.cpu_count()), get_context("spawn")) as pool:
        for time_s in range(600, 600 * case.snapshots + 1, 600):
            WRITERS[case.layout](case, run, time_s, corners, pool)
    (run / "done").touch()
    os.sync()
    return run


@cache
def _sample() -> np.ndarray:
    """(snapshot, field, x, y, z) of the snapshots that are 10 to 11.5% cloudy, on 75 levels."""
    stacks = []
    for path in sorted(SAMPLE.glob("*/fields/*.h5")):
        with h5py.File(path) as file:
            stack = np.stack([file[name][0] for name in BINS + VARIABLES])
        if 0.1 < (stack[:33].sum(axis=0) > 1e-5).mean() < 0.115:
            stacks.append(stack[..., np.arange(LEVELS) * stack.shape[-1] // LEVELS])
    return np.stack(stacks)


def make_piece(case: Case, time_s: int, corner: tuple[int, int]) -> dict[str, np.ndarray]:
    """The float64 (x, y, z) fields of one piece of the domain. No two are equal."""
    rng, sample, side = np.random.default_rng([time_s, *corner]), _sample(), case.piece
    fields = np.empty((len(BINS + VARIABLES), side, side, LEVELS), np.float32)
    for x, y in product(range(0, side, PATCH), repeat=2):
        patch = np.roll(sample[rng.integers(len(sample))], rng.integers(30, size=2), (1, 2))
        fields[:, x : x + PATCH, y : y + PATCH] = patch[:, :PATCH, :PATCH]
        if case.sky == "clear" and rng.random() > 0.01:
            fields[:33, x : x + PATCH, y : y + PATCH] *= 1e-4
    if case.sky == "overcast":
        bins = fields[:33].reshape(33, -1)
        bins[:] = bins[:, rng.choice(np.flatnonzero(bins.sum(axis=0) > 2e-5), bins.shape[1])]
    piece = {}
    for k, (name, values) in enumerate(zip(BINS + VARIABLES, fields, strict=True)):
        noise = rng.random(values.shape)
        piece[name] = values * (1 + (0.05 if name in BINS else 1e-3) * (noise - 0.5))
        if name in BINS:
            # As in real output: traces fade with size and height, and end above the clouds.
            decades = -12 - k / 4 - np.linspace(0, 1, 56) ** 6 * 65 - noise[..., :56]
            piece[name][..., :56] += np.exp(np.log(10) * decades)
    return piece


def _gzip(values: np.ndarray) -> bytes:
    """HDF5's shuffle and gzip at h5py's default level, but in any process."""
    return bytes(deflate.zlib_compress(numcodecs.Shuffle(8).encode(values), 4))


def _deflated(case: Case, time_s: int, corner: tuple[int, int]) -> dict[str, bytes]:
    return {name: _gzip(values) for name, values in make_piece(case, time_s, corner).items()}


def _create_h5(path: Path, time_s: int, axes: tuple, chunk: int) -> h5py.File:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = h5py.File(path, "w")
    for name, values in zip(("time", *"XYZ"), ([float(time_s)], *axes), strict=True):
        file.create_dataset(name, data=values).make_scale()
    shape, chunks = (1, *map(len, axes)), (1, chunk, chunk, LEVELS)
    for name in BINS + VARIABLES:
        data = file.create_dataset(name, shape, "f8", chunks=chunks, shuffle=True, compression=4)
        for dim, scale in zip(data.dims, ("time", *"XYZ"), strict=True):
            dim.attach_scale(file[scale])
    return file


def _hdf5(case, run, time_s, corners, pool):
    path = run / "fields" / f"{clock(time_s)}-000ms.h5"
    pieces = pool.map(partial(_deflated, case, time_s), corners)
    with _create_h5(path, time_s, case.grid.axes, case.piece) as file:
        for corner, chunks in zip(corners, pieces, strict=True):
            for name, data in chunks.items():
                file[name].id.write_direct_chunk((0, *corner, 0), data)


def _single_file(case: Case, run: Path, time_s: int) -> Path:
    single = write_case(Case("hdf5", case.side, max(2, case.snapshots)), run.parent)
    return single / "fields" / f"{clock(time_s)}-000ms.h5"


def _whole_chunk(path: Path, name: str) -> bytes:
    with h5py.File(path) as file:
        return _gzip(file[name][()])


def _hdf5_gathered(case, run, time_s, corners, pool):
    """One chunk for the whole domain, as a single writer leaves it."""
    chunks = pool.map(partial(_whole_chunk, _single_file(case, run, time_s)), BINS + VARIABLES)
    path = run / "fields" / f"{clock(time_s)}.h5"
    with _create_h5(path, time_s, case.grid.axes, case.side) as file:
        for name, data in zip(BINS + VARIABLES, chunks, strict=True):
            file[name].id.write_direct_chunk((0, 0, 0, 0), data)


def _hdf5_tiles(case, run, time_s, corners, pool):
    """The chunks of the single files, which spares compressing them again."""
    with h5py.File(_single_file(case, run, time_s)) as source:
        for rank, corner in enumerate(corners):
            x, y, z = _part(case, corner).axes
            path, axes = (
                run / "fields" / clock(time_s) / f"{rank}.h5",
                (x - 40 * HALO, y - 40 * HALO, z),
            )
            with _create_h5(path, time_s, axes, case.piece) as file:
                for name in BINS + VARIABLES:
                    _, data = source[name].id.read_direct_chunk((0, *corner, 0))
                    file[name].id.write_direct_chunk((0, 0, 0, 0), data)


def _part(case: Case, corner: tuple[int, int]) -> Grid:
    x, y, z = case.grid.axes
    return Grid(x[corner[0] :][: case.piece], y[corner[1] :][: case.piece], z)


def _rank_files(case, run, time_s, corner):
    piece, folder = make_piece(case, time_s, corner), run / str(corner)
    dsd, variables = [piece[name] for name in BINS], {name: piece[name] for name in VARIABLES}
    tile = case.tile, case.tile
    return write_netcdf_tiles(folder, time_s, dsd, variables, _part(case, corner), tile=tile)


def _netcdf_tiles(case, run, time_s, corners, pool):
    target, ranks = run / "fields" / str(float(time_s)), case.piece // case.tile
    target.mkdir(parents=True)
    folders = pool.map(partial(_rank_files, case, run, time_s), corners)
    for (x, y), folder in zip(corners, folders, strict=True):
        for path in list(folder.iterdir()):
            i, j = divmod(int(path.stem), ranks)
            rank = (x // case.tile + i) * (case.side // case.tile) + y // case.tile + j
            path.rename(target / f"{rank}.nc")
        shutil.rmtree(folder.parents[1])


def _float32_bins(case, time_s, corner):
    piece = make_piece(case, time_s, corner)
    return np.array([piece[name] for name in BINS], np.float32)


def _stacked_netcdf(case, run, time_s, corners, pool):
    dsd = np.empty((33, 1, *case.grid.shape), np.float32)
    pieces = pool.map(partial(_float32_bins, case, time_s), corners)
    for (x, y), values in zip(corners, pieces, strict=True):
        dsd[:, 0, x : x + case.piece, y : y + case.piece] = values
    with netCDF4.Dataset(run / f"drop_distr_{clock(time_s).replace('-', '_')}.nc", "w") as file:
        file.set_fill_off()
        dims = "bins", "time", *"XYZ"
        for name, size in zip(dims, dsd.shape, strict=True):
            file.createDimension(name, size)
        for name, axis in zip("XYZ", case.grid.axes, strict=True):
            file.createVariable(name, "f8", name)[:] = axis
        variable = file.createVariable("drop_distr", "f4", dims)
        for k, values in enumerate(dsd):
            variable[k] = values


def _zarr_piece(case, path, time_s, corner):
    piece, group = make_piece(case, time_s, corner), zarr.open_group(path)
    x, y = (slice(start, start + case.piece) for start in corner)
    for state, names in STATES.items():
        group[state][time_s // 600 - 1, :, x, y] = np.stack([piece[name] for name in names])


def _pinacles_zarr(case, run, time_s, corners, pool):
    path = run / "fields.zarr"
    if not path.exists():
        group = zarr.open_group(path, mode="w", zarr_format=2)
        times = {"time": 600.0 * np.arange(1, case.snapshots + 1)}
        finished = {"finished_write": np.ones(case.snapshots, "i1")}
        for name, values in (
            dict(zip("XYZ", case.grid.axes, strict=True)) | times | finished
        ).items():
            group.create_array(name, data=values)
        for state, names in STATES.items():
            group.attrs[f"{state}_variable_index_map"] = {name: i for i, name in enumerate(names)}
            group.create_array(
                state,
                shape=(case.snapshots, len(names), *case.grid.shape),
                chunks=(1, len(names), case.tile, case.tile, LEVELS),
                dtype="f8",
                compressors=numcodecs.Blosc("lz4", 5, 1),
            )
    list(pool.map(partial(_zarr_piece, case, path, time_s), corners))


WRITERS = {
    "hdf5": _hdf5,
    "hdf5_tiles": _hdf5_tiles,
    "hdf5_gathered": _hdf5_gathered,
    "netcdf_tiles": _netcdf_tiles,
    "stacked_netcdf": _stacked_netcdf,
    "pinacles_zarr": _pinacles_zarr,
}
