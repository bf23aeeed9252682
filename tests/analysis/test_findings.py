import numpy as np
import pytest
from pytest import approx

from dropvae.analysis.findings import find, pool, telling_times_s
from dropvae.grid import Grid
from tests.analysis.made_up import BINS, run


@pytest.fixture(scope="module")
def planted():
    runs = {"early": run(3100), "late": run(4750), "slow": run(6000, 0.5), "dry": run(None)}
    return find(runs, BINS, 0.05)


def test_planted_onsets_are_recovered_between_snapshots(planted):
    onsets_s = [run.onset_s for run in planted.runs.values()]
    assert onsets_s == [approx(3100, abs=60), approx(4750, abs=60), approx(6000, abs=60), None]
    assert planted.runs["late"].rain_water_onset_s == approx(4750, abs=150)


def test_planted_lag_and_pace_are_recovered(planted):
    late, slow, dry = planted.comparisons[:3]
    assert (late.onset_lag_s, late.lag_s) == approx((1650, 1650), abs=60)
    assert (late.pace, slow.pace) == approx((1, 0.5), rel=0.1)
    assert late.separation_share < 0.01
    assert (dry.onset_lag_s, dry.separation) == (None, None)


def test_the_onset_holds_where_a_large_domain_is_sampled():
    grid = Grid(np.arange(64) * 40.0, np.arange(64) * 40.0, np.arange(12) * 40.0)
    large = run(3100, times_s=range(1200, 4801, 600), count=30_000, grid=grid, sample_cells=3000)
    found = find({"large": large}, BINS, 0.05).runs["large"]
    assert found.onset_s == approx(3100, abs=60)
    flux = found.series.stage_flux.sum().item()
    assert flux == approx(found.series.liquid_flux.sum().item(), rel=0.05)


def test_the_stages_fluxes_add_up_to_the_whole(planted):
    series = planted.runs["early"].series
    np.testing.assert_allclose(series.stage_flux.sum("stage"), series.liquid_flux, atol=1e-9)
    before_rain = series.stage_flux.sel(time=1200, stage=["rain", "large drops"])
    assert (before_rain == 0).all()


def test_without_rain_there_is_no_pathway_and_no_onset():
    found = find({"a": run(None), "b": run(None)}, BINS, 0.05)
    assert (found.pathway, found.comparisons) == (None, [])
    assert [(r.onset_s, r.rain_water_onset_s) for r in found.runs.values()] == [(None, None)] * 2


def test_rain_in_the_first_snapshot_is_marked(planted):
    found = find({"one": run(3000, times_s=[6000])}, BINS, 0.05).runs["one"]
    assert (found.onset_s, found.rains_from_the_start) == (6000, True)
    assert not planted.runs["early"].rains_from_the_start
    assert telling_times_s([found]) == [6000]


def test_figure_times_bracket_the_onsets(planted):
    early, late, _, dry = planted.runs.values()
    assert telling_times_s([early, late]) == [3000, 3600, 4800]
    assert telling_times_s([early, dry]) == [3000, 6000, 9000]


def test_the_pool_is_bounded_and_stands_for_all_cells():
    cells = pool([run(None), run(None, count=100)], size=2000)
    assert len(cells) <= 2000 + 32  # each snapshot rounds up
    assert np.bincount(cells.columns["run"], cells.weight) == approx([15_000, 1500])
