"""Two reductions of a table's rows to a few latents, in NumPy: PCA and a plain autoencoder."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from dropvae.model.layers import Layers, Network, in_batches
from dropvae.settings import Settings

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], Field(max_length=16)]

# Butler et al. (2025) give the depth, and no widths.
PAPER_RECIPE = {
    "encoder": (96,),
    "decoder": (96, 96, 96),
    "activation": "relu",
    "bottleneck": "relu",
    "centre": False,
    "optimiser": "rmsprop",
    "schedule": "constant",
    "learning_rate": 1e-3,
    "batch": 32,
    "epochs": 1000,
    "patience": 25,
}


class Recipe(Settings):
    """How an autoencoder is built and trained."""

    recipe: Literal["default", "paper"] = "default"
    encoder: Widths = (64, 64, 64)
    decoder: Widths = (64, 64, 64)
    activation: Literal["silu", "relu", "tanh"] = "silu"
    bottleneck: Literal["linear", "relu"] = "linear"
    centre: bool = True  # take each variable's mean off inside the network
    optimiser: Literal["adam", "rmsprop"] = "adam"
    schedule: Literal["decay", "constant"] = "decay"
    learning_rate: PositiveFloat = 1e-2
    batch: Annotated[int, Field(ge=1, le=2**16)] = 256
    epochs: PositiveInt | None = None  # default: enough for the rows at hand
    patience: PositiveInt | None = None  # epochs without a lower validation loss
    penalty: NonNegativeFloat = 1.0
    threshold: float = 0.0

    @model_validator(mode="before")
    @classmethod
    def _start_from_the_paper(cls, table: Any) -> Any:
        is_paper = isinstance(table, Mapping) and table.get("recipe") == "paper"
        return {**PAPER_RECIPE, **table} if is_paper else table

    def epoch_steps(self, rows: int) -> int:
        return -(-rows // self.batch)

    def epochs_for(self, rows: int) -> int:
        steps = np.clip(2 * rows, 600, 20_000)
        return self.epochs or -(-int(steps) // self.epoch_steps(rows))


def weighted_error(true: Any, predicted: Any, penalty: float, threshold: float) -> Any:
    """Each row's mean squared error, times ``penalty`` where the true value exceeds ``threshold``.

    This is the paper's equation 1 as written. It takes NumPy and JAX arrays alike.
    """
    return ((1 + (penalty - 1) * (true > threshold)) * (predicted - true) ** 2).mean(axis=1)


@dataclass(frozen=True)
class Pca:
    mean: np.ndarray  # (variable,)
    axes: np.ndarray  # (component, variable), by falling variance

    def first(self, components: int) -> Self:
        return type(self)(self.mean, self.axes[:components])

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return (rows - self.mean) @ self.axes.T

    def decode(self, latent: np.ndarray) -> np.ndarray:
        return latent @ self.axes + self.mean


@dataclass(frozen=True)
class Autoencoder:
    encoder: Layers
    decoder: Layers
    mean: np.ndarray  # (variable,); zero unless the recipe centres
    recipe: Recipe
    history: dict[str, list[float]] = field(default_factory=dict)  # losses by epoch

    def encode(self, rows: np.ndarray) -> np.ndarray:
        latent = self._through(self.encoder, rows - self.mean)
        return np.maximum(latent, 0) if self.recipe.bottleneck == "relu" else latent

    def decode(self, latent: np.ndarray) -> np.ndarray:
        return self._through(self.decoder, latent) + self.mean

    def _through(self, layers: Layers, rows: np.ndarray) -> np.ndarray:
        width = len(layers[f"Dense_{len(layers) - 1}"]["bias"])
        out = np.empty((len(rows), width), np.float32)
        return in_batches(Network(layers, self.recipe.activation), rows, out)


Reduction = Pca | Autoencoder


def squared_errors(reduction: Reduction, rows: np.ndarray) -> np.ndarray:
    """The (row, variable) squared errors of reconstruction."""
    return np.square(reduction.decode(reduction.encode(rows)) - rows)


def fit_pca(rows: np.ndarray) -> tuple[Pca, np.ndarray, int | None]:
    """All principal axes, their shares of the variance, and Minka's choice of how many to keep."""
    from sklearn.decomposition import PCA

    pca = PCA(svd_solver="full").fit(rows)
    minka = None
    if len(rows) >= rows.shape[1] > 1:
        with np.errstate(divide="ignore", invalid="ignore"):  # variables that repeat one another
            minka = int(PCA("mle", svd_solver="full").fit(rows).n_components_)
    return Pca(pca.mean_, pca.components_), pca.explained_variance_ratio_, minka
