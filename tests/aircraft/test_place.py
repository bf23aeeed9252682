from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from dropvae.aircraft.bulk import sample_cells
from dropvae.aircraft.place import Simulated, place
from dropvae.aircraft.spectra import PlaceConfig, read_spectra
from dropvae.aircraft.study import AircraftStudy
from dropvae.analysis.probe import Probe
from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.settings import load_settings
from tests.aircraft.campaign import FCDP_EDGES_UM, write_icartt

CONFIGS = Path(__file__).parents[2] / "configs"
BINS = Bins.pinacles()
FCDP = Probe.from_edges(FCDP_EDGES_UM)


@pytest.fixture(scope="module")
def simulated(finished):
    return Simulated(finished.model, None, sample_cells(finished.output.root, 20_000).spectrum)


@given(st.sets(st.integers(0, 20_000), min_size=2, max_size=12), st.integers(0, 99))
@settings(max_examples=40, deadline=None)
def test_rebinning_conserves_mass_and_keeps_it_in_range(edges, seed):
    edges, rng = np.array(sorted(edges), float), np.random.default_rng(seed)
    present = np.r_[True, rng.random(len(edges) - 2) < 0.7]  # some classes leave gaps
    probe = Probe(edges[:-1][present], edges[1:][present])
    mass = rng.random((3, len(probe))) ** 8
    binned, beyond = probe.to_bins(mass, BINS)
    np.testing.assert_allclose(binned.sum(axis=1), mass.sum(axis=1))
    assert binned.min() >= 0 and (beyond <= mass.sum(axis=1) + 1e-12).all()
    assert binned[:, 1:-1][:, probe.seen(BINS)[1:-1] == 0].sum() < 1e-12


def test_every_kind_of_concentration_gives_the_water_of_an_exponential_spectrum():
    edges = np.geomspace(10, 20_000, 200)
    probe, slope = Probe.from_edges(edges), 1 / 400
    number, middle = -np.diff(np.exp(-slope * edges)), np.sqrt(edges[1:] * edges[:-1])
    density = slope * np.exp(-slope * middle)
    kinds = {"bin": number, "diameter": density, "ln diameter": density * middle}
    for per, values in (kinds | {"log10 diameter": density * middle * np.log(10)}).items():
        water = 1000 * np.pi * (1e-6 / slope) ** 3
        assert probe.mass(values[None], per).sum() == pytest.approx(water, rel=2e-3)


def test_bulk_variables_are_those_of_the_stored_cells(finished, tmp_path):
    study = AircraftStudy({"output": tmp_path, "les": finished.output.root, "les_cells": 10**6})
    rows = study.prepare().rows
    assert len(rows) == sum(run["cloudy_cells"] for run in finished.summary["runs"].values())
    snapshot = finished.output.cells("half").snapshots()[-1]
    cells, rows = snapshot.read(0), rows[rows["flight"] == f"half {snapshot.record.time_s:g} s"]
    number = cells.spectrum * cells.mass[:, None] / BINS.drop_mass_kg
    radius = BINS.diameter_um / 2
    expected = {
        "height": snapshot.layout.grid.z_m[cells.index[:, 2]],
        "temperature": cells.carried["T"],
        "updraft": cells.carried["w"],
        "water": cells.mass * 1000,
        "effective_radius": number @ radius**3 / (number @ radius**2),
        "number": number.sum(axis=1) / 1e6,
    }
    assert list(expected) == study.config.fitted
    np.testing.assert_allclose(rows[list(expected)], np.column_stack(list(expected.values())), 1e-5)


def test_les_spectra_come_back_through_two_probes(simulated):
    probe, spectrum = (
        Probe.from_edges([*FCDP_EDGES_UM, *range(60, 3000, 10)]),
        simulated.spectrum[::10],
    )
    table, _ = simulated.place(probe.mass(probe.measure(spectrum, BINS, "bin"), "bin"), probe)
    moved = np.linalg.norm(table.filter(like="latent_") - simulated.latent[::10], axis=1)
    assert np.median(moved) < 0.03 and np.quantile(moved, 0.99) < 0.3
    assert table["unlike_simulated"].mean() < 0.02


