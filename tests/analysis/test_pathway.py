import numpy as np
import pytest

from dropvae.analysis.findings import pool
from dropvae.analysis.pathway import find_pathway, load_pathway, save_pathway, separation
from dropvae.analysis.sample import Sample
from dropvae.errors import InputError
from tests.analysis.made_up import BINS, horseshoe, lognormal, run


@pytest.fixture(scope="module")
def cells():
    return pool([run(3000), run(5000)])


@pytest.fixture(scope="module")
def pathway(cells):
    return find_pathway(cells, BINS)


def sample_of(diameter_um, time_s, width=0.35):
    spectrum, ones = lognormal(diameter_um, width), np.ones(len(diameter_um))
    columns = {"run": 0 * ones, "time_s": time_s * ones}
    return Sample(horseshoe(spectrum), spectrum, ones, np.zeros((len(ones), 3)), ones, columns)


def test_it_runs_along_the_planted_ring_from_cloud_to_rain(pathway):
    assert np.hypot(*pathway.latent[:, :2].T) == pytest.approx(2, abs=0.1)
    assert pathway.diameter_um[0] == pytest.approx(18, rel=0.05)
    assert pathway.diameter_um[-1] > 700
    assert (np.diff(np.log(pathway.diameter_um)) > -0.01).all()
    assert pathway.progress(pathway.latent) == pytest.approx(np.linspace(0, 1, 65), abs=0.04)


def test_each_spectrum_is_the_mean_of_the_1000_nearest(pathway, cells):
    for point, spectrum in zip(pathway.latent[::8], pathway.spectrum[::8], strict=True):
        nearest = np.linalg.norm(cells.latent - point, axis=1).argsort()[:1000]
        assert spectrum == pytest.approx(cells.spectrum[nearest].mean(axis=0), abs=1e-4)


def test_the_smallest_droplets_are_ambient_although_they_face_the_rain(pathway):
    latent = horseshoe(lognormal(np.array([9.0, 18, 55, 120, 600])))
    assert pathway.stage(pathway.progress(latent)).tolist() == [0, 0, 1, 2, 3]


def test_clear_air_has_no_progress(pathway):
    latent = np.full((2, 2, 3), np.nan)
    latent[0, 1] = pathway.latent[-1]
    assert pathway.stage(pathway.progress(latent)).tolist() == [[-1, 3], [-1, -1]]


def test_it_starts_where_the_density_was_first():
    small, large, rain = (np.geomspace(d, d * 1.1, 500) for d in (12, 30, 300))
    for first, second in ((small, large), (large, small)):
        parts = [sample_of(sizes, time_s) for time_s, sizes in enumerate((first, second, rain))]
        start_um = find_pathway(Sample.join(parts), BINS).diameter_um[0]
        assert start_um == pytest.approx(first.mean(), rel=0.05)


@pytest.mark.parametrize("raining", [0, 24, 25])
def test_a_few_stray_cells_make_no_pathway(raining):
    sizes = np.r_[np.geomspace(10, 30, 25_000), np.full(raining, 400.0)]
    cells = sample_of(sizes, 0)
    pathway = find_pathway(cells, BINS)
    assert (pathway is None) == (raining < 25)
    if pathway:
        assert (pathway.stage(pathway.progress(cells.latent)) >= 2).sum() == raining


def test_cells_of_one_rain_spectrum_are_all_rain():
    cells = sample_of(np.full(50, 400.0), 0)
    pathway = find_pathway(cells, BINS)
    assert (pathway.stage(pathway.progress(cells.latent)) == 3).all()


def test_separation_is_the_planted_offset_however_far_each_run_gets(pathway):
    def own(width, largest_um):
        sizes = np.geomspace(20, largest_um, 3000)
        return find_pathway(sample_of(sizes, np.arange(3000) // 200, width), BINS)

    assert separation(own(0.3, 700), own(0.3, 200), pathway) < 0.03
    assert separation(own(0.3, 700), own(0.45, 200), pathway) == pytest.approx(0.75, abs=0.03)


def test_the_file_gives_the_same_progress_and_knows_its_model(pathway, cells, tmp_path):
    path = tmp_path / "pathway.json"
    save_pathway(path, pathway, "abc")
    loaded = load_pathway(path, "abc")
    np.testing.assert_array_equal(loaded.progress(cells.latent), pathway.progress(cells.latent))
    assert loaded.stage_starts == pathway.stage_starts
    with pytest.raises(InputError, match="another model"):
        load_pathway(path, "xyz")
    save_pathway(path, None, "abc")
    assert load_pathway(path) is None
    path.write_text("{")
    with pytest.raises(InputError, match=r"pathway\.json"):
        load_pathway(path)
