"""One HDF5 dataset's values, with h5py asked only where the bytes are."""

import io
import math
import os
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import h5py
import numpy as np
from h5py import h5d, h5z

from dropvae.errors import IncompleteError, InputError
from dropvae.sources import chunks
from dropvae.sources.chunks import Box, Index, Values
from dropvae.sources.reader import reading

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

SHUFFLE, GZIP = h5z.FILTER_SHUFFLE, h5z.FILTER_DEFLATE
OWN_PIPELINES = {(), (GZIP,), (SHUFFLE,), (SHUFFLE, GZIP)}


@dataclass(frozen=True)
class OpenFile:
    group: h5py.File
    descriptor: int

    def array(self, name: str) -> "Array":
        try:
            return Array(name, h5d.open(self.group.id, name.encode()), self.descriptor)
        except KeyError as error:
            if name in self.group:
                raise
            raise IncompleteError(f"the variable {name} is missing") from error


class HeapCheckingFile(io.FileIO):
    """Checks each global heap, where text attributes lie, before HDF5 walks it.

    HDF5 loops for ever on a heap with zeros in it, as a failed disk or copy leaves them. A heap is
    "GCOL", 4 bytes and its size; then for each object 2 bytes of index, 6 more and its size.
    """

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        head = bytes(memoryview(buffer)[: min(count, 16)])
        if len(head) == 16 and head.startswith(b"GCOL\x01"):
            at, end = start + 16, start + int.from_bytes(head[8:], "little")
            while at + 16 <= end:
                entry = os.pread(self.fileno(), 16, at).ljust(16, b"\0")
                index, size = struct.unpack("<H6xQ", entry)
                step = 16 + -(-size // 8) * 8 if index else size  # index 0 is the free space
                if step < 16 or at + step > end:
                    raise OSError("its text attributes are damaged")
                at += step
        return count


@contextmanager
def open_file(path: str, *, attributes: bool = False) -> Iterator[OpenFile]:
    """Open for reading without HDF5's file lock, on which a simulation's writer would fail.

    HDF5 refuses to open one file under two lock settings, unless their drivers differ. Avoiding
    the default driver lets the user have the same file open in this process.
    To read ``attributes``, the slower way through a checking file object is needed.
    """
    with reading(path), HeapCheckingFile(path) as raw:
        if raw.read(3) == b"CDF":
            raise InputError("it is classic NetCDF; convert it with `nccopy -k nc4`")
        source, driver = (raw, "fileobj") if attributes else (path, "stdio")
        with h5py.File(source, "r", driver=driver, locking=False) as group:
            yield OpenFile(group, raw.fileno())


class Array:
    """A dataset through h5py's low-level interface, which costs a tenth of the high-level one."""

    def __init__(self, name: str, dataset: h5d.DatasetID, descriptor: int) -> None:
        self.name, self.dataset, self.descriptor = name, dataset, descriptor
        self.shape: Index = dataset.shape
        self.dtype: np.dtype = dataset.dtype
        self.offset: int | None = dataset.get_offset()
        self.chunk: Index | None = None
        self.filters: tuple[int, ...] = ()
        if (
            self.offset is None
            and (plist := dataset.get_create_plist()).get_layout() == h5d.CHUNKED
        ):
            self.chunk = plist.get_chunk()
            self.filters = tuple(plist.get_filter(i)[0] for i in range(plist.get_nfilters()))
            if self.filters:
                chunks.check_chunk_size(name, self.chunk, self.dtype)

    @property
    def is_sliced(self) -> bool:
        """Whether part of a chunk is read without the rest. That pays for a large, plain one."""
        return not self.filters and math.prod(self.chunk or ()) > chunks.PIECE_VALUES

    def check_written(self) -> None:
        """HDF5 would hand out zeros, and so clear air, for whatever was never written."""
        if self.chunk:
            expected = math.prod(-(-n // c) for n, c in zip(self.shape, self.chunk, strict=True))
            if (missing := expected - self.dataset.get_num_chunks()) > 0:
                raise IncompleteError(
                    f"{missing} of the {expected} chunks of {self.name} were never written"
                )
        elif self.offset is None:
            if self.dataset.get_create_plist().get_layout() == h5d.VIRTUAL:
                raise InputError(f"{self.name} is a virtual dataset; give the files behind it")
            if not self.dataset.get_storage_size():
                raise IncompleteError(f"{self.name} was never written")

    def whole(self) -> np.ndarray:
        """All of a small array, as float64."""
        self.check_written()
        if self.offset is not None:
            flat = chunks.stored(self.descriptor, self.offset, self.dtype)(0, math.prod(self.shape))
            return flat.astype(np.float64).reshape(self.shape)
        return np.asarray(h5py.Dataset(self.dataset)[()], dtype=np.float64)

    def copy(self, box: Box, targets: Sequence[tuple[Index, np.ndarray]]) -> None:
        """Fill each target with ``dataset[*its index, *box]``."""
        if self.dtype.kind not in "fiu":
            raise InputError(f"{self.name} holds {self.dtype}, not numbers")
        if self.offset is not None:
            chunks.copy_stored(self.descriptor, self.offset, self.dtype, self.shape, box, targets)
        elif self.chunk and self.filters in OWN_PIPELINES:
            chunks.copy_chunks(self._decode, self.chunk, box, targets)
        else:
            self.check_written()
            if missing := [code for code in self.filters if not h5z.filter_avail(code)]:
                raise InputError(
                    f"{self.name} needs HDF5 filter {missing[0]}, which is not installed; "
                    "point HDF5_PLUGIN_PATH at it"
                )
            chunks.copy_chunks(self._through_h5py, self.chunk or self.shape, box, targets)

    def _decode(self, position: Index) -> Values:
        assert self.chunk
        corner = tuple(k * size for k, size in zip(position, self.chunk, strict=True))
        if self.is_sliced:
            if (offset := self.dataset.get_chunk_info_by_coord(corner).byte_offset) is None:
                raise IncompleteError(f"a chunk of {self.name} was never written")
            return chunks.stored(self.descriptor, offset, self.dtype)
        try:
            skipped, data = self.dataset.read_direct_chunk(corner)
        except (OSError, RuntimeError, ValueError, MemoryError):
            self.check_written()
            raise
        applied = [code for i, code in enumerate(self.filters) if not skipped >> i & 1]
        size = math.prod(self.chunk) * self.dtype.itemsize
        if GZIP in applied:
            data = chunks.inflate(data, size)
        if len(data) != size:
            raise IncompleteError(f"a chunk of {self.name} is corrupt")
        return (chunks.unshuffled if SHUFFLE in applied else chunks.decoded)(data, self.dtype)

    def _through_h5py(self, position: Index) -> Values:
        shape = self.chunk or self.shape
        source = tuple(
            slice(k * size, min((k + 1) * size, n))
            for k, size, n in zip(position, shape, self.shape, strict=True)
        )
        chunk = np.empty(shape, self.dtype)
        filled = tuple(slice(0, part.stop - part.start) for part in source)
        h5py.Dataset(self.dataset).read_direct(chunk, source, filled)
        return chunks.decoded(chunk, self.dtype)
