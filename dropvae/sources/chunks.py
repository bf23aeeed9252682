"""The hot path: from a chunk's bytes to float32, in pieces that stay in the processor's cache."""

import functools
import itertools
import math
import os
import struct
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import deflate
import numpy as np
from numcodecs import blosc

from dropvae.errors import IncompleteError, InputError
from dropvae.sources.reader import overlap

Index = tuple[int, ...]
Box = tuple[slice, ...]
# A chunk's flat values from start to stop. They are good until the next call.
Values = Callable[[int, int], np.ndarray]

PIECE_VALUES = 65536  # half a megabyte; the fastest of 8,192 to 65,536
SKIP_VALUES = 2048  # skipping fewer values than this costs more in calls than it saves
# Decoding holds a chunk as stored, as inflated and as float32, and a worker has 1 GB.
MAX_CHUNK_BYTES = 320 * 2**20

# A Blosc 1 frame, as c-blosc's README_CHUNK_FORMAT.rst lays it out: format version, codec version,
# flags, item size, decoded bytes, block bytes, frame bytes. Each block's offset follows.
BLOSC_HEADER = struct.Struct("<4B3i")
BLOSC_SHUFFLED, BLOSC_STORED, BLOSC_UNSPLIT = 0x01, 0x02, 0x10


def check_chunk_size(name: str, chunk: Index, dtype: np.dtype) -> None:
    if (size := math.prod(chunk) * dtype.itemsize) > MAX_CHUNK_BYTES:
        raise InputError(
            f"a compressed chunk of {name} holds {size / 2**20:,.0f} MiB, and the limit is "
            f"{MAX_CHUNK_BYTES // 2**20} MiB; rewrite it with smaller chunks, or uncompressed"
        )


