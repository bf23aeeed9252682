import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from dropvae.analysis.faces import cell_edges_m
from dropvae.errors import InputError
from dropvae.grid import Grid
from dropvae.plots.camera import Camera, Projection
from dropvae.plots.domain import draw_view
from dropvae.plots.volume import DARKEST, Volume

GRID = Grid(np.arange(12) * 100.0 + 50, np.arange(8) * 100.0 + 50, np.arange(6) * 100.0 + 50)
KINDS = ["oblique", "top", "side", "slice"]


@pytest.fixture
def cloud():
    rng = np.random.default_rng(0)
    index = np.argwhere(rng.random(GRID.shape) < 0.3)
    return index, rng.integers(60, 256, index.shape).astype(np.uint8)


def volume_of(index, rgb, grid=GRID, **options):
    volume = Volume(grid, **options)
    volume.add(np.asarray(index), np.asarray(rgb))
    return volume


@pytest.mark.parametrize(("kind", "axis", "step"), [("top", 2, -1), ("side", 1, 1)])
def test_flat_views_show_the_first_cell_only_darkened(cloud, kind, axis, step):
    dense = np.zeros((*GRID.shape, 3))
    dense[tuple(cloud[0].T)] = cloud[1]
    first = np.zeros_like(dense.take(0, axis))
    for layer in np.moveaxis(dense, axis, 0)[::step]:
        first = np.where(first > 0, first, layer)
    expected = first.transpose(1, 0, 2)[::-1]

    picture = volume_of(*cloud).view(kind, pixels=12)
    cloudy = expected.any(axis=-1)
    np.testing.assert_array_equal(picture[..., 3], 255 * cloudy)
    light = picture[cloudy][:, :3] / expected[cloudy]
    assert DARKEST - 0.01 <= light.min() < light.max() <= 1
    assert np.ptp(light, axis=1).max() < 0.02
    unshaded = volume_of(*cloud).view(kind, pixels=12, shaded=False)
    np.testing.assert_array_equal(unshaded[..., :3], expected)


@pytest.mark.parametrize("along", ["x", "y", "z"])
def test_a_slice_holds_the_true_colours_of_one_plane(cloud, along):
    dense = np.zeros((*GRID.shape, 4), np.uint8)
    dense[tuple(cloud[0].T)] = np.pad(cloud[1], ((0, 0), (0, 1)), constant_values=255)
    plane = dense.take(2, "xyz".index(along))
    volume = volume_of(cloud[0], cloud[1] / 255)
    picture = volume.view("slice", along=along, at_m=260, pixels=len(plane))
    np.testing.assert_array_equal(picture, plane.transpose(1, 0, 2)[::-1])


@pytest.mark.parametrize("kind", ["side", "slice"])
def test_stretched_levels_are_as_thick_as_they_are(kind):
    grid = Grid([500.0], [500.0], [50, 150, 450, 850])  # faces at 0, 100, 300, 650 and 1050 m
    picture = volume_of([[0, 0, 2]], [[1.0, 0, 0]], grid).view(kind, pixels=105)
    assert np.flatnonzero(picture[::-1, 0, 3]).tolist() == list(range(30, 65))


@pytest.mark.parametrize("max_cells", [GRID.size, 100])
def test_the_order_of_blocks_changes_nothing(cloud, max_cells):
    volume = Volume(GRID, max_cells=max_cells)
    for part in np.array_split(np.random.default_rng(1).permutation(len(cloud[0])), 5):
        volume.add(cloud[0][part], cloud[1][part])
    whole = volume_of(*cloud, max_cells=max_cells)
    np.testing.assert_array_equal(volume.view(pixels=90), whole.view(pixels=90))


def test_a_coarse_cell_keeps_the_colour_of_its_lowest_part():
    grid = Grid(*[np.arange(4.0)] * 3)
    volume = volume_of([[0, 0, 1], [1, 1, 0]], [[1.0, 0, 1], [0, 0, 0]], grid, max_cells=8)
    picture = volume.view("slice", along="z", at_m=0, pixels=2)
    assert picture.tolist() == [[[0] * 4, [0] * 4], [[0, 0, 0, 255], [0] * 4]]


@pytest.mark.parametrize("max_cells", [GRID.size, 100])
def test_pointing_at_a_pixel_finds_the_cell_of_that_colour(cloud, max_cells):
    volume, camera = volume_of(*cloud, max_cells=max_cells), Camera(130, 35)
    picture = volume.view(camera=camera, pixels=30, shaded=False)
    colours = {tuple(index): [*rgb, 255] for index, rgb in zip(*cloud, strict=True)}
    for row, column in list(np.ndindex(picture.shape[:2]))[::7]:
        cell = volume.cell_at(camera, 30, *(np.array([row, column]) + 0.5) / picture.shape[:2])
        assert picture[row, column].tolist() == ([0] * 4 if cell is None else colours[tuple(cell)])
    assert volume.cell_at(camera, 30, 1.2, 0.5) is None


def test_a_cloud_casts_its_shadow_straight_down():
    index = np.argwhere(np.ones((3, 3, 1))) + np.array([8, 1, 5])
    picture = volume_of(index, np.ones(index.shape)).view(pixels=200)
    weight = np.where(picture[..., 3] < 255, picture[..., 3], 0)
    centre = [np.average(i + 0.5, weights=weight) / n for i, n in
              zip(np.indices(weight.shape), weight.shape, strict=True)]  # fmt: skip
    projection = Projection(Camera(), cell_edges_m(GRID))
    right, up = projection.to_screen(np.array([950, 250, 0]))[:2] / projection.size_m
    np.testing.assert_allclose(centre, [0.5 - up, 0.5 + right], atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_a_clear_snapshot_is_an_empty_domain_with_units(kind):
    picture = volume_of(np.empty((0, 3), int), np.empty((0, 3))).view(kind, pixels=50)
    assert not picture.any()
    figure = draw_view(picture, GRID, kind, title=r"$\frac$ costs")
    (ax,) = figure.axes
    labels = {ax.get_xlabel(), ax.get_ylabel(), *(text.get_text() for text in ax.texts)}
    assert {"x (km)", "y (km)" if kind == "top" else "z (km)"} <= labels
    figure.savefig(io.BytesIO(), dpi=20)  # fails if the title is read as a formula


@pytest.mark.parametrize("camera", [Camera(), Camera(200, -30, 2)])
def test_a_cell_is_drawn_where_the_axes_say(camera):
    picture = volume_of([[9, 2, 4]], [[1.0, 0, 0]]).view(camera=camera, pixels=200)
    figure = Figure(figsize=(3, 3), dpi=100)
    ax = figure.add_subplot()
    assert draw_view(picture, GRID, ax=ax, camera=camera) is figure
    figure.savefig(png := io.BytesIO())
    page = np.asarray(Image.open(png))[::-1]
    row, column = np.nonzero((page[..., 0] > 120) & (page[..., 1] < 40))
    centre = Projection(camera, cell_edges_m(GRID)).to_screen(np.array([950, 250, 450]))
    np.testing.assert_allclose(
        [column.mean() + 0.5, row.mean() + 0.5], ax.transData.transform(centre[:2]), atol=1.5
    )


def test_bad_requests_are_refused():
    with pytest.raises(InputError, match="outside the grid"):
        volume_of([[0, -1, 0]], [[1.0, 0, 0]])
    with pytest.raises(InputError, match="runs from 0 to 800 m"):
        Volume(GRID).view("slice", at_m=900)
    with pytest.raises(InputError, match="'front'"):
        Volume(GRID).view("front")
