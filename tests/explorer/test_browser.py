import io
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from dropvae.grid import Grid
from dropvae.store.output import Output
from tests.explorer.lab import drag, running_notebook, spot
from tests.explorer.made_up import add_snapshot, bell_spectra, untrained_model

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

GRID = Grid(*[np.arange(20) * 100.0 + 50] * 3)
MARKUP = "<img src=x> & co"
CLOUD_BIN, RAIN_BIN = 5, 17
PATIENCE_MS = 60_000
NOTEBOOK = f"""
from pathlib import Path
from dropvae.explorer import explore, widget
from dropvae.store.output import Output
widget.READING_S = -1  # one block an answer, as if the snapshots were large
explore(Output(Path("out")), ["wet", {MARKUP!r}])
"""


def write_study(output):
    """A deck of 400 cells, and later a shaft of 240 under it, at high x and low y."""
    i, j, k = np.indices(GRID.shape)
    deck, shaft = k == 15, (i >= 16) & (j < 4) & (k < 15)
    snapshots = ("wet", 600, deck), ("wet", 1200, deck | shaft), (MARKUP, 700, shaft)
    for run, time_s, cloudy in snapshots:
        index = np.argwhere(cloudy)
        spectrum = bell_spectra(np.where(index[:, 2] == 15, CLOUD_BIN, RAIN_BIN))
        add_snapshot(output, untrained_model(), run, time_s, GRID, (10, 10), index, spectrum)


def on_screen(element, channel):
    """Where an element shows pixels with clearly most of this channel, as shares of its sides."""
    rgb = np.asarray(Image.open(io.BytesIO(element.screenshot())).convert("RGB"), int)
    strong = rgb[..., channel] - np.delete(rgb, channel, axis=-1).max(axis=-1) > 25
    return (np.argwhere(strong) + 0.5)[:, ::-1] / strong.shape[::-1]


def peak_bin(curve):
    heights = np.array(curve.get_attribute("points").replace(",", " ").split(), float)[1::2]
    return heights.argmin()


def test_the_views_are_linked_through_a_jupyter_server(tmp_path):
    write_study(Output(tmp_path / "out"))
    green, blue = 1, 2
    with running_notebook(tmp_path, NOTEBOOK) as (page, elsewhere):
        explorer = page.locator(".dropvae-explorer")
        field, panel = explorer.locator(".field"), explorer.locator(".latent").first

        def wait_for(selector, words):
            expect(explorer.locator(selector)).to_contain_text(words, timeout=PATIENCE_MS)
            expect(explorer).to_have_attribute("aria-busy", "false", timeout=PATIENCE_MS)

        wait_for("[role=status]", "wet at 20 min: 640 cloudy cells")
        assert len(on_screen(field, blue)) > 1000
        assert on_screen(field, green)[:, 0].mean() > 0.55

        drag(page, spot(field, 0.3, 0.5), spot(field, 0.46, 0.5))  # turns left by about 40°
        drag(page, spot(field, 0.9, 0.5), spot(field, 0.4, 0.5))  # and right by 128°
        wait_for("[role=status]", "640")
        assert on_screen(field, green)[:, 0].mean() < 0.45

        across, down = on_screen(panel, green).mean(axis=0)
        corners = [spot(panel, across + step, down + step) for step in (-0.04, 0.04)]
        drag(page, *corners)
        wait_for(".mean figcaption", "240 cells selected: mean diameter 203 µm")
        assert peak_bin(explorer.locator(".mean .curve")) == RAIN_BIN
        assert len(on_screen(field, blue)) == 0

        page.mouse.click(*spot(field, *on_screen(field, green).mean(axis=0)))
        wait_for(".cell figcaption", "g/kg")
        x, y, _ = explorer.locator(".cell figcaption").inner_text()[10:].split(", ", 2)
        assert float(x) > 1600 and float(y) < 400
        expect(explorer.locator(".cell .curve")).to_have_count(2)
        assert peak_bin(explorer.locator(".cell .curve-0.curve")) == RAIN_BIN
        page.screenshot(path=tmp_path / "selected.png")

        explorer.get_by_label("Time", exact=True).press("ArrowLeft")
        wait_for("[role=status]", "wet at 10 min: 400 cloudy cells")
        expect(explorer.locator(".mean figcaption")).to_have_text("0 cells selected")
        wait_for(".cell figcaption", "clear air")

        explorer.get_by_role("button", name="Clear selection").click()
        wait_for(".mean figcaption", "Drag over latent space")
        explorer.get_by_role("combobox").select_option(MARKUP)
        wait_for("[role=status]", f"{MARKUP} at 11.6667 min: 240 cloudy cells")
        assert explorer.locator("img").count() == 0
        assert elsewhere == []
