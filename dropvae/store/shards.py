"""Zarr v3 shards, written and read one chunk at a time.

Going straight from a block in memory to its file takes less CPU time than the Zarr libraries
(benchmarks/shards.py), needs no second copy of the block, and lets a shard be written under a
temporary name and be moved into its store when its snapshot is complete.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from dropvae.errors import InputError
from dropvae.files import replacing
from dropvae.store.direct import DirectWriter, write_direct

_ABSENT = 2**64 - 1
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CRC = {"name": "crc32c"}
_SMALL_CHUNK = 4096


@dataclass(frozen=True)
class Sharded:
    """An array that grows along time. Its shapes leave that first dimension out."""

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    shard: tuple[int, ...]
    chunk: tuple[int, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dtype: str = "float32"
    fill: float = np.nan

    @property
    def chunks_per_shard(self) -> tuple[int, ...]:
        return tuple(s // c for s, c in zip(self.shard, self.chunk, strict=True))

    def metadata(self, times: int) -> dict[str, Any]:
        sharding = {
            "chunk_shape": [1, *self.chunk],
            "codecs": [_BYTES, _blosc(np.dtype(self.dtype).itemsize), _CRC],
            "index_codecs": [_BYTES, _CRC],
            "index_location": "end",
        }
        return _array_metadata(
            ("time", *self.dims),
            (times, *self.shape),
            (1, *self.shard),
            self.dtype,
            "NaN" if np.isnan(self.fill) else self.fill,
            [{"name": "sharding_indexed", "configuration": sharding}],
            self.attributes,
        )


@dataclass(frozen=True)
class Small:
    """A coordinate, or another array that is written whole."""

    name: str
    dims: tuple[str, ...]
    values: np.ndarray
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def _is_text(self) -> bool:
        return self.values.dtype.kind in "OU"

    @property
    def _chunk(self) -> tuple[int, ...]:
        # Fixed, so that a chunk stays valid under older metadata when the array grows.
        return _SMALL_CHUNK, *self.values.shape[1:]

    def metadata(self) -> dict[str, Any]:
        dtype = self.values.dtype
        first = {"name": "vlen-utf8", "configuration": {}} if self._is_text else _BYTES
        return _array_metadata(
            self.dims,
            self.values.shape,
            self._chunk,
            "string" if self._is_text else dtype.name,
            "" if self._is_text else "NaN" if dtype.kind == "f" else 0,
            [first, _blosc(1 if self._is_text else dtype.itemsize)],
            self.attributes,
        )

    def files(self) -> Iterator[tuple[str, bytes]]:
        from numcodecs import VLenUTF8

        for number, start in enumerate(range(0, len(self.values), _SMALL_CHUNK)):
            values = self.values[start : start + _SMALL_CHUNK]
            if self._is_text:
                text = _padded(values.astype(object), self._chunk, "")
                chunk = np.frombuffer(VLenUTF8().encode(text), np.uint8)
            else:
                chunk = _padded(values, self._chunk, np.nan if values.dtype.kind == "f" else 0)
            yield f"c.{number}" + ".0" * (values.ndim - 1), _compress(chunk)


class ShardWriter:
    """Appends chunks to one shard. Chunks that are never put read as the fill value."""

    def __init__(self, array: Sharded, file: DirectWriter) -> None:
        self._array, self._file = array, file
        self._index = np.full((*array.chunks_per_shard, 2), _ABSENT, "<u8")

    def put(self, position: tuple[int, ...], values: np.ndarray) -> bytes:
        """Write one chunk, padding it if it is cut short. Returns its checksum."""
        array = self._array
        values = values.reshape((1,) * (len(array.chunk) - values.ndim) + values.shape)
        data = _compress(_padded(values.astype(array.dtype, copy=False), array.chunk, array.fill))
        self._index[position] = self._file.size, len(data) + 4
        return self._append(data)

    def _append(self, data: bytes) -> bytes:
        checksum = _checksum(data)
        self._file.write(data)
        self._file.write(checksum)
        return checksum

    def finish(self) -> None:
        self._append(self._index.tobytes())


@contextmanager
def write_shard(array: Sharded, folder: Path, key: tuple[int, ...]) -> Iterator[ShardWriter]:
    """Write the shard at ``key`` of one snapshot into that snapshot's staging folder."""
    path = folder / ".".join([array.name, *map(str, key)])
    with replacing(path, durable=False) as temporary, write_direct(temporary) as file:
        writer = ShardWriter(array, file)
        yield writer
        writer.finish()


class ShardReader:
    """Reads chunks that are known to have been written, and checks them."""

    def __init__(self, array: Sharded, file: BinaryIO) -> None:
        self._array, self._file = array, file
        size = 16 * prod(array.chunks_per_shard) + 4
        index = self._checked(max(0, file.seek(0, os.SEEK_END) - size), size)
        self._index = np.frombuffer(index, "<u8").reshape(*array.chunks_per_shard, 2)

    def get(self, position: tuple[int, ...], out: np.ndarray | None = None) -> np.ndarray:
        from numcodecs import blosc

        offset, size = self._index[position].tolist()
        if offset == _ABSENT:
            raise InputError(f"{self._file.name}: chunk {position} is missing")
        out = np.empty(self._array.chunk, self._array.dtype) if out is None else out
        blosc.decompress(self._checked(offset, size), out)
        return out

    def _checked(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        data = self._file.read(size - 4)
        if self._file.read(4) != _checksum(data):
            raise InputError(
                f"{self._file.name}: damaged (wrong checksum); "
                "delete the .zarr folder that holds it to have it rebuilt"
            )
        return data


def content_digest(parts: list[bytes]) -> str:
    """One short fingerprint from the checksums of many chunks, or from other fingerprints."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def _padded(values: np.ndarray, shape: tuple[int, ...], fill: float | str) -> np.ndarray:
    if values.shape == shape:
        return np.ascontiguousarray(values)
    chunk = np.full(shape, fill, values.dtype)
    chunk[tuple(map(slice, values.shape))] = values
    return chunk


def _compress(chunk: np.ndarray) -> bytes:
    from numcodecs import blosc

    # Blosc's own threads would order the blocks of a chunk differently from run to run.
    blosc.use_threads = False
    # Mantissas are noise, so only runs of zero or NaN compress; a byte shuffle would gain nothing
    # on PINACLES output and take most of the time.
    return blosc.compress(chunk, b"lz4", 1, blosc.NOSHUFFLE)


def _checksum(data: bytes) -> bytes:
    return google_crc32c.value(data).to_bytes(4, "little")


def _blosc(typesize: int) -> dict[str, Any]:
    options = {"cname": "lz4", "clevel": 1, "shuffle": "noshuffle", "blocksize": 0}
    return {"name": "blosc", "configuration": options | {"typesize": typesize}}


def _array_metadata(
    dims: tuple[str, ...],
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    data_type: str,
    fill: float | str,
    codecs: list[Any],
    attributes: Mapping[str, Any],
) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "dimension_names": list(dims),
        "data_type": data_type,
        "fill_value": fill,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunk)}},
        # Dots, because folders count towards a file quota too.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": codecs,
        "attributes": dict(attributes),
    }
