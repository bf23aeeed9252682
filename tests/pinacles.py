"""Write arrays in each of the five layouts, as PINACLES and the LES paper's archive do.

Every writer takes ``(run, time_s, dsd, variables=None, grid=None)`` and options, adds one snapshot
to the run's folder, and returns the file or folder that it wrote. ``dsd`` is (33, x, y, z) in
kg/kg, or any sequence of 33 (x, y, z) arrays. ``variables`` maps names to (x, y, z) arrays.
``tile`` is the columns (x, y) of a chunk or a rank; ``ranks`` cuts the domain as MPI does instead.
"""

import itertools
from pathlib import Path

import h5py
import numpy as np

from dropvae.grid import Grid

BIN_NAMES = [f"ff1i{k}" for k in range(1, 34)]
UNITS = {"T": "K", "u": "m/s", "v": "m/s", "w": "m/s"} | dict.fromkeys(BIN_NAMES, "kg kg^{-1}")
HALO = 4


def make_grid(shape, spacing_m=(100.0, 100.0, 60.0)):
    return Grid(*((np.arange(n) + 0.5) * step for n, step in zip(shape, spacing_m, strict=True)))


def random_fields(shape, seed=0, cloudy_share=0.2):
    """Spectra with traces in clear air, and the five variables that are carried by default."""
    rng = np.random.default_rng(seed)
    traces = 10 ** rng.uniform(-89, -10, (33, *shape)) * (rng.random((33, *shape)) < 0.75)
    peak = rng.uniform(3, 22, shape)
    spectra = np.exp(-0.5 * ((np.arange(33).reshape(-1, 1, 1, 1) - peak) / 2) ** 2)
    mass = rng.uniform(5e-5, 1e-3, shape) * (rng.random(shape) < cloudy_share)
    variables = {name: rng.normal(size=shape) for name in "uvw"}
    variables |= {"T": rng.normal(290, 2, shape), "qv": rng.uniform(0.005, 0.015, shape)}
    return traces + mass * spectra / spectra.sum(0), variables


def clock(time_s):
    s = int(time_s)
    return f"{s // 86400:02}d-{s // 3600 % 24:02}h-{s // 60 % 60:02}m-{s % 60:02}s"


def write_hdf5(run, time_s, dsd, variables=None, grid=None, *, tile=None, **storage):
    """One file with one chunk a tile. ``storage`` replaces options of h5py's create_dataset."""
    grid, path = grid or make_grid(dsd[0].shape), Path(run) / "fields"
    path.mkdir(parents=True, exist_ok=True)
    path /= f"{clock(time_s)}-{round(time_s % 1 * 1000):03}ms.h5"
    chunks = (1, *np.minimum(tile or grid.shape[:2], grid.shape[:2]), grid.shape[2])
    fields = _fields(dsd, variables)
    _write_h5(path, time_s, fields, grid.axes, {"chunks": chunks} | storage, units=True)
    return path


def write_hdf5_tiles(
    run, time_s, dsd, variables=None, grid=None, *, tile=None, ranks=(2, 2), **storage
):
    """One compressed file a node, without units, and with X and Y a halo too early."""
    grid, folder = grid or make_grid(dsd[0].shape), Path(run) / "fields" / clock(time_s)
    folder.mkdir(parents=True, exist_ok=True)
    dx, dy, _ = grid.spacing_m
    for rank, (x, y) in enumerate(_tiles(grid, tile, ranks)):
        axes = grid.x_m[x] - HALO * dx, grid.y_m[y] - HALO * dy, grid.z_m
        options = {"chunks": (1, *map(len, axes))} | storage
        fields = _fields(dsd, variables, x, y)
        _write_h5(folder / f"{rank}.h5", time_s, fields, axes, options, units=False)
    return folder


def write_netcdf_tiles(run, time_s, dsd, variables=None, grid=None, *, tile=None, ranks=(3, 2)):
    """One uncompressed NetCDF-4 file a rank."""
    import netCDF4

    grid, folder = grid or make_grid(dsd[0].shape), Path(run) / "fields" / str(float(time_s))
    folder.mkdir(parents=True, exist_ok=True)
    for rank, (x, y) in enumerate(_tiles(grid, tile, ranks)):
        with netCDF4.Dataset(folder / f"{rank}.nc", "w") as file:
            axes = {"time": [time_s], "X": grid.x_m[x], "Y": grid.y_m[y], "Z": grid.z_m}
            for name, values in axes.items():
                file.createDimension(name, len(values))
            fields = dict(_fields(dsd, variables, x, y))
            for name in axes:
                file.createVariable(name, "f8", (name,)).units = "s" if name == "time" else "m"
            for name in fields:
                file.createVariable(name, "f8", tuple(axes)).units = UNITS.get(name, "None")
            for name, values in (axes | fields).items():
                file[name][:] = values
    return folder


