from dataclasses import replace

import numpy as np
from pytest import approx

from dropvae.analysis import drivers
from dropvae.analysis.findings import find
from tests.analysis.made_up import BINS, run


def test_planted_drivers_come_back_along_the_pathway_and_over_latent_space():
    found = find({"a": run(3000), "b": run(None)}, BINS, 0.05)
    cells, progress = found.cells, found.progress
    ones, in_a = np.ones(len(cells)), cells.columns["run"] == 0
    planted = {"w": 1 - 2 * progress, "u": 3 * ones, "v": -4 * ones, "T": cells.latent[:, 1]}
    planted["qv"] = np.where(in_a, np.nan, 0.01)
    cells = replace(cells, columns=cells.columns | planted)

    along = drivers.along_pathway(cells, progress, ["a", "b"])
    assert along.w.sel(run="a").values == approx(1 - 2 * along.progress.values, abs=1 / 24)
    assert along.w.sel(run="b", progress=slice(0.4, 1)).isnull().all()
    assert along.qv.sel(run="a").isnull().all()
    assert drivers.by_stage(cells, progress, found.pathway).wind.values == approx(5)

    plane = drivers.widest_plane(found.pathway.latent)
    latent_map = drivers.over_latent_space(cells, plane)["T"]
    assert latent_map.dims == ("z1", "z2")
    assert abs(latent_map - latent_map.z2).max() < 0.06