def copy_chunks(
    load: Callable[[Index], Values],
    chunk: Index,
    box: Box,
    targets: Sequence[tuple[Index, np.ndarray]],
) -> None:
    """Fill each target with ``array[*its index, *box]``, loading each chunk once.

    ``box`` covers the last three axes. ``load`` takes a chunk's position, counted in chunks.
    """
    leading, shape = chunk[:-3], chunk[-3:]
    together = defaultdict(list)
    for index, out in targets:
        position = tuple(i // size for i, size in zip(index, leading, strict=True))
        together[position].append((_flat(index, chunk), out))
    spans = list(itertools.product(*map(_spans, box, shape)))
    for outer, members in together.items():
        for span in spans:
            inner, into, inside = zip(*span, strict=True)
            values = load(outer + inner)
            for first, out in members:
                _copy_box(values, first, shape, inside, out[into])
            del values  # or two large chunks would be in memory at once


def copy_stored(
    descriptor: int,
    offset: int,
    dtype: np.dtype,
    shape: Index,
    box: Box,
    targets: Sequence[tuple[Index, np.ndarray]],
) -> None:
    """`copy_chunks` for an uncompressed array that lies in a file in one piece."""
    values = stored(descriptor, offset, dtype)
    for index, out in targets:
        _copy_box(values, _flat(index, shape), shape[-3:], box, out)


def _copy_box(values: Values, first: int, shape: Index, box: Box, out: np.ndarray) -> None:
    """Cast a box of the 3-D array that starts at value ``first`` into ``out``."""
    (x, y, z), (_, ny, nz) = box, shape
    row = ny * nz
    if row - (y.stop - y.start) * nz > SKIP_VALUES:
        for i in range(x.start, x.stop):
            at = first + i * row
            out[i - x.start] = values(at + y.start * nz, at + y.stop * nz).reshape(-1, nz)[:, z]
        return
    step = max(1, PIECE_VALUES // row)
    for i in range(x.start, x.stop, step):
        stop = min(i + step, x.stop)
        piece = values(first + i * row, first + stop * row).reshape(-1, ny, nz)
        out[i - x.start : stop - x.start] = piece[:, y, z]


def stored(descriptor: int, offset: int, dtype: np.dtype) -> Values:
    """Uncompressed values, read from their place in a file."""

    def values(start: int, stop: int) -> np.ndarray:
        size = dtype.itemsize
        return np.frombuffer(_read(descriptor, offset + start * size, (stop - start) * size), dtype)

    return values


def decoded(data: bytes | bytearray | np.ndarray, dtype: np.dtype) -> Values:
    flat = np.frombuffer(data, dtype)
    return lambda start, stop: flat[start:stop]


def inflate(data: bytes, size: int) -> bytearray:
    """Undo zlib with libdeflate, which checks the stream's checksum and holds no lock."""
    try:
        result = deflate.zlib_decompress(data, size)
    except deflate.DeflateError:
        raise IncompleteError("a compressed chunk is corrupt") from None
    if len(result) != size:
        raise IncompleteError("a compressed chunk is corrupt")
    return result


def unshuffled(data: bytes | bytearray, dtype: np.dtype) -> Values:
    """Values stored as HDF5's shuffle leaves them: all first bytes, then all second bytes, ...

    Blosc undoes that with SIMD, several times faster than NumPy or numcodecs.Shuffle, but only
    inside its own frames. So each piece is wrapped as a frame of one uncompressed block.
    """
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, -1)
    flags, begin = BLOSC_SHUFFLED | BLOSC_UNSPLIT, BLOSC_HEADER.size

    def values(start: int, stop: int) -> np.ndarray:
        size = (stop - start) * dtype.itemsize
        frame = np.empty(begin + 8 + size, np.uint8)
        BLOSC_HEADER.pack_into(frame.data, 0, 2, 1, flags, dtype.itemsize, size, size, len(frame))
        struct.pack_into("<2i", frame.data, begin, begin + 4, size)
        frame[begin + 8 :].reshape(dtype.itemsize, -1)[:] = planes[:, start:stop]
        return np.frombuffer(blosc.decompress(frame), dtype)

    return values


def blosc_file(descriptor: int, dtype: np.dtype, count: int) -> Values:
    """Values of a file that is one Blosc frame. Only the blocks that hold them are read.

    PINACLES's Zarr chunks hold every variable of a tile, of which most are never wanted.
    """
    begin = BLOSC_HEADER.size
    *versions, flags, item, total, block, length = BLOSC_HEADER.unpack(_read(descriptor, 0, begin))
    if total != count * dtype.itemsize or length != os.fstat(descriptor).st_size or block <= 0:
        raise IncompleteError("a compressed chunk is truncated or corrupt")
    if flags & BLOSC_STORED:
        return stored(descriptor, begin, dtype)
    starts = np.frombuffer(_read(descriptor, begin, 4 * -(-total // block)), "<i4")
    edges = np.sort([*starts.tolist(), length])  # Blosc's threads write blocks in any order
    if edges[0] < begin or edges[-2] >= length:
        raise IncompleteError("a compressed chunk is corrupt")

    @functools.lru_cache(maxsize=1)
    def decode(k: int) -> memoryview:
        start, size = int(starts[k]), min(block, total - k * block)
        stop = int(edges[edges.searchsorted(start, "right")])
        frame = bytearray(begin + 4 + stop - start)
        own = flags | (BLOSC_UNSPLIT if size < block else 0)  # a short last block is never split
        BLOSC_HEADER.pack_into(frame, 0, *versions, own, item, size, size, len(frame))
        struct.pack_into("<i", frame, begin, begin + 4)
        os.preadv(descriptor, [memoryview(frame)[begin + 4 :]], start)
        return memoryview(blosc.decompress(frame))

    def values(start: int, stop: int) -> np.ndarray:
        wanted = slice(start * dtype.itemsize, stop * dtype.itemsize)
        parts = [decode(k)[inside] for k, _, inside in _spans(wanted, block)]
        return np.frombuffer(parts[0] if len(parts) == 1 else b"".join(parts), dtype)

    return values


def _flat(index: Index, chunk: Index) -> int:
    """Where in its chunk the 3-D array with this leading index starts."""
    first = 0
    for i, size in zip(index, chunk[:-3], strict=True):
        first = first * size + i % size
    return first * math.prod(chunk[-3:])


def _spans(wanted: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
    """Each chunk that a range touches: its number, and the shared part as each one counts it."""
    for k in range(wanted.start // size, -(-wanted.stop // size)):
        if shared := overlap(wanted, slice(k * size, (k + 1) * size)):
            yield k, *shared


def _read(descriptor: int, offset: int, size: int) -> bytes:
    data = os.pread(descriptor, size, offset)
    if len(data) != size:
        raise IncompleteError("it is truncated")
    return data
