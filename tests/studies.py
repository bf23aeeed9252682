"""Small made-up studies, and plain NumPy versions of what the stages compute."""

import hashlib
from pathlib import Path

import numpy as np

from dropvae import Study
from tests.pinacles import random_fields, write_hdf5

SHAPE = (7, 6, 5)
TINY_MODEL = {"steps": 20, "batch": 64, "encoder": [8], "decoder": [8], "optimiser": "adam"}


def write_run(folder, times_s=(600, 1200), shape=SHAPE, writer=write_hdf5, seed=0, **options):
    """Write snapshots that depend only on their time and seed. Returns their paths."""
    return [writer(folder, t, *random_fields(shape, int(t) + seed), **options) for t in times_s]


def study_in(folder, runs=("a",), **tables):
    runs = runs if isinstance(runs, dict) else {name: folder / name for name in runs}
    return Study({"output": folder / "out", "runs": runs, "train": TINY_MODEL} | tables)


def plain_cells(dsd, variables, threshold=1e-5):
    """The cloudy cells of (bin, x, y, z), in x, y, z order, with winds at cell centres."""
    dsd = np.maximum(dsd, 0).astype(np.float32).astype(np.float64)
    mass = dsd.sum(axis=0)
    cloudy = mass > threshold
    centred = dict(variables)
    for axis, name in enumerate("uvw"):
        if name in variables:
            before = np.roll(variables[name], 1, axis)
            if name == "w":
                before[:, :, 0] = 0
            centred[name] = (variables[name] + before) / 2
    cells = {"spectrum": (dsd[:, cloudy] / mass[cloudy]).T, "mass": mass[cloudy]}
    cells |= dict(zip(("ix", "iy", "iz"), np.nonzero(cloudy), strict=True))
    return cells | {name: values[cloudy] for name, values in centred.items()}


def stored_cells(study, run, time_s):
    cells = study.cells(run).compute(scheduler="sync")
    cells = cells.isel(cell=cells.time.values == time_s)
    return cells.isel(cell=np.lexsort((cells.iz, cells.iy, cells.ix)))


def assert_cells(study, run, time_s, dsd, variables, threshold=1e-5):
    cells = stored_cells(study, run, time_s)
    for name, expected in plain_cells(dsd, variables, threshold).items():
        floor = 1e-6 if name in "uvw" else 1e-37
        np.testing.assert_allclose(cells[name], expected, rtol=1e-6, atol=floor, err_msg=name)


def contents(folder):
    """A hash of every file's bytes."""
    files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): hashlib.sha256(p.read_bytes()).hexdigest() for p in files}


def written(folder):
    """What tells a file that was written again, even with the same bytes, from one left alone."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(p.relative_to(folder)): p.stat().st_mtime_ns for p in files}


def changed(folder, before):
    """The top-level entries in which a file was written or removed since ``before``."""
    return {Path(name).parts[0] for name, _ in written(folder).items() ^ before.items()} - {"state"}
