import numpy as np
import pytest

from dropvae.analysis.faces import cell_edges_m
from dropvae.errors import InputError
from dropvae.grid import Grid
from dropvae.plots.camera import Camera, Projection, look

STRETCHED = Grid(np.arange(7) * 100.0, np.arange(5) * 130.0 + 900, 20 * 1.5 ** np.arange(8))


def trace_every_ray(filled, projection, shape):
    """Intersect each pixel's ray with each filled box, and keep the first that it enters."""
    right, up, away = projection.basis
    width_m, height_m = projection.size_m
    row, column = np.indices(shape) + 0.5
    origin = ((column / shape[1] - 0.5) * width_m)[..., None] * right
    origin += ((0.5 - row / shape[0]) * height_m)[..., None] * up
    cell, face, depth = np.full(shape, -1), np.zeros(shape, int), np.full(shape, np.inf)
    for index in np.argwhere(filled):
        box = np.array([e[i : i + 2] for e, i in zip(projection.edges_m, index, strict=True)]).T
        box = (box - projection.box_m.mean(axis=1)) * [1, 1, projection.exaggeration]
        with np.errstate(divide="ignore", invalid="ignore"):
            crossings = (box[:, None, None] - origin) / away
        enter, leave = crossings.min(axis=0), crossings.max(axis=0)
        first = (enter.max(axis=-1) < leave.min(axis=-1)) & (enter.max(axis=-1) < depth)
        cell[first] = np.ravel_multi_index(index, filled.shape)
        face[first], depth[first] = enter.argmax(axis=-1)[first], enter.max(axis=-1)[first]
    return cell, face, depth


@pytest.mark.parametrize("azimuth", [0, 31, 90, 117, 180, 222, 305])
@pytest.mark.parametrize("elevation", [-90, -35, 0, 22, 90])
def test_each_pixel_sees_the_cell_that_its_ray_enters_first(azimuth, elevation):
    rng = np.random.default_rng(azimuth)
    filled = rng.random(STRETCHED.shape) < rng.choice([0.2, 0.7])
    projection = Projection(Camera(azimuth, elevation, 1.5), cell_edges_m(STRETCHED))
    sight = look(filled, projection, (37, 46))
    cell, face, depth = trace_every_ray(filled, projection, (37, 46))
    same = sight.cell == cell
    assert (~same).sum() <= 1  # a ray may graze an edge within float32's rounding
    same &= cell >= 0
    assert same.sum() > 300
    np.testing.assert_allclose(sight.depth_m[same], depth[same], atol=0.01)
    assert (sight.face != face)[same].sum() <= 1


@pytest.mark.parametrize("camera", [Camera(0, 90), Camera(0, 0), Camera(90, 0)])
def test_no_ray_slips_between_cells_when_pixel_centres_lie_on_their_faces(camera):
    grid = Grid(*[np.arange(64) * 40.1] * 3)
    projection = Projection(camera, cell_edges_m(grid))
    assert (look(np.ones(grid.shape, bool), projection, (96, 96)).cell >= 0).all()


def test_a_flat_domain_is_exaggerated_and_a_deep_one_is_not():
    paper = Grid(np.arange(640) * 40.0, np.arange(640) * 40.0, np.arange(75) * 40.0)
    assert Projection(Camera(), cell_edges_m(paper)).exaggeration == 2
    assert Projection(Camera(), cell_edges_m(STRETCHED)).exaggeration == 1


@pytest.mark.parametrize("angles", [(np.nan, 0), (0, 91), (0, np.nan), (0, 0, 0)])
def test_an_impossible_camera_is_refused(angles):
    with pytest.raises(InputError):
        Camera(*angles)
