"""Training a plain autoencoder on the rows of a table."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dropvae.model.checkpoint import State, Tree
from dropvae.model.feed import ArrayPieces
from dropvae.model.layers import initial_layers
from dropvae.model.networks import MLP
from dropvae.model.reductions import Autoencoder, Recipe, weighted_error
from dropvae.model.trainer import Plan, fit

_DIRECTIONS = {
    "adam": optax.scale_by_adam,
    "rmsprop": partial(optax.scale_by_rms, decay=0.9, eps=1e-7),  # the defaults of Keras
}


def autoencoder_loss(
    recipe: Recipe, components: int, mean: np.ndarray, params: Tree, rows: jax.Array, _: jax.Array
) -> dict[str, jax.Array]:
    encoder = MLP((*recipe.encoder, components), recipe.activation)
    decoder = MLP((*recipe.decoder, rows.shape[1]), recipe.activation)
    latent = jnp.asarray(encoder.apply({"params": params["encoder"]}, rows - mean))
    latent = jax.nn.relu(latent) if recipe.bottleneck == "relu" else latent
    predicted = jnp.asarray(decoder.apply({"params": params["decoder"]}, latent)) + mean
    return {"loss": weighted_error(rows, predicted, recipe.penalty, recipe.threshold)}


def train_autoencoder(
    training: np.ndarray,
    validation: np.ndarray,
    components: int,
    recipe: Recipe,
    seed: int = 0,
    on_epoch: Callable[[int, float], object] = lambda epoch, validation_loss: None,
) -> Autoencoder:
    """Returns the weights of the epoch with the lowest validation loss."""
    count, variables = training.shape
    mean = (training.mean(axis=0) * recipe.centre).astype(np.float32)
    rng = np.random.default_rng(seed)
    params = {
        "encoder": initial_layers(rng, (variables, *recipe.encoder, components)),
        "decoder": initial_layers(rng, (components, *recipe.decoder, variables)),
    }
    epochs, epoch_steps = recipe.epochs_for(count), recipe.epoch_steps(count)
    steps = epochs * epoch_steps

    def rate(step: jax.Array) -> jax.Array:
        share = jnp.minimum((step + 1) / (steps // 50 + 1), 1) * (1 - step / steps)
        return recipe.learning_rate * (share if recipe.schedule == "decay" else jnp.ones(()))

    def validate(params: Tree) -> float:
        model = Autoencoder(params["encoder"], params["decoder"], mean, recipe)
        predicted = model.decode(model.encode(validation))
        return weighted_error(validation, predicted, recipe.penalty, recipe.threshold).mean()

    def on_round(state: State) -> None:
        if state.step:
            on_epoch(state.step // epoch_steps, state.history["validation_error"][-1])

    result = fit(
        partial(autoencoder_loss, recipe, components, mean),
        params,
        optax.chain(_DIRECTIONS[recipe.optimiser](), optax.scale_by_learning_rate(rate)),
        ArrayPieces(training.astype(np.float32)),
        Plan(steps, recipe.batch, epoch_steps, seed, patience=recipe.patience or epochs),
        columns=variables,
        validate=validate,
        on_round=on_round,
    )
    history = {"training": result.history["loss"], "validation": result.history["validation_error"]}
    return Autoencoder(result.params["encoder"], result.params["decoder"], mean, recipe, history)
