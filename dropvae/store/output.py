"""Where things lie in a study's output folder."""

from dataclasses import dataclass
from pathlib import Path

from dropvae.store.cells import CellStore
from dropvae.store.fields import FieldStore
from dropvae.store.latents import EncodedSnapshot, LatentStore
from dropvae.store.series import Series


@dataclass(frozen=True)
class Output:
    """Each call reads the ledgers afresh, so what it returns is as of that call."""

    root: Path

    @property
    def model(self) -> Path:
        return self.root / "model"

    @property
    def state(self) -> Path:
        """Records of what is done that belong to no store."""
        return self.root / "state"

    def fields(self, run: str) -> FieldStore:
        return FieldStore(self.root / "fields" / f"{run}.zarr")

    def cells(self, run: str) -> CellStore:
        return CellStore(self.root / "cells" / f"{run}.zarr")

    def latents(self, run: str) -> LatentStore:
        return LatentStore(self.root / "latents" / f"{run}.zarr")

    def stores(self, run: str) -> list[Series]:
        return [self.fields(run), self.cells(run), self.latents(run)]

    def encoded(self, run: str) -> list[EncodedSnapshot]:
        """The snapshots, in time order, whose latents were made from their present cells."""
        latents = self.latents(run)
        cells = {(s.record.time_s, s.record.digest): s for s in self.cells(run).snapshots()}
        return [
            EncodedSnapshot(cells[key], latents.path, slot, record)
            for slot, record in enumerate(latents.records)
            if (key := (record.time_s, record.fingerprint)) in cells
        ]
