"""The pictures of a snapshot's cloud field that are kept with its summary."""

import io
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from PIL import Image

from dropvae.grid import Grid
from dropvae.plots.volume import Volume


@dataclass(frozen=True)
class Views:
    time_s: float
    grid: Grid
    slice_y_m: float
    png: dict[str, bytes]  # oblique, unshaded (the same in true colours), top, side and slice

    @classmethod
    def of(cls, volume: Volume, time_s: float, slice_y_m: float) -> Self:
        pixels = int(np.clip(4 * max(volume.grid.shape), 480, 1200))
        images = {
            "oblique": volume.view("oblique", pixels=pixels),
            "unshaded": volume.view("oblique", pixels=pixels, shaded=False),
            "top": volume.view("top", pixels=pixels * 2 // 3),
            "side": volume.view("side", pixels=pixels * 2 // 3),
            "slice": volume.view("slice", pixels=pixels * 2 // 3, at_m=slice_y_m),
        }
        png = {k: encode(Image.fromarray(v), "PNG", compress_level=2) for k, v in images.items()}
        return cls(time_s, volume.grid, slice_y_m, png)

    def image(self, kind: str) -> Image.Image:
        return Image.open(io.BytesIO(self.png[kind]), formats=["PNG"])


def encode(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
