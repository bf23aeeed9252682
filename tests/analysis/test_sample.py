import numpy as np
from pytest import approx

from dropvae.analysis.sample import Reservoir, Sample, group_means


def cells(count, rare=0, **columns):
    rng = np.random.default_rng(count)
    latent = rng.normal(0, 0.4, (count, 3))
    latent[:rare] = rng.normal(5, 0.4, (rare, 3))
    mass, ones = rng.exponential(1, count), np.ones(count, "f4")
    return Sample(latent, np.zeros((count, 2)), mass, np.zeros((count, 3), int), ones, columns)


def sampled(blocks, size, seed=0):
    reservoir = Reservoir(size, seed)
    for block in blocks:
        reservoir.add(block)
    return reservoir.sample()


def test_cells_that_fit_are_all_kept_in_order():
    blocks = [cells(30), cells(0), cells(70)]
    sample = sampled(blocks, 100)
    np.testing.assert_array_equal(sample.mass, np.concatenate([b.mass for b in blocks]))
    assert (sample.weight == 1).all()


def test_weighted_sums_are_unbiased():
    blocks = [cells(3000, rare=30), cells(500)]
    samples = [sampled(blocks, 200, seed) for seed in range(400)]
    assert {len(sample) for sample in samples} == {200}
    mass = sum(block.mass.sum() for block in blocks)
    assert np.mean([s.weight @ s.mass for s in samples]) == approx(mass, rel=0.02)
    assert np.mean([s.weight @ (s.latent[:, 0] > 3) for s in samples]) == approx(30, abs=2.5)


def test_rain_that_is_one_cell_in_a_thousand_is_well_sampled():
    sample = sampled([cells(200_000, rare=200)], 4000)
    rain = sample.latent[:, 0] > 3
    assert rain.sum() > 40  # an even sample would hold 4
    assert sample.weight[rain].sum() == approx(200, rel=0.3)


def test_thinning_keeps_the_total_weight():
    thin = cells(1000).thinned(100, np.random.default_rng(0))
    assert (len(thin), thin.weight.sum()) == (100, approx(1000))


def test_a_column_that_some_parts_lack_is_left_out_of_means():
    joined = Sample.join([cells(2, w=np.array([1.0, 4.0])), cells(2)])
    means = group_means(np.array([0, 0, 0, 1]), joined.columns["w"], np.array([2, 1, 9, 9]), 2)
    np.testing.assert_array_equal(means, [2, np.nan])
