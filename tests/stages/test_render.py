"""The render stage on real stores: the packaged sample, made-up runs and the shared runs."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr
from PIL import Image
from pytest import approx

from dropvae.analysis.pathway import load_pathway
from dropvae.bins import Bins
from dropvae.cluster.pool import Pool
from dropvae.model.settings import TrainSettings
from dropvae.plots.timing import plot_onset
from dropvae.report.drawing import Drawing
from dropvae.report.figures import PICTURES, PLOTS
from dropvae.stages import reduce
from dropvae.stages.pieces import held_out
from dropvae.stages.render import load_findings, render
from dropvae.store.output import Output
from dropvae.study import Study
from tests.analysis.made_up import BINS, GRID, diameters_um, lognormal
from tests.studies import written

ODD_NAME = "_<b>$x^$ é"


def dataset(onset_s, times_s, bins=BINS, shape=GRID.shape, count=1000):
    dsd = np.zeros((len(times_s), np.prod(shape), len(bins)), np.float32)
    for snapshot, time_s in zip(dsd, times_s, strict=True):
        if time_s > 0:
            cloudy = np.random.default_rng(time_s).choice(len(snapshot), count, replace=False)
            snapshot[cloudy] = 3e-4 * lognormal(diameters_um(count, time_s, onset_s), bins=bins)
    axes = {name: np.arange(n) * 50.0 + 25 for name, n in zip("xyz", shape, strict=True)}
    return xr.Dataset(
        {"dsd": (("time", *"xyz", "bin"), dsd.reshape(len(times_s), *shape, len(bins)))},
        {"time": np.array(times_s, float), "diameter": ("bin", bins.diameter_um), **axes},
    )


def results(root):
    paths = [*root.glob("figures/*"), *root.glob("tables/*"), *root.glob("summaries/*")]
    paths += [root / name for name in ("report.html", "summary.json", "pathway.json")]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def test_the_numbers_equal_plain_numpy_over_the_stores(finished):
    summary, model, output = finished.summary, finished.model, finished.output
    errors, unseen, first_rows = [], [], held_out(output)
    for name in finished.runs:
        series = xr.load_dataset(output.root / "tables" / f"run_{name}.nc", decode_timedelta=False)
        before = sum(map(len, errors))
        for snapshot in output.encoded(name):
            for cells in map(snapshot.cells.read, snapshot.cells.cloudy_blocks):
                share = cells.mass @ cells.spectrum[:, 13:].sum(axis=1) / cells.mass.sum()
                assert series.rain_water_share.sel(time=snapshot.time_s) == approx(share, abs=1e-5)
                errors.append(model.errors(cells.spectrum))
                unseen.append(errors[-1][first_rows.get((name, snapshot.time_s, 0), len(cells)) :])
        assert summary["runs"][name]["cloudy_cells"] == sum(map(len, errors)) - before
    quality = summary["quality"]
    assert quality["all"]["vae"]["error"] == approx(np.concatenate(errors).mean(), rel=1e-3)
    assert quality["held_out"]["vae"]["error"] == approx(np.concatenate(unseen).mean(), rel=1e-3)
    assert summary["train"]["devices"] == model.info["devices"]
    pathway = load_pathway(output.root / "pathway.json", model.fingerprint)
    assert pathway.diameter_um == approx(summary["pathway"]["diameter_um"])


def test_every_figure_is_written(finished):
    folder = finished.output.root / "figures"
    assert {path.stem for path in folder.glob("*.png")} == {*PICTURES, *PLOTS}
    assert {path.stem for path in folder.glob("*.pdf")} == set(PLOTS)
    times = {s.time_s for name in finished.runs for s in finished.output.encoded(name)}
    with Image.open(folder / "clouds.gif") as film:
        assert film.n_frames == len(times)


def test_redrawing_reads_no_cells_and_gives_the_same_bytes(finished, tmp_path):
    root = shutil.copytree(finished.output.root, tmp_path / "copy")
    shards = [p for p in root.glob("cells/*/spectrum/**/*") if p.is_file() and p.suffix != ".json"]
    assert shards
    for shard in shards:
        shard.write_bytes(b"")
    shutil.rmtree(root / "figures")
    (root / "summaries" / "0123456789abcdef.safetensors").write_text("of an older model")
    with Pool() as pool:
        render(Output(root), finished.runs, finished.config.render, pool)
        assert not pool.started
    expected = results(finished.output.root)
    assert [name for name, data in results(root).items() if expected.get(name) != data] == []
    assert results(root).keys() == expected.keys()


def test_a_new_style_redraws_only_what_it_changes(finished, tmp_path):
    root = shutil.copytree(finished.output.root, tmp_path / "copy")
    folder, style = root / "figures", finished.config.render.model_copy(update={"times_s": (2400,)})
    (folder / "onset.pdf").unlink()
    (folder / "training.png").write_bytes((folder / "training.png").read_bytes()[:-500])
    before = written(folder)
    render(Output(root), finished.runs, style, Pool())
    again = {name for name, _ in written(folder).items() - before.items()}
    timed = {"clouds.png", "clouds_progress.png", "sections.png"} | {
        f"composition{name}" for name in (".png", ".pdf", "_progress.png", "_progress.pdf")
    }
    mended = {"onset.pdf", "training.png", "training.pdf"}
    assert again == timed | mended | {"clouds.gif"}
    old = finished.output.root / "figures"
    assert {n for n in again if (folder / n).read_bytes() != (old / n).read_bytes()} == timed


def test_the_order_of_runs_is_part_of_what_a_figure_shows(tmp_path):
    runs = {"half": np.zeros(3), "base": np.ones(3)}
    orders = runs, dict(runs), dict(reversed(runs.items()))
    first, same, swapped = (Drawing(tmp_path, plot_onset, (order,)).mark() for order in orders)
    assert first == same != swapped


def test_only_lost_or_damaged_summaries_are_made_again(finished, client, tmp_path):
    root = shutil.copytree(finished.output.root, tmp_path / "copy")
    lost, damaged, *others = sorted(root.glob("summaries/*"))
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-100])
    inodes = [path.stat().st_ino for path in others]
    findings = load_findings(Output(root), finished.runs, pool=Pool(client=client))
    assert [path.stat().st_ino for path in others] == inodes
    assert results(root) == results(finished.output.root)
    assert findings.runs["half"].onset_s == finished.summary["runs"]["half"]["onset_s"]


def test_planted_onset_and_lag_come_through_a_trained_model(finished, client, tmp_path):
    runs = {
        "early": dataset(3100, range(0, 7201, 900)),
        ODD_NAME: dataset(4750, range(600, 7801, 600), shape=(20, 9, 10)),
    }
    model = {"path": str(finished.output.model)}
    study = Study({"output": tmp_path, "runs": runs, "model": model}).encode(client)
    found = study.findings(client)
    assert [run.onset_s for run in found.runs.values()] == approx([3100, 4750], abs=120)
    assert found.comparisons[0].lag_s == approx(1650, abs=120)


def test_a_snapshot_of_many_pieces_is_read_whole(finished, client, tmp_path, monkeypatch):
    runs = {"wide": dataset(3000, [4000], shape=(50, 40, 12), count=20_000)}
    model = {"path": str(finished.output.model)}
    study = Study({"output": tmp_path, "runs": runs, "model": model}).encode(client)
    (snapshot,) = study.output.encoded("wide")
    cells, ((_, _, latent),) = snapshot.cells.read(0), snapshot.blocks()
    monkeypatch.setattr(reduce, "PIECE_CHUNKS", 1)
    reduce.reduce_snapshot(snapshot, study.model.colour_scale, tmp_path / "summary")
    summary = reduce.Reduced(snapshot, tmp_path / "summary", {0: 15_000}).summary()
    sample, rows = summary.sample, summary.sample.columns["cell_number"]
    assert (summary.cloudy_cells, len(sample)) == (20_000, 16_384)
    for kept, whole in zip(
        (sample.spectrum, sample.index, sample.latent, sample.columns["held_out"]),
        (cells.spectrum, cells.index, latent, np.arange(20_000) >= 15_000),
        strict=True,
    ):
        np.testing.assert_array_equal(kept, whole[rows])


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_one_dry_snapshot_on_other_bins_has_no_pathway(client, tmp_path):
    bins = Bins(tuple(np.geomspace(3, 60, 12)))
    runs = {ODD_NAME: dataset(None, [600], bins), "clear": dataset(None, [0], bins, (4, 1, 1))}
    settings = {"train": {"steps": 20}, "render": {"formats": "svg", "animation": False}}
    study = Study({"output": tmp_path, "runs": runs, **settings}).encode(client)
    (tmp_path / "figures").mkdir()
    for name in ("pathway_spectra.png", "onset.pdf", "mine.png"):
        (tmp_path / "figures" / name).touch()
    study.run(client)

    summary = json.loads((tmp_path / "summary.json").read_text())
    assert [(run["cloudy_cells"], run["onset_s"]) for run in summary["runs"].values()] == [
        (1000, None),
        (0, None),
    ]
    assert summary["pathway"] is None
    assert "there is no precipitation pathway" in (tmp_path / "report.html").read_text()
    files = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {"clouds.png", "composition.svg", "mine.png"} <= files
    assert not {"pathway_spectra.png", "onset.pdf", "mass_flux.png", "clouds.gif"} & files


def test_on_the_shared_runs_more_aerosol_delays_rain_whatever_the_seed(shared, client, tmp_path):
    runs = {name: shared / "atex" / name for name in ("half", "base", "double")}
    onsets_s = []
    for seed in (1, 2):
        train = TrainSettings(steps=200, seed=seed)
        found = (
            Study({"output": tmp_path, "runs": runs, "train": train})
            .encode(client)
            .findings(client)
        )
        onsets_s.append([run.onset_s or np.inf for run in found.runs.values()])
        assert 2400 < onsets_s[-1][0] < 3600 < onsets_s[-1][1] < onsets_s[-1][2]
        assert (np.diff(found.pathway.diameter_um) > 0).all()
        assert found.pathway.diameter_um[0] < 30 < 400 < found.pathway.diameter_um[-1]
    assert onsets_s[0] == approx(onsets_s[1], abs=180)
