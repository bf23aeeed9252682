"""How well the model reproduces spectra, and how that depends on its size."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from dropvae.plots.style import one_axes, styled

METHODS = {
    "vae": "β-VAE",
    "pca": "PCA",
    "three_moment_gamma": "three moments, gamma shape",
    "three_moment_nearest": "three moments, nearest spectra",
}


def _error_axis(ax: Axes) -> None:
    ax.set(yscale="log", ylabel="mean squared error of a spectrum")
    ax.yaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_locator=NullLocator())
    ax.yaxis.set_major_formatter("{x:g}")


@styled()
def plot_training(
    history: Mapping[str, Sequence[float]],
    baselines: Mapping[str, float],
    ax: Axes | None = None,
) -> Figure:
    """A model's error through training, beside the errors of the named baselines."""
    figure, ax = one_axes(ax, (7, 3.4))
    for key, label in (("training_error", "training"), ("validation_error", "held out")):
        ax.plot(history["step"], history[key], ".-", ms=3, label=f"β-VAE, {label}")
    for (method, error), dashes in zip(baselines.items(), ("--", "-.", ":"), strict=False):
        ax.axhline(error, color="0.35", lw=1, ls=dashes, label=METHODS[method])
    ax.set_xlabel("training step")
    _error_axis(ax)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return figure


@styled()
def plot_sweep(rows: Iterable[Mapping[str, Any]], ax: Axes | None = None) -> Figure:
    """Error against latent size, from rows with latents, beta, error and pca_error."""
    figure, ax = one_axes(ax)
    table = sorted(rows, key=lambda row: (row["beta"], row["latents"]))
    for beta in dict.fromkeys(row["beta"] for row in table):
        points = [(row["latents"], row["error"]) for row in table if row["beta"] == beta]
        ax.plot(*zip(*points, strict=True), "o-", label=f"β-VAE, β = {beta:g}")
    pca = dict(sorted((row["latents"], row["pca_error"]) for row in table))
    ax.plot(list(pca), list(pca.values()), "s--", c="0.35", label="PCA")
    ax.set(xticks=list(pca), xlabel="latent dimensions")
    _error_axis(ax)
    ax.legend()
    return figure
