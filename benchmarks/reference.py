"""The training recipe of Will et al. 2023 in PyTorch, which only this benchmark needs."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Spectra hold traces down to the smallest floats, on which a CPU is many times slower.
torch.set_flush_denormal(True)


class Reference(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(33, 1024), nn.ReLU(), nn.Linear(1024, 6))
        self.decoder = nn.Sequential(nn.Linear(3, 1024), nn.ReLU(), nn.Linear(1024, 33, bias=False))

    def loss(self, x: torch.Tensor) -> torch.Tensor:
        mean, log_std = self.encoder(x).chunk(2, dim=1)
        std = log_std.exp()
        guess = self.decoder(mean + std * torch.randn_like(std)).exp()
        penalty = (std**2 + mean**2 - log_std - 0.5).sum(dim=1)
        return ((x - guess).square().sum(dim=1) + 0.001 * penalty).mean()

    @torch.no_grad()
    def error(self, spectra: np.ndarray) -> float:
        x = torch.from_numpy(spectra).to(DEVICE)
        return (x - self.decoder(self.encoder(x)[:, :3]).exp()).square().sum(dim=1).mean().item()


def train(batches: Iterable[torch.Tensor], steps: int) -> tuple[Reference, float]:
    """The network, and the seconds that its steps took."""
    torch.manual_seed(0)
    network = Reference().to(DEVICE)
    optimiser = torch.optim.Adam(network.parameters(), 1e-3)
    started = time.perf_counter()
    for batch in islice(batches, steps):
        optimiser.zero_grad()
        loss = network.loss(batch.to(DEVICE))
        loss.backward()
        optimiser.step()
    loss.item()  # waits for the device
    return network, time.perf_counter() - started


def shuffled(spectra: np.ndarray, batch: int) -> Iterator[torch.Tensor]:
    cells = torch.from_numpy(spectra)
    while True:
        yield cells[torch.randint(len(cells), (batch,))]


class _Slabs(torch.utils.data.Dataset):
    def __init__(self, path: Path, batch: int) -> None:
        self.path, self.batch = path, batch

    def __len__(self) -> int:
        with h5py.File(self.path) as file:
            return len(file["spectra"]) // self.batch

    def __getitem__(self, i: int) -> np.ndarray:
        with h5py.File(self.path) as file:
            return file["spectra"][i * self.batch : (i + 1) * self.batch]


def from_disk(path: Path, batch: int = 25_000) -> Iterator[torch.Tensor]:
    """Batches of neighbouring cells from an HDF5 file, read by four loader processes."""
    loader = torch.utils.data.DataLoader(
        _Slabs(path, batch), batch_size=None, shuffle=True, num_workers=4, persistent_workers=True
    )
    while True:
        yield from loader
