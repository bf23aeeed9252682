import numpy as np
import pytest

from dropvae.sources.discover import find_snapshots
from dropvae.stages.winds import Winds
from dropvae.store.blocks import Blocks
from tests.pinacles import random_fields, write_hdf5
from tests.studies import SHAPE, plain_cells


@pytest.mark.parametrize("columns", [(3, 4), (7, 2), (7, 6)])
@pytest.mark.parametrize("shared", [True, False])
def test_winds_are_the_same_from_neighbours_and_from_the_source(tmp_path, columns, shared):
    dsd, variables = random_fields(SHAPE)
    source = write_hdf5(tmp_path / "a", 600, dsd, variables)
    reader, blocks = find_snapshots([str(source)])[0].open(), Blocks(SHAPE, columns)
    winds = [Winds(reader, blocks, block, tmp_path) for block in range(len(blocks))]
    planes = [dict(reader.stream(*blocks.slices(w.block), list("uvw"))[2]) for w in winds]
    if shared:
        for wind, own in zip(winds, planes, strict=True):
            assert len(list(wind.sharing(own.items()))) == len(own)
        source.unlink()
    plain = plain_cells(dsd, variables, threshold=-1)
    for wind, own in zip(winds, planes, strict=True):
        for name in "uvw":
            expected = plain[name].reshape(SHAPE)[blocks.slices(wind.block)]
            np.testing.assert_allclose(wind.centred(name, own[name]), expected, atol=1e-6)
