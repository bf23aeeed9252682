"""Zarr v2 arrays on a local disk, read chunk by chunk so that an absent chunk is noticed."""

import itertools
import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numcodecs
import numpy as np

from dropvae.errors import IncompleteError, InputError
from dropvae.sources import chunks
from dropvae.sources.chunks import Box, Index, Values

# A list of what may run, since numcodecs also has a codec that unpickles.
CODECS = {"blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"}
CODECS |= {"astype", "bitround", "delta", "fixedscaleoffset", "quantize", "shuffle"}
CODECS |= {"adler32", "crc32", "crc32c", "fletcher32"}


@dataclass(frozen=True)
class ZarrArray:
    folder: Path
    shape: Index
    chunk: Index
    dtype: np.dtype
    fill: float
    order: str
    separator: str
    codecs: tuple[Mapping[str, object], ...]  # in the order of decoding

    @classmethod
    def open(cls, folder: Path) -> Self:
        header = json.loads((folder / ".zarray").read_bytes())
        codecs = tuple(filter(None, [header["compressor"], *reversed(header["filters"] or ())]))
        if unknown := [codec["id"] for codec in codecs if codec["id"] not in CODECS]:
            raise InputError(f"{folder.name} uses the codec {unknown[0]!r}, which is not supported")
        dtype = np.dtype(header["dtype"])
        if dtype.kind not in "fiub":
            raise InputError(f"{folder.name} holds {dtype}, not numbers")
        return cls(
            folder,
            tuple(header["shape"]),
            tuple(header["chunks"]),
            dtype,
            float(header["fill_value"] or 0),
            header["order"],
            header.get("dimension_separator") or ".",
            codecs,
        )

    @property
    def decodes_in_part(self) -> bool:
        """Whether some of a chunk's values can be had without decoding all of them."""
        return self.order == "C" and [codec["id"] for codec in self.codecs] in ([], ["blosc"])

    def key(self, position: Index) -> str:
        return self.separator.join(map(str, position))

    def positions(self, first_axis: int = 0) -> list[Index]:
        sizes = list(zip(self.shape, self.chunk, strict=True))[first_axis:]
        return list(itertools.product(*(range(-(-n // size)) for n, size in sizes)))

    def whole(self) -> np.ndarray:
        """All of a small array as float64, with the fill value for absent chunks."""
        result = np.full(self.shape, self.fill)
        for position in self.positions():
            if (path := self.folder / self.key(position)).exists():
                corner = zip(position, self.chunk, strict=True)
                part = result[tuple(slice(k * size, (k + 1) * size) for k, size in corner)]
                part[...] = self._decode(path)[tuple(map(slice, part.shape))]
        return result

    def copy(self, box: Box, targets: Sequence[tuple[Index, np.ndarray]]) -> None:
        """Fill each target with ``array[*its index, *box]``."""
        with ExitStack() as open_chunk:

            def load(position: Index) -> Values:
                open_chunk.close()
                path = self.folder / self.key(position)
                try:
                    return self._values(path, open_chunk)
                except FileNotFoundError:
                    raise IncompleteError(self.absent(position)) from None
                except IncompleteError as error:
                    name = f"{self.folder.name}/{self.key(position)}"
                    raise IncompleteError(f"{name}: {error}") from None

            chunks.copy_chunks(load, self.chunk, box, targets)

    def absent(self, position: Index) -> str:
        return (
            f"the chunk {self.folder.name}/{self.key(position)} is missing "
            "(chunks of zeros must be written too: write_empty_chunks)"
        )

    def _values(self, path: Path, stack: ExitStack) -> Values:
        if not self.decodes_in_part:
            return chunks.decoded(np.ascontiguousarray(self._decode(path)), self.dtype)
        descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        if self.codecs:
            return chunks.blosc_file(descriptor, self.dtype, math.prod(self.chunk))
        return chunks.stored(descriptor, 0, self.dtype)

    def _decode(self, path: Path) -> np.ndarray:
        data = path.read_bytes()
        try:
            for codec in self.codecs:
                # Blosc would believe its header and read past the end of a truncated file.
                if codec["id"] == "blosc" and int.from_bytes(data[12:16], "little") != len(data):
                    raise ValueError("its size differs from that in its header")
                data = numcodecs.get_codec(dict(codec)).decode(data)
            flat = np.frombuffer(data, self.dtype)
            return flat.reshape(self.chunk, order="F" if self.order == "F" else "C")
        except Exception as error:  # each codec has an exception of its own
            raise IncompleteError(f"a chunk is truncated or corrupt ({error})") from error
