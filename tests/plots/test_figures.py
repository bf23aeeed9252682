"""What the figures show, read back from their pixels and artists."""

import colorsys

import numpy as np
import pytest
from PIL import Image

from dropvae.analysis.findings import find
from dropvae.analysis.summary import summarise
from dropvae.grid import Grid
from dropvae.plots import clouds, composition, latent, timing
from dropvae.plots.style import PROGRESS, new_figure, to_bytes
from dropvae.plots.views import Views
from dropvae.plots.volume import Volume
from tests.analysis.made_up import BINS, GRID, block_of, cells_of, run

NAME = "_<b>$x^$"


@pytest.fixture(scope="module")
def found():
    return find({NAME: run(3000), "dry": run(None)}, BINS, 0.05)


def test_the_composition_puts_each_level_at_its_height_in_the_papers_order():
    grid = Grid(
        np.arange(4.0), np.arange(2.0), np.array([50.0, 150, 450])
    )  # faces 0, 100, 300, 600
    cells, z, _ = block_of(cells_of(np.full(24, 20.0), grid))
    pink, green = (0.8, 0.1, 0.5), (0.2, 0.5, 0.1)
    rainy = (cells.index[:, 2] == 0) & (cells.index[:, 0] == 0)
    rgb = np.where(rainy[:, None], green, pink)
    image = composition.composition_image(summarise([(cells, z, rgb)], 0.0, grid, BINS))
    expected = np.empty((400, 400, 3))
    for where, colour in ((np.s_[:], pink), (np.s_[333:, 300:], green)):
        expected[where] = colorsys.hsv_to_rgb(colorsys.rgb_to_hsv(*colour)[0], 0.7, 1)
    assert np.abs(image[..., :3] - expected * 255).max() < 3


@pytest.mark.parametrize(("diameter_um", "progress"), [(12.0, 0.0), (950.0, 1.0)])
def test_the_colour_blind_view_shows_each_cells_progress(found, diameter_um, progress):
    cells, _, rgb = block_of(cells_of(np.full(300, diameter_um)))
    volume = Volume(GRID)
    volume.add(cells.index, rgb)
    views, z = Views.of(volume, 0.0, 0.0), found.cells.latent
    figure = clouds.plot_clouds_by_progress({NAME: [views]}, found.pathway, z, z / 5 + 0.5)
    pixels = np.asarray(figure.axes[0].images[0].get_array(), float)
    seen = pixels[pixels[..., 3] == 255, :3]
    colour = np.array(PROGRESS(progress)[:3])
    assert np.abs(seen / seen.sum(axis=1, keepdims=True) - colour / colour.sum()).max() < 0.03


def test_frames_are_pasted_where_the_axes_would_draw_them():
    picture = np.zeros((40, 40, 4), np.uint8)
    picture[5:20, 10:35] = (255, 0, 0, 255)

    def backdrop(image):
        figure = new_figure(3, 2)
        figure.add_subplot().imshow(image)
        return clouds.Backdrop(figure)

    frames = (
        backdrop(picture).frame([None]),
        backdrop(0 * picture).frame([Image.fromarray(picture)]),
    )
    drawn, pasted = ((np.asarray(frame) == (255, 0, 0)).all(axis=2) for frame in frames)
    assert (drawn & pasted).sum() > 0.93 * (drawn | pasted).sum()


def test_plots_draw_into_the_callers_axes_and_name_every_run(found):
    figure = new_figure(9, 6)
    axes = figure.subplots(2, 3)
    own = {name: run.pathway for name, run in found.runs.items()}
    assert timing.plot_onset(found.runs, found.pathway, axes[:, :2]) is figure
    assert (
        latent.plot_run_pathways(found.cells.latent[::9], found.pathway, own, axes[0, 2]) is figure
    )
    assert latent.plot_pathway_spectra(found.pathway, np.zeros((65, 3)), axes[1, 2]) is figure
    to_bytes(figure, "png")

    labels = [[t.get_text().replace("\\", "") for t in ax.get_legend().texts] for ax in axes[0, 1:]]
    assert labels == [[NAME, "dry"], [NAME, "all runs"]]
    curves = np.array(axes[1, 2].collections[0].get_segments())
    np.testing.assert_allclose(curves[..., 1], found.pathway.spectrum)
    np.testing.assert_allclose(curves[0, :, 0], BINS.diameter_um)
