"""The task behind rechunk and extract: decode one block once, and write all that comes from it."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np

from dropvae.analysis.cells import cloudy_cells
from dropvae.errors import InputError
from dropvae.sources.protocol import Reader
from dropvae.stages.winds import Winds
from dropvae.store.blocks import Blocks
from dropvae.store.cells import POSITION, write_scalars, write_spectra
from dropvae.store.fields import write_fields
from dropvae.store.series import Layout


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
    winds = Winds(reader, blocks, block, cells.folder) if cells else None
    try:
        dsd, variables, stream = reader.stream(x, y, names)
        with closing(stream):  # it holds a source open
            planes = winds.sharing(stream) if winds else stream
            # Each plane goes to the disk while the next is being decoded.
            digest = write_fields(fields.layout, fields.folder, block, planes) if fields else ""
            deque(planes, maxlen=0)
        if not (cells and winds):
            return Written(digest)
        state = dict(zip(names, variables, strict=True))
        return replace(_extract(block, dsd, state, winds, cells, threshold), fields_digest=digest)
    except InputError as error:
        return error


def _extract(
    block: int,
    dsd: np.ndarray,
    state: Mapping[str, np.ndarray],
    winds: Winds,
    cells: Target,
    threshold: float,
) -> Written:
    slabs = cloudy_cells(dsd, threshold)
    if (first := next(slabs, None)) is None:
        return Written()
    found = []

    def spectra() -> Iterator[np.ndarray]:  # an overcast block's are as large as the block
        for index, spectrum, mass in chain([first], slabs):
            found.append((index, mass))
            yield spectrum

    checksums = write_spectra(cells.layout, cells.folder, block, spectra())
    cloudy, mass = map(np.concatenate, zip(*found, strict=True))
    x, y = cells.layout.blocks.slices(block)
    within = np.unravel_index(cloudy, dsd.shape[1:])
    position = within[0] + x.start, within[1] + y.start, within[2]
    scalars = {"mass": mass} | dict(zip(POSITION, position, strict=True))
    for name in cells.variables:
        scalars[name] = winds.centred(name, state[name]).take(cloudy)
    digests = write_scalars(cells.layout, cells.folder, block, scalars, checksums)
    return Written("", len(cloudy), *digests)
