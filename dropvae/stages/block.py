"""The task behind rechunk and extract: decode one block once, and write all that comes from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dropvae.analysis.cells import find_cloudy, to_centres, unit_spectra
from dropvae.errors import InputError
from dropvae.sources.protocol import Reader
from dropvae.store.blocks import Blocks
from dropvae.store.cells import CHUNK_CELLS, POSITION, write_cells
from dropvae.store.fields import write_fields
from dropvae.store.series import Layout
from dropvae.store.variables import WINDS


@dataclass(frozen=True)
class Target:
    """Where one snapshot's shards for one store go, and which variables go with them."""

    layout: Layout
    folder: Path
    variables: tuple[str, ...]


@dataclass(frozen=True)
class Written:
    fields_digest: str = ""
    cloudy: int = 0
    cells_digest: str = ""
    carried_digest: str = ""


def process_block(
    reader: Reader,
    blocks: Blocks,
    block: int,
    fields: Target | None,
    cells: Target | None,
    threshold: float,
) -> Written | InputError:
    """Bad input is returned, because it fails this snapshot alone."""
    x, y = blocks.slices(block)
    names = sorted({name for target in (fields, cells) if target for name in target.variables})
    try:
        dsd, planes = reader.read(x, y, names)
        state = dict(zip(names, planes, strict=True))
        digest = write_fields(fields.layout, fields.folder, block, dsd, state) if fields else ""
        if cells is None:
            return Written(digest)
        cloudy, mass = find_cloudy(dsd, threshold)
        if not len(cloudy):
            return Written(digest)
        within = np.unravel_index(cloudy, dsd.shape[1:])
        position = within[0] + x.start, within[1] + y.start, within[2]
        scalars = {"mass": mass} | dict(zip(POSITION, position, strict=True))
        for name in cells.variables:
            values = state[name]
            if reader.staggered and name in WINDS:
                axis = WINDS.index(name)
                first = _face_before(reader, x, y, name, values) if within[axis].min() == 0 else 0.0
                values = to_centres(values, first, axis)
            scalars[name] = values.take(cloudy)
    except InputError as error:
        return error
    chunks = (slice(start, start + CHUNK_CELLS) for start in range(0, len(cloudy), CHUNK_CELLS))
    spectra = (unit_spectra(dsd, cloudy[rows], mass[rows]) for rows in chunks)
    digests = write_cells(cells.layout, cells.folder, block, spectra, scalars)
    return Written(digest, len(cloudy), *digests)


def _face_before(
    reader: Reader, x: slice, y: slice, wind: str, faces: np.ndarray
) -> np.ndarray | float:
    """The wind on the block's near face, which its periodic neighbour holds."""
    axis = WINDS.index(wind)
    if axis == 2:
        return 0.0  # no air passes through the surface
    length, strip = reader.grid.shape[axis], [x, y]
    if faces.shape[axis] < length:
        before = (strip[axis].start - 1) % length
        strip[axis] = slice(before, before + 1)
        faces = reader.read(strip[0], strip[1], [wind], dsd=False)[1][0]
    return faces.take(-1, axis)
