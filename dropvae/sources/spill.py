"""For chunks that blocks cut through: decode each once to a scratch file, and read from that."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dropvae.errors import InputError
from dropvae.files import replacing
from dropvae.sources import chunks
from dropvae.sources.protocol import Reader
from dropvae.sources.reader import Field, FieldReader, Region, Targets, overlap, reading

FLOAT32 = np.dtype(np.float32)
MAX_PART_BYTES = chunks.MAX_CHUNK_BYTES
MAX_DECODES = 1.4  # a value's mean number of decodes, above which the scratch file is cheaper


@dataclass(frozen=True)
class Part:
    """Fields that share chunks, over those chunks' columns. Its file is (field, x, y, z)."""

    name: str
    fields: tuple[Field, ...]
    x: slice
    y: slice
    shape: tuple[int, int, int, int]


def should_spill(reader: Reader, blocks: Sequence[Region]) -> bool:
    """Whether these blocks would decode chunks many times over, or each be sent all the data."""
    assert isinstance(reader, FieldReader)
    if reader.tile == (1, 1):
        return reader.in_memory
    held, wanted = (
        np.array([[(part.start, part.stop) for part in region] for region in regions])
        for regions in (reader.regions(), blocks)
    )
    columns = (held[..., 1] - held[..., 0]).prod(axis=1)
    decoded = sum(
        columns[((held[..., 0] < block[:, 1]) & (block[:, 0] < held[..., 1])).all(axis=1)].sum()
        for block in wanted
    )
    return bool(decoded > MAX_DECODES * columns.sum())


def spill_parts(reader: Reader, names: Sequence[str]) -> list[Part]:
    """The tasks that spill the bins and these variables: 4 bytes a value, in all."""
    assert isinstance(reader, FieldReader)
    if missing := [name for name in names if name not in reader.variables]:
        raise InputError(f"{reader.location}: it has no variable {missing[0]!r}")
    groups = defaultdict(list)
    fields: list[Field] = [*range(len(reader.bins)), *dict.fromkeys(names)]
    for key in fields:
        groups[reader.chunk_of(key)].append(key)
    parts: list[Part] = []
    for x, y in reader.regions():
        for group in groups.values():
            shape = (len(group), x.stop - x.start, y.stop - y.start, reader.grid.shape[2])
            if (size := np.prod(shape) * FLOAT32.itemsize) > MAX_PART_BYTES:
                raise InputError(
                    f"{reader.location}: the whole columns of one chunk hold {size / 2**20:,.0f} "
                    f"MiB, and the limit is {MAX_PART_BYTES // 2**20} MiB; "
                    "rewrite it with smaller chunks"
                )
            parts.append(Part(f"{len(parts)}.float32", tuple(group), x, y, shape))
    return parts


def spill(reader: Reader, part: Part, folder: Path) -> None:
    """Decode and check one part, and write it into a folder that all workers can read."""
    assert isinstance(reader, FieldReader)
    values = np.empty(part.shape, FLOAT32)
    reader.fill(part.x, part.y, dict(zip(part.fields, values, strict=True)))
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / part.name, durable=False) as temporary:
        temporary.write_bytes(values.data)


class SpilledReader(FieldReader):
    """The same snapshot once all its parts are spilled, with only the named variables."""

    folder: Path
    parts: list[Part]

    def __init__(self, reader: Reader, names: Sequence[str], folder: Path) -> None:
        assert isinstance(reader, FieldReader)
        self.folder, self.parts = folder, spill_parts(reader, names)
        super().__init__(
            location=reader.location,
            grid=reader.grid,
            bins=reader.bins,
            variables={name: reader.variables[name] for name in names},
            staggered=reader.staggered,
        )

    def fill(self, x: slice, y: slice, targets: Targets) -> None:
        for part in self.parts:
            wanted = [(i, key) for i, key in enumerate(part.fields) if key in targets]
            if wanted and (along_x := overlap(x, part.x)) and (along_y := overlap(y, part.y)):
                into, inside = zip(along_x, along_y, strict=True)
                members = [((i,), targets[key][into]) for i, key in wanted]
                path, box = self.folder / part.name, (*inside, slice(0, part.shape[3]))
                with reading(path), path.open("rb", buffering=0) as file:
                    chunks.copy_stored(file.fileno(), 0, FLOAT32, part.shape, box, members)
