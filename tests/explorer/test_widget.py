import base64
import io
import sys

import numpy as np
import pytest
from PIL import Image

from dropvae.errors import DropvaeError, InputError
from dropvae.explorer import explore
from dropvae.grid import Grid
from dropvae.store.output import Output
from tests.explorer.made_up import add_snapshot, bell_spectra, untrained_model

GRID = Grid(np.arange(50) * 40.0, np.arange(36) * 40.0, np.arange(24) * 40.0)
COLUMNS = (30, 20)  # four blocks, of which the first holds two chunks of cells
MODEL = untrained_model()
RAIN = (None, (0.0, np.inf), (-np.inf, 0.5))


def cloud(seed, share=0.7):
    rng = np.random.default_rng(seed)
    index = np.argwhere(rng.random(GRID.shape) < share)
    return index, bell_spectra(rng.uniform(2, 24, len(index)))


def add(output, time_s, cells, run="a", model=MODEL):
    add_snapshot(output, model, run, time_s, GRID, COLUMNS, *cells)


def pixels(data_url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(data_url.split(",")[1]))))


@pytest.fixture
def output(tmp_path, monkeypatch):
    monkeypatch.setattr("dropvae.explorer.widget.PIXELS", 150)
    monkeypatch.setattr("dropvae.explorer.widget.READING_S", np.inf)
    output = Output(tmp_path)
    add(output, 0.0, cloud(0, share=0))
    add(output, 1200.0, cloud(1))
    return output


def test_a_selection_and_its_mean_equal_plain_numpy(output):
    index, spectrum = cloud(1)
    latent = MODEL.encode(spectrum)
    inside = (latent[:, 1] >= 0) & (latent[:, 2] <= 0.5)
    explorer = explore(output, ["never run", "a"])
    assert len(explorer.selected_cells()) == len(index)
    explorer.region = RAIN
    assert 0 < inside.sum() < len(index)
    assert sorted(explorer.selected_cells().tolist()) == index[inside].tolist()
    np.testing.assert_allclose(explorer.mean_spectrum(), spectrum[inside].mean(axis=0), atol=1e-5)


def test_short_steps_end_in_the_same_views_as_one_long_step(output, monkeypatch):
    whole = explore(output, ["a"])
    whole.region = RAIN
    whole.set_state({"_asked": 1})  # for the rest of the cloud, behind the selection
    monkeypatch.setattr("dropvae.explorer.widget.READING_S", -1)
    explorer = explore(output, ["a"])
    assert "so far" in explorer._status
    explorer.region = RAIN
    captions = []
    while explorer._unfinished:
        captions.append(explorer._mean["words"])
        explorer.set_state({"_asked": explorer._answered + 1})
    assert len(captions) == 10  # three more blocks to load and select, and four to average
    assert all("so far" in words for words in captions)
    for view in ("_status", "_field", "_densities", "_mean"):
        assert getattr(explorer, view) == getattr(whole, view)


def test_any_cell_shows_its_own_spectrum_and_reconstruction(output):
    index, spectrum = cloud(1)
    explorer = explore(output, ["a"])
    for row in (0, 17_000, len(index) // 2, -1):
        explorer.cell = index[row]
        (_, simulated), (_, decoded) = explorer._cell["curves"]
        np.testing.assert_array_equal(simulated, spectrum[row])
        np.testing.assert_allclose(decoded, MODEL.decode(MODEL.encode(spectrum[row])))
        assert f"{(1 + index[row, 2]) / 1000:g} g/kg" in explorer._cell["words"]
    explorer.time_s = 100
    assert explorer._cell["words"].endswith("clear air")
    explorer.cell = (50, 0, 0)
    assert "outside" in explorer._cell["words"]


def test_a_cell_lies_in_latent_space_where_its_latents_say(output):
    spectrum = bell_spectra([17.0])
    add(output, 600.0, (np.array([[3, 4, 5]]), spectrum), run="b")
    explorer = explore(output, ["b"])
    (latent,) = MODEL.encode(spectrum)
    for url, pair in zip(explorer._densities, [[0, 1], [0, 2], [1, 2]], strict=True):
        image = pixels(url)[::-1]
        ((row, column),) = np.argwhere(image[..., 3])
        low, high = np.array([explorer._latent_axes[n]["limits"] for n in pair]).T
        assert [column, row] == ((latent[pair] - low) / (high - low) * 96 // 1).tolist()
        np.testing.assert_allclose(image[row, column, :3], 255 * MODEL.rgb(latent), atol=3)


def test_a_clear_snapshot_has_nothing_to_select(output):
    explorer = explore(output, ["a"])
    explorer.time_s, explorer.region = 0, RAIN
    assert explorer._status == "a at 0 min: 0 cloudy cells"
    assert explorer.selected_cells().shape == (0, 3)
    assert np.isnan(explorer.mean_spectrum()).all()


def test_it_follows_a_snapshot_that_a_late_arrival_has_moved(output):
    explorer = explore(output, ["a"])
    add(output, 600.0, cloud(2))
    np.testing.assert_allclose(explorer.mean_spectrum(), cloud(1)[1].mean(axis=0), atol=1e-5)
    assert explorer._times == [("a", [0, 600, 1200])]


def test_latents_of_a_newer_model_are_not_shown_with_the_old_one(output):
    explorer = explore(output, ["a"])
    add(output, 1200.0, cloud(1), model=untrained_model(seed=1))
    explorer.azimuth_deg = 10
    assert "open the explorer again" in explorer._status
    assert not explorer._field


def test_a_damaged_store_is_named_and_other_times_still_open(output):
    explorer = explore(output, ["a"])
    shard = output.cells("a").path / "spectrum" / "c.1.0.0.0"
    shard.write_bytes(shard.read_bytes()[:-9])
    explorer.set_state({"region": [None, [0, 1], None], "_asked": 1})
    assert f"{shard}: damaged" in explorer._status
    assert explorer._answered == 1
    explorer.time_s = 0
    assert explorer._status.startswith("a at 0 min")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("run", "b"),
        ("time_s", np.nan),
        ("region", [(0, 1)]),
        ("region", [(1, 0), None, None]),
        ("cell", (0, -1, 0)),
        ("cell", (0.5, 1, 0)),
    ],
)
def test_bad_values_are_refused(output, name, value):
    with pytest.raises(InputError, match=name):
        setattr(explore(output, ["a"]), name, value)


def test_what_is_missing_is_named(tmp_path, monkeypatch):
    with pytest.raises(DropvaeError, match="no encoded snapshot"):
        explore(Output(tmp_path), ["a"])
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(DropvaeError, match=r"dropvae\[jupyter\]"):
        explore(Output(tmp_path), ["a"])
