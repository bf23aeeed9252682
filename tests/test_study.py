import h5py
import numpy as np
import pytest
import xarray as xr

from dropvae.demo import SAMPLE
from dropvae.errors import ConfigError, InputError
from tests.studies import assert_cells, study_in


def test_the_shared_runs_give_their_known_cloudy_cells(shared, tmp_path, client):
    known = {"half": 35_036, "base": 24_119, "double": 18_084}
    study = study_in(tmp_path, {name: shared / "atex" / name for name in known}).extract(client)
    assert {name: study.cells(name).sizes["cell"] for name in known} == known


def test_five_layouts_give_the_same_cells_times_and_latents(shared, finished, tmp_path, client):
    runs = {path.name: path for path in (shared / "layouts").iterdir()}
    study = study_in(tmp_path, runs, model={"path": finished.output.model}).encode(client)
    assert len(runs) == 5
    cells, latents = study.cells("hdf5").compute(), study.latents("hdf5").compute()
    assert latents.time.values.tolist() == [4200, 10200]
    assert latents.latent.isel(component=0).count(["x", "y", "z"]).values.tolist() == [982, 540]
    for run in runs:
        other = study.cells(run)
        xr.testing.assert_equal(other, cells[list(other.data_vars)])
        xr.testing.assert_equal(study.latents(run), latents)


def test_the_sample_equals_numpy_from_file_to_latents(finished):
    with h5py.File(SAMPLE / "half" / "fields" / "00d-01h-20m-00s-000ms.h5") as file:
        dsd = np.stack([file[f"ff1i{k}"][0] for k in range(1, 34)])
        variables = {name: file[name][0] for name in ("u", "v", "w", "T", "qv")}
    np.testing.assert_array_equal(finished.fields("half").dsd.sel(time=4800), dsd)
    assert_cells(finished, "half", 4800, dsd, variables)
    cloudy = dsd.sum(axis=0, dtype=np.float64) > 1e-5
    latent = finished.latents("half").latent.sel(time=4800).values
    np.testing.assert_array_equal(np.isfinite(latent).all(axis=-1), cloudy)
    np.testing.assert_allclose(latent[cloudy], finished.model.encode(dsd[:, cloudy].T), atol=1e-4)


def test_the_sample_is_small_and_rains_first_at_half_the_aerosol(finished):
    assert sum(path.stat().st_size for path in SAMPLE.rglob("*")) <= 5e6
    onsets = [run["onset_s"] for run in finished.summary["runs"].values()]
    assert onsets[0] < onsets[1] < onsets[2]


def test_results_open_lazily_and_wrong_names_are_explained(finished, tmp_path):
    for data in (
        finished.fields("half").dsd,
        finished.cells("half").w,
        finished.latents("half").rgb,
    ):
        assert data.chunks
    assert "cloudy cells" in finished._repr_html_()
    with pytest.raises(ConfigError, match="the runs are half, base, double"):
        finished.cells("hlaf")
    with pytest.raises(InputError, match="has them at 1200, 2400"):
        finished.export("half", 5, tmp_path / "a.vtu")
    finished.export("half", 4800, tmp_path / "a.vtu")
    count = finished.output.cells("half").by_time()[4800].cloudy_cells
    assert f'NumberOfCells="{count}"' in (tmp_path / "a.vtu").read_text()
