"""The decoders on arrays large enough to be cut into pieces and blocks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numcodecs import Shuffle, blosc

from dropvae.sources import chunks

SHAPE = (2, 31, 67, 75)
ARRAY = np.random.default_rng(0).integers(0, 1000, SHAPE) / 8
few = settings(max_examples=15, deadline=None, derandomize=True, database=None)


def ranges(size):
    some = st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True).map(sorted)
    return st.just(slice(0, size)) | some.map(lambda ends: slice(*ends))


def check_boxes(values):
    @few
    @given(st.tuples(*map(ranges, SHAPE[1:])))
    def check(box):
        expected = ARRAY[:, *box].astype(np.float32)
        out = np.full_like(expected, np.nan)
        chunks.copy_chunks(lambda _: values, SHAPE, box, [((0,), out[0]), ((1,), out[1])])
        np.testing.assert_array_equal(out, expected)

    check()


@pytest.mark.parametrize("dtype", [np.dtype("<f8"), np.dtype(">f4")])
def test_unshuffling_undoes_numcodecs_shuffle(dtype):
    shuffled = Shuffle(dtype.itemsize).encode(ARRAY.astype(dtype))
    check_boxes(chunks.unshuffled(bytes(shuffled), dtype))


@pytest.mark.parametrize("codec", [b"lz4", b"zstd", b"blosclz"])
@pytest.mark.parametrize("shuffle", [blosc.NOSHUFFLE, blosc.SHUFFLE, blosc.BITSHUFFLE])
def test_parts_of_a_blosc_frame_equal_those_of_the_whole(tmp_path, codec, shuffle):
    (tmp_path / "chunk").write_bytes(blosc.compress(ARRAY, codec, 1, shuffle))
    with (tmp_path / "chunk").open("rb") as file:
        check_boxes(chunks.blosc_file(file.fileno(), ARRAY.dtype, ARRAY.size))


def test_stored_values_are_read_at_their_offset(tmp_path):
    (tmp_path / "chunk").write_bytes(b"odd" + ARRAY.tobytes())
    with (tmp_path / "chunk").open("rb") as file:
        check_boxes(chunks.stored(file.fileno(), 3, ARRAY.dtype))