def test_spectra_unlike_any_cloud_are_flagged(simulated):
    probe = Probe.from_edges([4, 5, 3000, 4000, 20_000, 30_000])
    mass = np.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 0, 0], [1, np.nan, 0, 0, 0]])
    table, _ = simulated.place(mass, probe)
    flags = [
        "poorly reconstructed",
        "mostly beyond the grid",
        "too little water",
        "missing classes",
    ]
    assert table["flag"].tolist() == flags
    assert table["unlike_simulated"].tolist() == [True, True, False, False]
    assert table["latent_1"].isna().tolist() == [False, False, True, True]


def test_a_cloud_probe_file(finished, simulated, tmp_path):
    spectrum = simulated.spectrum[simulated.spectrum @ FCDP.seen(BINS) > 0.995][::20]
    concentration = FCDP.measure(spectrum * 3e-4, BINS, "log10 diameter")
    concentration[0] *= 1e-3
    columns = {f"dNdlogD_{n:03}_FCDP": ("#/cm3", c / 1e6) for n, c in enumerate(concentration.T, 3)}
    write_icartt(tmp_path / "ACTIVATE-FCDP_HU25_20200214_R0.ict", range(len(spectrum)), columns)
    settings = [f"study={finished.output.root}", f"files={tmp_path}", f"output={tmp_path / 'out'}"]
    placed = place(CONFIGS / "place-fcdp.toml", settings)
    table = placed.table[1:]
    assert placed.table["flag"][0] == "too little water"
    np.testing.assert_allclose(table["water_kg_m3"], 3e-4, rtol=0.01)
    latent = table.filter(like="latent_").to_numpy()
    assert np.median(np.linalg.norm(latent - finished.model.encode(spectrum[1:]), axis=1)) < 0.1
    np.testing.assert_allclose(table[["red", "green", "blue"]], finished.model.rgb(latent))
    assert (table["stage"] == "ambient").all()
    assert "cannot see 50–7,298 µm" in placed.report.read_text()


def test_the_kind_of_concentration_is_never_guessed():
    frame = pd.DataFrame({"n10 (m-3)": [1.0], "n2 (cm-3)": [1.0]})
    config = {"output": "o", "study": "s", "files": frame}
    config["spectrum"] = {"column": "n*", "edges": [1, 2, 3]}
    with pytest.raises(InputError, match=r"set spectrum\.per"):
        read_spectra(load_settings(PlaceConfig, config))
    (measured,) = read_spectra(load_settings(PlaceConfig, config, ["spectrum.per=bin"]))
    np.testing.assert_allclose(measured.mass[0] / measured.probe.drop_mass_kg, [1e6, 1])
    with pytest.raises(InputError, match="has 2 size classes"):
        read_spectra(load_settings(PlaceConfig, config, ["spectrum.edges=[1, 2]"]))


def test_real_rain_lands_at_the_rain_end_or_is_flagged(shared, finished, tmp_path):
    (path,) = (shared / "disdrometer").iterdir()
    settings = [f"study={finished.output.root}", f"files={path}", f"output={tmp_path}"]
    placed = place(CONFIGS / "place-disdrometer.toml", settings)
    table = placed.table
    assert len(table) == 161 and (table["unlike_simulated"] | (table["progress"] > 0.8)).all()
    assert table["progress"].median() > 0.9
    assert placed.summary["instruments"][0]["blind_um"] == [
        (BINS.edges_um[0], pytest.approx(249.5))
    ]
    with xr.open_dataset(path) as dataset:
        water_g_m3 = dataset["LWC"].sel(velocity_method="theoretical_velocity")
        np.testing.assert_allclose(table["water_kg_m3"] * 1000, water_g_m3, rtol=0.05)
