"""The snapshot on show and the cells selected in it, read in short steps.

Positions and latents stay in memory, 27 bytes a cloudy cell. Spectra, which are five times as
large, are read when a question needs them.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from dropvae.model.saved import Model
from dropvae.plots.volume import Volume
from dropvae.store.cells import CHUNK_CELLS
from dropvae.store.latents import EncodedSnapshot

Region = Sequence[Sequence[float] | None]  # bounds on each latent, or None where any value will do
PAIRS = tuple(combinations(range(3), 2))
DENSITY_BINS = 96
CHUNKS_A_STEP = 16


def latent_limits(model: Model) -> np.ndarray:
    """The (3, 2) ends of the latent axes: the colour scale and a margin, so no time moves them."""
    low, high = np.array([model.colour_scale.low, model.colour_scale.high], np.float32)
    return np.column_stack([low - 0.1 * (high - low), high + 0.1 * (high - low)])


@dataclass(frozen=True)
class Block:
    number: int
    index: np.ndarray  # (cell, 3)
    latent: np.ndarray  # (3, cell); an outlier lies on the end of the axis, where it is drawn
    rgb: np.ndarray  # (cell, 3) uint8


class Snapshot:
    def __init__(self, stored: EncodedSnapshot, model: Model) -> None:
        self.stored, self.model = stored, model
        self.blocks: list[Block] = []
        self.volume = Volume(stored.cells.layout.grid)
        self._limits = latent_limits(model)
        # For each pair of latents: the cells in each square, and the sum of their third latent.
        self._density = np.zeros((len(PAIRS), 2, DENSITY_BINS**2))

    @property
    def loaded(self) -> bool:
        return len(self.blocks) == len(self.stored.cells.cloudy_blocks)

    def load_block(self) -> None:
        number = self.stored.cells.cloudy_blocks[len(self.blocks)]
        index = self.stored.cells.index(number)
        low, high = self._limits.T[..., None]
        latent = np.ascontiguousarray(self.stored.latent(number, index).T).clip(low, high)
        rgb = (self.model.rgb(latent.T) * 255 + 0.5).astype(np.uint8)
        square = ((latent - low) * ((DENSITY_BINS - 1e-3) / (high - low))).astype(np.intp)
        for (count, third), (x, y) in zip(self._density, PAIRS, strict=True):
            flat = square[y] * DENSITY_BINS + square[x]
            count += np.bincount(flat, minlength=len(count))
            third += np.bincount(flat, latent[3 - x - y], len(count))
        self.volume.add(index, rgb)
        self.blocks.append(Block(number, index, latent, rgb))

    def densities(self) -> list[np.ndarray]:
        """RGBA pictures of each pair of latents in their colours, more opaque where cells crowd."""
        shares = np.array(divmod(np.arange(DENSITY_BINS**2), DENSITY_BINS)) + 0.5
        pictures = []
        for (count, third), (x, y) in zip(self._density, PAIRS, strict=True):
            low, high = self._limits[[y, x]].T[..., None]
            latent = np.empty((3, len(count)))
            latent[[y, x]] = low + shares / DENSITY_BINS * (high - low)
            latent[3 - x - y] = third / np.maximum(count, 1)
            crowding = np.log1p(count) / np.log1p(max(count.max(), 1))
            rgba = np.column_stack(
                [self.model.rgb(latent.T), (count > 0) * (0.45 + 0.55 * crowding)]
            )
            pictures.append(np.uint8(255 * rgba).reshape(DENSITY_BINS, DENSITY_BINS, 4)[::-1])
        return pictures

    def cell(self, index: Sequence[int]) -> tuple[np.ndarray, float] | None:
        """The spectrum and the mass in kg/kg at a grid position, or None in clear air."""
        cells = self.stored.cells
        blocks = cells.layout.blocks
        for number in cells.cloudy_blocks:
            if all(
                s.start <= i < s.stop for s, i in zip(blocks.slices(number), index, strict=False)
            ):
                for row in np.flatnonzero((cells.index(number) == index).all(axis=1)).tolist():
                    (spectra,) = cells.spectra(number, [row // CHUNK_CELLS])
                    mass = cells.scalars(number, ["mass"])[0, row]
                    return spectra[row % CHUNK_CELLS], float(mass)
        return None


class Selection:
    """The cells whose latents lie in a region. It follows its snapshot as that is loaded."""

    def __init__(self, snapshot: Snapshot, region: Region) -> None:
        self.snapshot, self.region = snapshot, region
        self.volume = Volume(snapshot.volume.grid)
        self.masks: list[np.ndarray] = []  # one for each block so far
        self.cells = self.averaged = 0
        self._total = np.zeros(len(snapshot.model.bins))
        self._unread: deque[tuple[int, np.ndarray, list[int]]] = deque()

    @property
    def behind(self) -> bool:
        return len(self.masks) < len(self.snapshot.blocks)

    @property
    def mean_spectrum(self) -> np.ndarray:
        """The mean of the spectra that have been read, which counts every cell alike."""
        return self._total / (self.averaged or np.nan)

    def select_block(self) -> None:
        block = self.snapshot.blocks[len(self.masks)]
        mask = np.ones(len(block.index), dtype=bool)
        for latent, bounds in zip(block.latent, self.region, strict=True):
            if bounds is not None:
                mask &= (bounds[0] <= latent) & (latent <= bounds[1])
        rows = np.flatnonzero(mask)
        self.volume.add(block.index.T.take(rows, axis=1).T, block.rgb.T.take(rows, axis=1).T)
        chunks = np.flatnonzero(np.bincount(rows // CHUNK_CELLS)).tolist()
        for start in range(0, len(chunks), CHUNKS_A_STEP):
            self._unread.append((block.number, mask, chunks[start : start + CHUNKS_A_STEP]))
        self.masks.append(mask)
        self.cells += len(rows)

    def average_more(self) -> None:
        number, mask, chunks = self._unread[0]
        total, count = np.zeros_like(self._total), 0
        for chunk, spectra in zip(
            chunks, self.snapshot.stored.cells.spectra(number, chunks), strict=True
        ):
            chosen = mask[chunk * CHUNK_CELLS :][:CHUNK_CELLS]
            total += chosen.astype(np.float32) @ spectra
            count += int(chosen.sum())
        self._unread.popleft()
        self._total += total
        self.averaged += count
