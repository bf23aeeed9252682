"""How much disk and how many files snapshots will take."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from dropvae.errors import DropvaeError
from dropvae.store.blocks import Blocks

PACKED_BYTES = 3.3  # of a float32 after Blosc, on PINACLES output with its traces in clear air
TYPICAL_CLOUDY_SHARE = 0.1


@dataclass(frozen=True)
class Footprint:
    """Of one snapshot."""

    dense_bytes: float
    cloudy_bytes: float  # its cells and latents
    dense_files: int
    cloudy_files: int


def footprint(
    blocks: Blocks, bins: int, variables: int, cloudy_share: float = TYPICAL_CLOUDY_SHARE
) -> Footprint:
    nx, ny, nz = blocks.domain
    per_cloudy_cell = PACKED_BYTES * (bins + variables + 4) + 20
    return Footprint(
        nx * ny * nz * PACKED_BYTES * (bins + variables),
        nx * ny * nz * cloudy_share * per_cloudy_cell,
        len(blocks) * (2 if variables else 1),
        len(blocks) * 2 + 3,
    )


def size_text(size_bytes: float) -> str:
    return tqdm.format_sizeof(size_bytes, "B").replace(".00", "")


def check_disk(folder: Path, needed_bytes: float) -> None:
    free = shutil.disk_usage(folder).free
    if needed_bytes > free:
        raise DropvaeError(
            f"{folder}: too little disk: about {size_text(needed_bytes)} needed, "
            f"{size_text(free)} free. Free some, set fields.dense = false to keep only cloudy "
            "cells, or set fields.check_disk = false if your data compresses unusually well"
        )
