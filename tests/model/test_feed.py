import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dropvae.model.feed import ArrayPieces, Stream, sample_cells


def numbered(sizes):
    return ArrayPieces(np.split(np.arange(sum(sizes))[:, None], np.cumsum(sizes)[:-1]))


@given(st.lists(st.integers(1, 9), min_size=1, max_size=8), st.integers(0, 60), st.integers(0, 60))
def test_any_span_is_a_slice_of_whole_passes(sizes, start, count):
    stream, cells = Stream(numbered(sizes), 1, seed=0), sum(sizes)
    whole = stream.read(0, 120 * cells, 120 * cells)[:, 0]
    assert (np.sort(whole.reshape(120, cells)) == np.arange(cells)).all()
    span = stream.read(start, start + count, count + 2)[:, 0]
    assert span.tolist() == [*whole[start : start + count], 0, 0]


def test_each_pass_and_seed_has_its_own_order():
    passes = [Stream(numbered([1] * 50), 1, s).read(0, 100, 100).reshape(2, 50) for s in (0, 1)]
    assert len(np.unique(np.concatenate(passes), axis=0)) == 4


def test_a_sample_is_bounded_and_spread_over_the_data():
    sample = sample_cells(numbered([100] * 100), 1, cells=200, reads=10)[:, 0]
    assert len(np.unique(sample)) == 200
    assert len(np.unique(sample // 100)) == 10
    assert np.histogram(sample, 5, (0, 10_000))[0].tolist() == [40] * 5
