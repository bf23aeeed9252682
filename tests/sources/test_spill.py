import pickle
import shutil

import pytest

from dropvae.errors import InputError
from dropvae.sources.reader import cut
from dropvae.sources.spill import SpilledReader, should_spill, spill, spill_parts
from tests import pinacles
from tests.sources.checks import ALL, assert_holds, open_only


@pytest.mark.parametrize(
    ("layout", "options", "count"),
    [
        ("hdf5", {}, 35),
        ("hdf5", {"tile": (4, 4)}, 2 * 35),
        ("hdf5_tiles", {"ranks": (1, 3)}, 3 * 35),
        ("stacked_netcdf", {"zlib": True, "chunksizes": (10, 1, 6, 4, 1)}, 4),
        ("pinacles_zarr", {"order": "F", "per_chunk": 20}, 3),
    ],
)
def test_spilled_parts_stand_in_for_the_source(tmp_path, fields, layout, options, count):
    dsd, variables = fields
    pinacles.WRITERS[layout](tmp_path / "run", 0, dsd, variables, **options)
    reader = open_only(tmp_path / "run")
    wanted = {name: variables[name] for name in ("w", "u") if name in reader.variables}
    parts = spill_parts(reader, list(wanted))
    assert len(parts) == count
    for part in parts:
        spill(reader, part, tmp_path / "scratch")
    shutil.rmtree(tmp_path / "run")
    spilled = pickle.loads(pickle.dumps(SpilledReader(reader, list(wanted), tmp_path / "scratch")))
    assert spilled.tile == (1, 1)
    assert_holds(spilled, dsd, wanted)
    assert_holds(spilled, dsd, wanted, slice(3, 5), slice(1, 4))

    (tmp_path / "scratch" / parts[0].name).write_bytes(b"cut short")
    with pytest.raises(InputError, match="truncated"):
        spilled.read(ALL, ALL)


def test_spilling_is_for_blocks_that_cut_through_chunks(tmp_path, fields):
    def blocks(*columns):
        return cut(slice(0, 6), slice(0, 4), columns)

    pinacles.write_hdf5(tmp_path / "a", 0, fields[0], tile=(3, 2))
    pinacles.write_stacked_netcdf(tmp_path / "b", 0, fields[0])
    assert not should_spill(open_only(tmp_path / "a"), blocks(3, 4))
    assert should_spill(open_only(tmp_path / "a"), blocks(2, 4))
    assert not should_spill(open_only(tmp_path / "b"), blocks(2, 4))
