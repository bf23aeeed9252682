import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from dropvae.aircraft import commands
from dropvae.aircraft.comparison import compare
from dropvae.aircraft.prepare import split_rows
from dropvae.aircraft.saved import load_aircraft_model
from dropvae.aircraft.study import AircraftStudy
from dropvae.cluster.pool import Pool
from dropvae.errors import DropvaeError, InputError
from dropvae.model.reductions import weighted_error
from tests.aircraft.campaign import write_activate

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture(scope="module")
def activate(tmp_path_factory):
    """The shipped config, as it is, beside made-up files."""
    folder = tmp_path_factory.mktemp("campaign")
    truth = pd.concat(map(pd.DataFrame, write_activate(folder / "activate").values()))
    (folder / "activate.toml").write_bytes((CONFIGS / "activate.toml").read_bytes())
    study = AircraftStudy(folder / "activate.toml")
    return study, study.run(), truth.reset_index(drop=True)


def test_instruments_are_joined_on_the_right_seconds(activate):
    study, summary, truth = activate
    assert summary["rows"] == len(truth)
    for name in ("updraft", "CO", "effective_radius"):
        np.testing.assert_allclose(study.latents[name], truth[name], atol=1e-9)
    np.testing.assert_array_equal(study.latents["time_s"] // 1, truth["time_s"])


@pytest.mark.parametrize("method", ["pca", "autoencoder"])
def test_planted_regimes_are_found_and_described(activate, method):
    study, summary, truth = activate
    for planted, words in (("clean", ["low CO", "low ozone"]), ("cloud", ["high liquid_water"])):
        regime = study.latents[f"{method}_regime"]
        number = regime[truth[planted]].mode()[0]
        assert ((regime == number) == truth[planted]).mean() > 0.99
        description = summary[method]["regimes"][number - 1]["description"]
        assert all(word in description for word in words)


def test_errors_are_plain_means_with_scales_from_training_rows(activate):
    study, summary, _ = activate
    table, names = study.latents, study.config.fitted
    training, test = (table["split"] == part for part in ("train", "test"))
    x = study.comparison.normalised
    np.testing.assert_allclose(x[training].min(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(x[training].std(axis=0), 1)
    centred = x - x[training].mean(axis=0)
    axes = np.linalg.svd(centred[training], full_matrices=False)[2][:4]
    residual = centred[test] - centred[test] @ axes.T @ axes
    assert summary["pca"]["mse"] == pytest.approx(np.mean(residual**2))
    autoencoder = summary["autoencoder"]
    assert autoencoder["mse"] == pytest.approx(table["autoencoder_error"][test].mean())
    assert list(autoencoder["mse_by_variable"]) == names
    assert 0 < autoencoder["mse"] < summary["pca"]["mse"]
    assert autoencoder["mse_unseen_flights"] == pytest.approx(
        summary["split"]["other"][0]["autoencoder"]
    )


def test_the_paper_recipe_stops_early_and_keeps_its_best_epoch(activate):
    study, summary, _ = activate
    losses = summary["autoencoder"]["history"]["validation"]
    assert len(losses) - 1 - np.argmin(losses) == 25
    network = study.model.autoencoder
    true = study.comparison.normalised[study.latents["split"] == "validation"]
    squares = (network.decode(network.encode(true)) - true) ** 2
    assert np.where(true > 0, 0.1 * squares, squares).mean() == pytest.approx(min(losses), rel=1e-4)


def test_the_weighted_loss_is_the_formula_as_written():
    true, predicted = np.array([[0.0, 1.0, 2.0]]), np.array([[1.0, 3.0, 5.0]])
    assert weighted_error(true, predicted, 0.1, 1.0) == pytest.approx((1 + 4 + 0.9) / 3)


def test_the_output_folder(activate):
    study, summary, _ = activate
    output = study.config.output
    assert json.loads((output / "summary.json").read_text()) == summary
    written = pd.read_csv(output / "latents.csv", parse_dates=["time"])
    assert written["time"].tolist() == study.latents["time"].tolist()
    np.testing.assert_allclose(written["node_4"], study.latents["node_4"], rtol=1e-6)
    pictures = {path.stem for path in (output / "figures").glob("*.png")}
    assert {"distributions", "scree", "sweep", "architecture", "loss", "errors"} < pictures
    assert {"pca_predicted", "pca_pairs", "autoencoder_zoom", "autoencoder_view_6"} < pictures
    assert study.report.read_text().count("data:image/png") == len(pictures)
    zoomed = study.plot("updraft", where={"liquid_water": [2e-6, 1]}, axes=[2, 4]).axes[0]
    in_cloud = study.latents.query("split == 'test' and liquid_water >= 2e-6")
    assert sorted(zoomed.collections[0].get_offsets()[:, 1]) == sorted(in_cloud["node_4"])


def test_a_saved_model_applies_to_new_flights_in_other_units(activate, tmp_path):
    study = activate[0]
    model, same = load_aircraft_model(study.config.output / "model"), study.latents
    pd.testing.assert_frame_equal(model.apply(study.config.files), same.drop(columns="split"))
    rebuilt = model.decode(model.encode(same))
    assert np.corrcoef(rebuilt["CCN"], same["CCN"])[0, 1] > 0.9

    new = same.head(50).assign(altitude=lambda rows: rows["altitude"] * 0.3048, LegIndex=1)
    new["effective_radius"] *= 2
    new.loc[0, "ozone"] = 500
    columns = {name: v.column[0] for name, v in study.config.variables.items()}
    new.rename(columns=columns | {"altitude": "Pressure_Altitude (m)"}).to_csv(tmp_path / "new.csv")
    arguments = [str(study.config.output), str(tmp_path / "new.csv"), "-o", str(tmp_path / "z.csv")]
    assert CliRunner().invoke(commands.aircraft_apply, arguments).exit_code == 0
    applied = pd.read_csv(tmp_path / "z.csv")
    np.testing.assert_allclose(applied["pc_1"][1:], same["pc_1"][1:50], atol=1e-6)
    assert applied["unfamiliar"][0] and applied["unfamiliar"].mean() < 0.2
    assert "exists" in str(CliRunner().invoke(commands.aircraft_apply, arguments).exception)


def test_a_damaged_model_is_refused(activate, tmp_path):
    saved = activate[0].config.output / "model" / "aircraft.safetensors"
    (tmp_path / saved.name).write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load_aircraft_model(tmp_path)


def test_two_variables_with_awkward_names(tmp_path):
    names = ["$\\bad{$", "=<script>x</script>"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    config = {
        "output": tmp_path / "out",
        "files": frame.assign(flight="@one"),
        "variables": dict(zip(names, "ab", strict=True)),
        "autoencoder": {"encoder": [], "decoder": [], "epochs": 3},
    }
    study = AircraftStudy(config)
    summary = study.run()
    assert (summary["components"], summary["autoencoder"]["mse_unseen_flights"]) == (1, None)
    page = study.report.read_text()
    assert "<script>x" not in page and "needs 3 flights" in page
    written = pd.read_csv(tmp_path / "out" / "latents.csv")
    assert written["flight"][0] == "'@one" and f"'{names[1]}" in written
    with pytest.raises(DropvaeError, match="did not write"):
        AircraftStudy(config | {"output": tmp_path}).run()


def test_check_prints_what_is_left_and_writes_nothing(tmp_path):
    (tmp_path / "f.csv").write_text("z (km)\n1\n3\n-9999\n")
    (tmp_path / "c.toml").write_text('output = "out"\nfiles = "f.csv"\nvariables.z.units = "m"')
    result = CliRunner().invoke(commands.aircraft, [str(tmp_path / "c.toml"), "--check"])
    assert result.stdout.split()[-5:] == ["z", "1000.0", "2000.0", "3000.0", "m"]
    assert "z missing" in result.stdout and not (tmp_path / "out").exists()


def test_an_undeclared_flag_is_named(tmp_path):
    frame = pd.DataFrame({"a": np.arange(20.0), "b": np.arange(20) % 3})
    frame.loc[split_rows(20, (0.7, 0.1, 0.2), 0) == "test", "a"] = 1e30
    with pytest.raises(InputError, match=r"a is 1e\+30 .*read\.missing"):
        AircraftStudy({"output": tmp_path, "files": frame, "variables": ["a", "b"]}).run()


def test_the_ten_variable_table(shared, tmp_path):
    settings = [f"files={shared / 'aircraft'}", f"output={tmp_path}", "split.folds=0"]
    study = AircraftStudy(CONFIGS / "act-america.toml", settings)
    selection = study.prepare()
    assert len(selection.rows) == 9730
    assert (selection.removed["kept"] == 0).sum() == 1
    comparison = compare(selection, study.config, Pool())
    pca = comparison.table["pca_error"][comparison.is_test]
    assert abs(pca.mean() - 0.216) < 3 * pca.sem() * np.sqrt(2)
    assert comparison.errors("autoencoder").mean() < 0.0097 / 2