def write_stacked_netcdf(run, time_s, dsd, variables=None, grid=None, **storage):
    """drop_distr(bins, time, X, Y, Z) as float32. This layout has no place for ``variables``."""
    import netCDF4

    grid = grid or make_grid(dsd[0].shape)
    Path(run).mkdir(parents=True, exist_ok=True)
    path = Path(run) / f"drop_distr_{clock(time_s).replace('-', '_')}.nc"
    with netCDF4.Dataset(path, "w") as file:
        dims = dict(zip(("bins", "time", *"XYZ"), (len(dsd), 1, *grid.shape), strict=True))
        for name, size in dims.items():
            file.createDimension(name, size)
        for name, values in zip("XYZ", grid.axes, strict=True):
            file.createVariable(name, "f8", (name,))[:] = values
        stacked = file.createVariable("drop_distr", "f4", tuple(dims), **storage)
        for k, values in enumerate(dsd):
            stacked[k, 0] = values
    return path


def write_pinacles_zarr(
    run,
    time_s,
    dsd,
    variables=None,
    grid=None,
    *,
    tile=None,
    finished=True,
    per_chunk=None,
    **storage,
):
    """Append a time to fields.zarr, or rewrite one. ``per_chunk`` variables share a chunk."""
    import numcodecs
    import zarr

    grid, path = grid or make_grid(dsd[0].shape), Path(run) / "fields.zarr"
    states = {"ScalarState": {}, "VelocityState": {}, "DiagnosticState": {}}
    for name, values in _fields(dsd, variables):
        scalar = name.startswith("q") or name in BIN_NAMES
        state = "VelocityState" if name in ("u", "v", "w") else "DiagnosticState"
        states["ScalarState" if scalar else state][name] = values
    states = {state: fields for state, fields in states.items() if fields}
    tile = tuple(tile or grid.shape[:2])
    storage = {"compressors": numcodecs.Blosc("lz4", 5, 1), "dtype": "f8"} | storage

    with zarr.config.set({"array.write_empty_chunks": True}):
        group = zarr.open_group(path, mode="a", zarr_format=2)
        if "time" not in group:
            for name, values in zip("XYZ", grid.axes, strict=True):
                group.create_array(name, data=values)
            group.create_array("time", shape=(0,), chunks=(1024,), dtype="f8")
            group.create_array("finished_write", shape=(0,), chunks=(1024,), dtype="i1")
            for state, fields in states.items():
                chunks = (1, per_chunk or len(fields), *tile, grid.shape[2])
                shape = (0, len(fields), *grid.shape)
                group.create_array(state, shape=shape, **({"chunks": chunks} | storage))
                group.attrs[f"{state}_variable_index_map"] = {n: i for i, n in enumerate(fields)}
                group.attrs[f"{state}_units"] = {n: UNITS.get(n, "None") for n in fields}
        times_s = group["time"][:].tolist()
        index = times_s.index(time_s) if time_s in times_s else len(times_s)
        for name in ("time", "finished_write", *states):
            group[name].resize((max(index + 1, len(times_s)), *group[name].shape[1:]))
        group["time"][index] = time_s
        for state, fields in states.items():
            array = group[state]
            for x, y in _tiles(grid, tile, None):
                array[index, :, x, y] = np.stack([values[x, y] for values in fields.values()])
        group["finished_write"][index] = finished
    return path


WRITERS = {
    "hdf5": write_hdf5,
    "hdf5_tiles": write_hdf5_tiles,
    "netcdf_tiles": write_netcdf_tiles,
    "stacked_netcdf": write_stacked_netcdf,
    "pinacles_zarr": write_pinacles_zarr,
}


def _fields(dsd, variables, x=slice(None), y=slice(None)):
    bins = zip(BIN_NAMES, dsd, strict=False)  # fewer than 33 make a file that lacks some
    for name, values in itertools.chain((variables or {}).items(), bins):
        yield name, values[x, y]


def _tiles(grid, tile, ranks):
    """Each rank's columns. The rank runs fastest along y, and the first ones are the larger."""
    edges = []
    for axis, n in enumerate(grid.shape[:2]):
        if tile:
            edges.append([*range(0, n, tile[axis]), n])
        else:
            parts = np.array_split(np.arange(n), min(ranks[axis], n))
            edges.append([*(int(part[0]) for part in parts), n])
    return itertools.product(*([slice(*ends) for ends in itertools.pairwise(e)] for e in edges))


def _write_h5(path, time_s, fields, axes, storage, units):
    with h5py.File(path, "w") as file:
        scales = []
        for name, values in zip(("time", *"XYZ"), ([time_s], *axes), strict=True):
            scales.append(file.create_dataset(name, data=values, dtype="f8"))
            scales[-1].make_scale()
        options = {"dtype": "f8", "compression": "gzip", "shuffle": True} | storage
        for name, values in fields:
            dataset = file.create_dataset(name, data=values[None], **options)
            for dimension, scale in zip(dataset.dims, scales, strict=True):
                dimension.attach_scale(scale)
            if units:
                dataset.attrs["units"] = UNITS.get(name, "None")
