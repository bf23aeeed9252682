"""What a competent user would write instead of dropvae, with xarray, Dask and matplotlib.

Run as ``python -m benchmarks.recipes LAYOUT RUN OUTPUT WORKERS``, it rechunks and extracts.
"""

import logging
import sys
import warnings
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
from distributed import Client

BINS = [f"ff1i{k}" for k in range(1, 34)]
VARIABLES = ["u", "v", "w", "T", "qv"]
BLOCK = {"time": 1, "bin": -1, "X": 160, "Y": 160, "Z": -1}


def open_run(layout: str, run: Path) -> xr.Dataset:
    """``dsd`` and the variables beside it, in chunks that follow the files."""
    same = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    if layout == "stacked_netcdf":
        chunks = {"X": 40}  # contiguous in the file
        files = sorted(run.glob("*.nc"))
        data = xr.open_mfdataset(files, combine="nested", concat_dim="time", chunks=chunks, **same)
        return data.rename(drop_distr="dsd", bins="bin")
    if layout == "pinacles_zarr":
        scalars, winds, other = (
            da.from_zarr(str(run / "fields.zarr" / state))
            for state in ("ScalarState", "VelocityState", "DiagnosticState")
        )
        named = [*(winds[:, i] for i in range(3)), other[:, 0], scalars[:, 33]]
        data = {name: (("time", *"XYZ"), v) for name, v in zip(VARIABLES, named, strict=True)}
        return xr.Dataset(data | {"dsd": (("time", "bin", *"XYZ"), scalars[:, :33])})
    files = sorted(path for path in run.glob("fields/**/*") if path.is_file())
    data = xr.open_mfdataset(files, engine="netcdf4", chunks={}, **same)
    return data[VARIABLES].assign(dsd=data[BINS].to_dataarray("bin").drop_vars("bin"))


def rechunk_and_extract(layout: str, run: Path, output: Path) -> None:
    data = open_run(layout, run).drop_encoding().astype(np.float32)
    block = BLOCK | ({"X": 40, "Y": -1} if layout == "stacked_netcdf" else {})
    data.chunk(block).to_zarr(output / "fields.zarr")
    dsd = xr.open_zarr(output / "fields.zarr").dsd
    mass = dsd.sum("bin", skipna=False)
    mass = mass.where(mass > 1e-5)
    xr.Dataset({"spectrum": dsd / mass, "mass": mass}).to_zarr(output / "cells.zarr")


def encode_dense(fields: Path, model, output: Path, client: Client) -> None:
    def encode(dsd: np.ndarray) -> np.ndarray:
        cloudy = dsd.sum(axis=-1) > 1e-5
        latent = np.full((*cloudy.shape, 3), np.nan, np.float32)
        latent[cloudy] = model.encode(dsd[cloudy])
        return latent

    latent = xr.apply_ufunc(
        encode,
        xr.open_zarr(fields, chunks={"bin": -1}).dsd,
        input_core_dims=[["bin"]],
        output_core_dims=[["component"]],
        dask="parallelized",
        output_dtypes=[np.float32],
        dask_gufunc_kwargs={"output_sizes": {"component": 3}},
    )
    write = latent.to_dataset(name="latent").drop_encoding()
    client.compute(write.to_zarr(output, mode="w", compute=False, consolidated=False)).result()


def scatter(position_m: np.ndarray, rgb: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 6), dpi=150)
    ax = figure.add_subplot(projection="3d")
    ax.scatter(*position_m.T, c=rgb, s=1, linewidths=0, depthshade=False)
    figure.savefig(path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    layout, run, output, workers = sys.argv[1:]
    with Client(n_workers=int(workers), threads_per_worker=1, silence_logs=logging.ERROR):
        rechunk_and_extract(layout, Path(run), Path(output))
