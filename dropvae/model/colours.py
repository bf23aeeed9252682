"""What a colour means, and the linear map from latents to red, green and blue.

Each drop size has a colour. A spectrum's anchor is the mass-weighted mean of those colours,
expressed as a latent. Training keeps every latent near its anchor, so colours mean the same
for every seed and study, however rare rain is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from dropvae.bins import Bins

# Diameter in µm, then red, green, blue. A spectrum spans several rows, and averaging dulls
# them, so some values lie beyond 0..1.
DROP_COLOURS = np.array(
    [
        (4, 0.40, 0.10, 0.70),
        (13, 0.55, 0.10, 0.95),  # violet
        (25, 0.90, 0.35, 0.85),
        (40, 0.95, 0.30, 0.60),  # pink
        (80, 1.10, 1.00, -0.05),  # yellow
        (128, 0.80, 1.00, 0.00),
        (200, 0.05, 0.90, 0.10),  # green
        (320, 0.05, 0.70, 0.55),
        (512, 0.10, 0.30, 1.00),  # blue
        (1024, 0.10, 0.20, 0.85),
        (6500, 0.05, 0.10, 0.45),
    ]
)


@dataclass(frozen=True)
class ColourScale:
    """The latent values at which red, green and blue are 0 and 1."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def spanning(cls, latent: np.ndarray) -> Self:
        """For latents without anchors: their whole range, so that rare rain is not clipped."""
        low, high = _three(latent).min(axis=0), _three(latent).max(axis=0)
        margin = np.where(high - low < 1e-3, 1.0, 0.0)
        return cls(tuple((low - margin).tolist()), tuple((high + margin).tolist()))

    def rgb(self, latent: np.ndarray) -> np.ndarray:
        low, high = np.array([self.low, self.high], np.float32)
        three = _three(latent)
        rgb = np.empty_like(three, np.result_type(three, low))
        # Channel by channel, because NumPy is slow on rows of three.
        for k in range(3):
            np.clip((three[..., k] - low[k]) / (high[k] - low[k]), 0, 1, out=rgb[..., k])
        return rgb


# With these bounds the anchors of a raining cloud field have about the prior's mean and spread.
ANCHORED_SCALE = ColourScale(low=(-2.8, -2.0, -2.2), high=(1.2, 2.0, 1.8))
# How far a latent can drift from its anchor, even for spectra that training never saw. Cloud
# spectra vary the most and need the room. Rain may be too rare for the loss to hold it in place.
CLOUD_LEEWAY, RAIN_LEEWAY = 1.5, 0.4


def bin_anchors(bins: Bins) -> np.ndarray:
    """The (bin, 3) latent of each bin's colour. ``spectrum @ anchors`` is a spectrum's anchor."""
    log_d, known = np.log(bins.diameter_um), np.log(DROP_COLOURS[:, 0])
    rgb = np.stack([np.interp(log_d, known, channel) for channel in DROP_COLOURS.T[1:]], axis=1)
    low, high = np.array([ANCHORED_SCALE.low, ANCHORED_SCALE.high])
    return (low + rgb * (high - low)).astype(np.float32)


def bin_leeway(bins: Bins) -> np.ndarray:
    """(bin, 1), such that ``spectrum @ leeway`` bounds the drift of a spectrum's latents."""
    return np.where(bins.is_rain, RAIN_LEEWAY, CLOUD_LEEWAY).astype(np.float32)[:, None]


def _three(latent: np.ndarray) -> np.ndarray:
    """The first three latents; a model with fewer repeats its last."""
    count = latent.shape[-1]
    return latent if count == 3 else latent[..., np.minimum(np.arange(3), count - 1)]
