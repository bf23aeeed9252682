"""The simulation's spatial grid."""

from dataclasses import dataclass

import numpy as np

from dropvae.errors import InputError


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell centres in metres. The domain is periodic in x and y."""

    x_m: np.ndarray
    y_m: np.ndarray
    z_m: np.ndarray

    def __post_init__(self) -> None:
        for name in ("x_m", "y_m", "z_m"):
            axis = np.asarray(getattr(self, name), dtype=np.float64)
            if axis.ndim != 1 or not axis.size or not np.isfinite(axis).all():
                raise InputError(f"the {name[0]} coordinate is not a list of finite numbers")
            if (np.diff(axis) <= 0).any():
                raise InputError(f"the {name[0]} coordinate does not rise from cell to cell")
            object.__setattr__(self, name, axis)

    def __str__(self) -> str:
        cells = "×".join(map(str, self.shape))
        spacing = "×".join(f"{step:g}" for step in self.spacing_m)
        return f"{cells} cells of {spacing} m from ({self.x_m[0]:g}, {self.y_m[0]:g}) m"

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.x_m, self.y_m, self.z_m

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.x_m), len(self.y_m), len(self.z_m)

    @property
    def size(self) -> int:
        return len(self.x_m) * len(self.y_m) * len(self.z_m)

    @property
    def spacing_m(self) -> tuple[float, ...]:
        """The mean step along x, y and z; 1 m along an axis with one cell."""
        return tuple(float(np.diff(a).mean()) if len(a) > 1 else 1.0 for a in self.axes)

    def matches(self, other: "Grid") -> bool:
        """Whether both are one grid, allowing for coordinates stored as float32."""
        return self.shape == other.shape and all(
            np.allclose(a, b, rtol=1e-6, atol=1e-3)
            for a, b in zip(self.axes, other.axes, strict=True)
        )
