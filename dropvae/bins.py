"""The size bins of a droplet spectrum."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dropvae.errors import InputError

WATER_DENSITY_KG_M3 = 1000.0
RAIN_DIAMETER_UM = 80.0  # PINACLES counts bins 14-33 as rain water


@dataclass(frozen=True)
class Bins:
    """A bin grid. A spectrum on it holds the water mass in each bin, not a density."""

    diameters_um: tuple[float, ...]

    def __post_init__(self) -> None:
        d = self.diameter_um
        if d.ndim != 1 or d.size < 2 or not np.isfinite(d).all():
            raise InputError(f"expected two or more finite bin diameters, got {d}")
        if d[0] <= 0 or (np.diff(d) <= 0).any():
            raise InputError(f"bin diameters must be positive and rising, got {d}")
        object.__setattr__(self, "diameters_um", tuple(d.tolist()))

    @classmethod
    def pinacles(cls) -> Self:
        """The 33 mass-doubling bins of the fast spectral-bin scheme, from 4 µm to 6.5 mm."""
        return cls(tuple(4.0 * 2 ** (k / 3) for k in range(33)))

    def __len__(self) -> int:
        return len(self.diameters_um)

    def __str__(self) -> str:
        return f"{len(self)} bins from {self.diameters_um[0]:.4g} to {self.diameters_um[-1]:.4g} µm"

    @property
    def diameter_um(self) -> np.ndarray:
        return np.array(self.diameters_um, dtype=np.float64)

    @property
    def edges_um(self) -> np.ndarray:
        """The (bin + 1,) edges, halfway between diameters on a log axis."""
        log = np.log(self.diameter_um)
        padded = np.concatenate([[2 * log[0] - log[1]], log, [2 * log[-1] - log[-2]]])
        return np.exp((padded[:-1] + padded[1:]) / 2)

    @property
    def drop_mass_kg(self) -> np.ndarray:
        return WATER_DENSITY_KG_M3 * np.pi / 6 * (self.diameter_um * 1e-6) ** 3

    @property
    def is_rain(self) -> np.ndarray:
        return self.diameter_um >= RAIN_DIAMETER_UM

    def matches(self, other: "Bins") -> bool:
        """Whether both are one grid, allowing for diameters typed to three digits."""
        return len(self) == len(other) and np.allclose(
            self.diameter_um, other.diameter_um, rtol=5e-3
        )
