import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dropvae.stages.footprint import footprint
from dropvae.store.blocks import BLOCK_BYTES, Blocks
from tests.pinacles import make_grid

sides = st.integers(1, 700)


@given(nx=sides, ny=sides, nz=st.integers(1, 300), tile=st.tuples(sides, sides))
def test_blocks_cover_the_domain_once_within_the_byte_limit(nx, ny, nz, tile):
    blocks = Blocks.plan(make_grid((nx, ny, nz)), 33, tile)
    covered = np.zeros((nx, ny), int)
    for block in range(len(blocks)):
        covered[blocks.slices(block)] += 1
    assert (covered == 1).all()
    assert blocks.cells * 33 * 4 <= BLOCK_BYTES


@pytest.mark.parametrize("tile", [(160, 160), (128, 128), (80, 80), (107, 160), (20, 16), (1, 1)])
def test_the_papers_study_follows_its_tiles_and_stays_under_20000_files(tile):
    blocks = Blocks.plan(make_grid((640, 640, 75)), 33, tile)
    assert all(w == 640 or w % t == 0 for w, t in zip(blocks.columns, tile, strict=True))
    size = footprint(blocks, 33, 5)
    assert 147 * (size.dense_files + size.cloudy_files) < 20_000
