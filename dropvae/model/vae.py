"""The β-VAE of droplet spectra: its loss, and training it."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dropvae.bins import Bins
from dropvae.errors import InputError
from dropvae.files import digest
from dropvae.model.checkpoint import Checkpoint, State, Tree
from dropvae.model.colours import ANCHORED_SCALE, ColourScale, bin_anchors, bin_leeway
from dropvae.model.feed import Pieces, sample_cells
from dropvae.model.hosts import find_platform
from dropvae.model.layers import initial_layers
from dropvae.model.networks import MLP
from dropvae.model.saved import Model
from dropvae.model.settings import TrainSettings
from dropvae.model.trainer import Plan, fit
from dropvae.model.whitening import scale_by_whitening
from dropvae.progress import progress
from dropvae.version import __version__

SAMPLE_CELLS, SAMPLE_PIECES = 2**17, 256  # for the final validation error
CURVE_CELLS, CURVE_POINTS = 2**13, 40  # for the history
INITIAL_LOG_STD = -4.0
# Glorot weights suit inputs of unit variance; spectra and their changes are much smaller.
INPUT_GAIN, GAIN = 5.0, 1.3


def kl_divergence(mean: jax.Array, log_std: jax.Array) -> jax.Array:
    """KL(N(mean, std²) ‖ N(0, 1)) of each latent, in nats."""
    return 0.5 * (mean**2 + jnp.exp(2 * log_std) - 1) - log_std


def vae_loss(
    settings: TrainSettings,
    bins: Bins,
    params: Tree,
    spectrum: jax.Array,
    noise: jax.Array,
) -> dict[str, jax.Array]:
    """½‖x − x̂‖² + β·KL + anchor·½‖drift‖² of each cell, and the parts."""
    network = partial(MLP, activation=settings.activation, precision=settings.precision)
    encoder = network((*settings.encoder, 2 * settings.latents))
    decoder = network((*settings.decoder, spectrum.shape[1]))
    features = jnp.sqrt(spectrum) if settings.features == "sqrt" else spectrum
    both = jnp.asarray(encoder.apply({"params": params["encoder"]}, features))
    drift, logit = jnp.split(both, 2, axis=1)
    log_std = jax.nn.log_sigmoid(logit)  # no wider than the prior, so it cannot overflow
    mean = drift
    if settings.anchor:
        with jax.default_matmul_precision("float32"):
            anchor, leeway = spectrum @ bin_anchors(bins), spectrum @ bin_leeway(bins)
        mean = anchor + leeway * jnp.tanh(drift / leeway)
    logits = decoder.apply({"params": params["decoder"]}, mean + jnp.exp(log_std) * noise)
    error = jnp.square(spectrum - jax.nn.softmax(jnp.asarray(logits))).sum(axis=1)
    kl = kl_divergence(mean, log_std).sum(axis=1)
    loss = 0.5 * error + settings.beta * kl + 0.5 * settings.anchor * jnp.square(drift).sum(axis=1)
    return {"loss": loss, "training_error": error, "kl": kl}


def mix_spectra(first: jax.Array, second: jax.Array, noise: jax.Array, share: float) -> jax.Array:
    """Replace a share of (cell, bin) spectra by a blend with up to half of a second one.

    Turbulence blends cells like this. The rare two-peaked spectra that result carry much of
    the error on unseen snapshots. ``noise`` is a standard normal (cell, 1).
    """
    depth = jnp.maximum(1 - jax.scipy.special.ndtr(noise) / share, 0)  # uniform in the chosen
    return first + 0.5 * depth**2 * (second - first)


def _batch_loss(
    settings: TrainSettings, bins: Bins, params: Tree, rows: jax.Array, noise: jax.Array
) -> dict[str, jax.Array]:
    if settings.mixing:
        first, second = jnp.split(rows, 2, axis=1)
        rows = mix_spectra(first, second, noise[:, -1:], settings.mixing)
    return vae_loss(settings, bins, params, rows, noise[:, : settings.latents])


def resolve(settings: TrainSettings, cells: int, platform: str) -> TrainSettings:
    """Fill in what the settings leave to the data and the device."""
    gpu = platform != "cpu"
    # A GPU needs a large batch to be busy, but small data gains nothing from one.
    batch = settings.batch or (2 ** int(np.clip(np.log2(cells / 128), 9, 17)) if gpu else 512)
    steps = settings.steps or max(300, min(cells // 3, 20_000, 1_500_000_000 // batch))
    rate = float(np.clip(2e-3 * (6000 / steps) ** 0.3, 1e-3, 4e-3))
    automatic = "bfloat16" if gpu and batch >= 2**13 else "float32"
    return settings.model_copy(
        update={
            "batch": batch,
            "steps": steps,
            "learning_rate": settings.learning_rate or round(rate, 5),
            "precision": automatic if settings.precision == "auto" else settings.precision,
            "anchor": settings.anchor if settings.latents == 3 else 0.0,
        }
    )


def initial_params(settings: TrainSettings, bins: int) -> Tree:
    """Random weights whose posteriors start narrow and on their anchors."""
    rng = np.random.default_rng(settings.seed)
    encoder = initial_layers(rng, (bins, *settings.encoder, 2 * settings.latents))
    decoder = initial_layers(rng, (settings.latents, *settings.decoder, bins))
    for layers in encoder, decoder:
        for i, layer in enumerate(layers.values()):
            layer["kernel"] *= GAIN if i else GAIN * INPUT_GAIN
    last = encoder[f"Dense_{len(settings.encoder)}"]
    last["bias"][settings.latents :] = INITIAL_LOG_STD
    if settings.anchor:
        last["kernel"][:] = 0
    return {"encoder": encoder, "decoder": decoder}


def make_optimiser(settings: TrainSettings) -> optax.GradientTransformation:
    steps, peak = settings.steps, settings.learning_rate
    assert steps and peak, "resolve() sets them"
    warm_up = min(100, steps // 10) + 1

    def rate(step: jax.Array) -> jax.Array:
        share = jnp.minimum((step + 1) / warm_up, 1) * (1 - step / steps)
        return peak * (share if settings.schedule == "decay" else jnp.ones(()))

    direction = scale_by_whitening() if settings.optimiser == "whitened" else optax.scale_by_adam()
    return optax.chain(direction, optax.scale_by_learning_rate(rate))


def train_vae(
    training: Pieces,
    validation: Pieces,
    bins: Bins,
    settings: TrainSettings,
    *,
    checkpoint: Path | None = None,
    key: str = "",
) -> Model:
    """Train on all devices of all joined hosts. Every process returns the model.

    The checkpoint is resumed if ``key``, which stands for the data, and the settings are those
    that wrote it. It is left in place. Without validation cells, errors are of training cells.
    """
    cells = int(np.sum(training.sizes))
    if not cells:
        raise InputError("there are no cloudy cells to train on")
    platform = find_platform(settings.device)
    settings = resolve(settings, cells, platform)
    plan = _plan(settings, platform)
    anchors = bin_anchors(bins) if settings.anchor else np.zeros((len(bins), settings.latents))
    anchors = anchors.astype(np.float32)
    held_out = bool(np.sum(validation.sizes))
    sample = partial(sample_cells, columns=len(bins), cells=SAMPLE_CELLS, reads=SAMPLE_PIECES)
    judged = sample(validation if held_out else training)
    key = digest(key, settings.identity(), training.sizes.tolist(), bins.diameters_um, __version__)
    saving = Checkpoint(checkpoint, key, settings.checkpoint_every_s) if checkpoint else None

    def as_model(params: Tree) -> Model:
        networks = params["encoder"], params["decoder"]
        return Model(
            bins, *networks, anchors, settings.activation, settings.features, ANCHORED_SCALE
        )

    with ExitStack() as stack:
        advance, shown = None, 0

        def show(state: State) -> None:
            nonlocal advance, shown
            if advance is None:
                advance = stack.enter_context(progress("train", plan.steps, "steps", state.step))
            else:
                advance(state.step - shown)
            shown = state.step

        result = fit(
            partial(_batch_loss, settings, bins),
            initial_params(settings, len(bins)),
            make_optimiser(settings),
            training,
            plan,
            columns=len(bins),
            validate=lambda params: float(as_model(params).errors(judged[:CURVE_CELLS]).mean()),
            on_round=show,
            checkpoint=saving,
        )

    model = as_model(result.params)
    if not settings.anchor:
        latent = model.encode_unit(np.concatenate([sample(training), judged]))
        model = replace(model, colour_scale=ColourScale.spanning(latent))
    info = {
        "settings": settings.identity(),
        "steps": result.steps,
        "batch": plan.batch,
        "devices": result.devices,
        "processes": jax.process_count(),
        "platform": platform,
        "cells": cells,
        "validation_cells": len(judged) if held_out else 0,
        "version": __version__,
    }
    error = float(model.errors(judged).mean(dtype=np.float64))
    return replace(model, validation_error=error, history=result.history, info=info)


def _plan(settings: TrainSettings, platform: str) -> Plan:
    steps, batch = settings.steps, settings.batch
    assert steps and batch, "resolve() sets them"
    # A round is long enough to hide its dispatch, and short enough to answer a signal promptly.
    round_cells = 2**16 if platform == "cpu" else 2**22
    round_steps = max(1, min(100, steps // 10, round_cells // batch))
    return Plan(
        steps=steps,
        batch=batch,
        round_steps=round_steps,
        seed=settings.seed,
        noise=settings.latents + 1,
        draws=2 if settings.mixing else 1,
        validate_rounds=max(1, steps // round_steps // CURVE_POINTS),
        window=settings.window,
        platform=platform,
    )
