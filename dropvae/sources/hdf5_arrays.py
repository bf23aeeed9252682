"""One HDF5 dataset's values, with h5py asked only where the bytes are."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5z

from dropvae.errors import IncompleteError, InputError
from dropvae.sources import chunks
from dropvae.sources.chunks import Box, Index, Values
from dropvae.sources.reader import reading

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


@contextmanager
def open_file(path: str) -> Iterator[OpenFile]:
    """Open for reading without HDF5's file lock, on which a simulation's writer would fail.

    HDF5 refuses to open one file under two lock settings, unless their drivers differ. With the
    stdio driver, the user may therefore have the same file open in this process.
    """
    with reading(path), Path(path).open("rb", buffering=0) as raw:
        if raw.read(3) == b"CDF":
            raise InputError("it is classic NetCDF; convert it with `nccopy -k nc4`")
        with h5py.File(path, "r", driver="stdio", locking=False) as group:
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
