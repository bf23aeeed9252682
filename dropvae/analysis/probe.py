"""An instrument's size classes, and moving water between them and a model's bins."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator

from dropvae.bins import WATER_DENSITY_KG_M3, Bins
from dropvae.errors import InputError

# What a number concentration is divided by: nothing, dD in µm, dlog₁₀D or dlnD.
Per = Literal["bin", "diameter", "log10 diameter", "ln diameter"]


@dataclass(frozen=True)
class Probe:
    """Size classes by drop diameter. They may leave gaps, but not overlap."""

    lower_um: np.ndarray
    upper_um: np.ndarray

    def __post_init__(self) -> None:
        lower, upper = self.lower_um, self.upper_um
        edges = np.stack([lower, upper]) if lower.shape == upper.shape else np.array(np.nan)
        if edges.ndim != 2 or not edges.size or not np.isfinite(edges).all():
            raise InputError(f"expected finite edges of size classes, got {lower} and {upper}")
        if lower[0] < 0 or (upper <= lower).any() or (lower[1:] < upper[:-1] * (1 - 1e-6)).any():
            raise InputError(f"size classes must rise without overlap, got {lower} to {upper} µm")

    @classmethod
    def from_edges(cls, edges_um: ArrayLike) -> Self:
        edges = np.asarray(edges_um, np.float64)
        return cls(edges[:-1], edges[1:])

    def __len__(self) -> int:
        return len(self.lower_um)

    @property
    def drop_mass_kg(self) -> np.ndarray:
        """The mean mass of drops spread evenly over each class's diameters."""
        lower, upper = self.lower_um * 1e-6, self.upper_um * 1e-6
        return WATER_DENSITY_KG_M3 * np.pi / 24 * (upper**4 - lower**4) / (upper - lower)

    @property
    def _log_edges(self) -> np.ndarray:
        """(class, 2). A class from zero has next to no mass below a tenth of its upper edge."""
        lower = np.where(self.lower_um > 0, self.lower_um, self.upper_um / 10)
        return np.log(np.column_stack([lower, self.upper_um]))

    def widths(self, per: Per) -> np.ndarray:
        """What turns a concentration of this kind into a number in each class."""
        if per == "bin":
            return np.ones(len(self))
        if per == "diameter":
            return self.upper_um - self.lower_um
        if not self.lower_um[0]:
            raise InputError("a size class from zero has no width in log diameter")
        return np.diff(self._log_edges)[:, 0] / (np.log(10) if per == "log10 diameter" else 1)

    def mass(self, concentration: np.ndarray, per: Per) -> np.ndarray:
        """The (row, class) water mass of (row, class) number concentrations."""
        return concentration * self.widths(per) * self.drop_mass_kg

    def to_bins(self, mass: np.ndarray, bins: Bins) -> tuple[np.ndarray, np.ndarray]:
        """The same water as (row, bin), and the part of it beyond the grid, put in its end bins."""
        below = _mass_below(mass, self._log_edges, np.log(bins.edges_um))
        under, over = below[:, 0], np.maximum(mass.sum(axis=1) - below[:, -1], 0)
        binned = np.diff(below, axis=1).clip(min=0)
        binned[:, 0] += under
        binned[:, -1] += over
        return binned, under + over

    def measure(self, dsd: np.ndarray, bins: Bins, per: Per) -> np.ndarray:
        """The (row, class) concentrations that a flawless probe reports for (row, bin) masses."""
        edges = np.log(bins.edges_um)
        below = _mass_below(dsd, np.column_stack([edges[:-1], edges[1:]]), self._log_edges)
        mass = (below[..., 1] - below[..., 0]).clip(min=0)
        return mass / self.drop_mass_kg / self.widths(per)

    def seen(self, bins: Bins) -> np.ndarray:
        """The share of each bin's width in log diameter that the classes cover."""
        edges, (lower, upper) = np.log(bins.edges_um)[:, None], self._log_edges.T
        overlap = np.minimum(edges[1:], upper) - np.maximum(edges[:-1], lower)
        return overlap.clip(min=0).sum(axis=1) / np.diff(edges[:, 0])

    def blind_um(self, bins: Bins) -> list[tuple[float, float]]:
        """The ranges of the grid's diameters that no class covers."""
        first, last = bins.edges_um[[0, -1]]
        starts = np.clip([first, *self.upper_um], first, last)
        stops = np.clip([*self.lower_um, last], first, last)
        return [(float(a), float(b)) for a, b in zip(starts, stops, strict=True) if b > a * 1.001]


def _mass_below(mass: np.ndarray, log_edges: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The (row, ...) mass below some log diameters, from the (row, class) mass between edges.

    A monotone cubic through the cumulative mass conserves it, stays non-negative, and leaves no
    steps where the classes are coarser than the bins.
    """
    upto = np.cumsum(mass, axis=1, dtype=np.float64)
    before = np.pad(upto[:, :-1], [(0, 0), (1, 0)])
    knots = log_edges.ravel()
    distinct = np.diff(knots, prepend=-np.inf) > 1e-9
    cumulative = np.stack([before, upto], axis=2).reshape(len(mass), len(knots))[:, distinct]
    knots = knots[distinct]
    with np.errstate(over="ignore"):  # traces of 1e-300 overflow the harmonic mean of slopes
        return PchipInterpolator(knots, cumulative, axis=1)(np.clip(at, knots[0], knots[-1]))
