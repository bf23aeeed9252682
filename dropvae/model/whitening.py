"""An optimiser for small dense networks that whitens each layer's gradient.

It belongs to the Kronecker-factored family of Shampoo and PSGD: a layer's update is
``left @ momentum @ right``, and both factors are nudged at every step so that the rows and the
columns of that product become uncorrelated and of unit size. It takes only matrix products, so
it is quick on any device, and smooth, so that rounding errors stay small.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from dropvae.model.checkpoint import Tree

MOMENTUM = 0.97
ADAPTATION = 0.1
DAMPING = 1e-4


class Factors(NamedTuple):
    momentum: jax.Array  # (input + 1, output); the last row is the bias
    left: jax.Array
    right: jax.Array


def scale_by_whitening() -> optax.GradientTransformation:
    """For weights that are a tree of {"kernel", "bias"} layers. Updates have unit RMS."""

    def init(params: Tree) -> Tree:
        def fresh(layer: Tree) -> Factors:
            matrix = _matrix(layer)
            return Factors(jnp.zeros_like(matrix), *(jnp.eye(n) for n in matrix.shape))

        return jax.tree.map(fresh, params, is_leaf=_is_layer)

    def update(gradient: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        layers, layout = jax.tree.flatten(gradient, is_leaf=_is_layer)
        with jax.default_matmul_precision("float32"):
            results = list(map(_step, layers, layout.flatten_up_to(state)))
        updates, factors = zip(*results, strict=True)
        return layout.unflatten(updates), layout.unflatten(factors)

    return optax.GradientTransformation(init, update)


def _step(layer: Tree, factors: Factors) -> tuple[Tree, Factors]:
    momentum = MOMENTUM * factors.momentum + (1 - MOMENTUM) * _matrix(layer)
    white = _unit(factors.left @ _unit(momentum) @ factors.right)
    left, right = _adapt(factors.left, white), _adapt(factors.right, white.T)
    return {"kernel": white[:-1], "bias": white[-1]}, Factors(momentum, left, right)


def _adapt(factor: jax.Array, white: jax.Array) -> jax.Array:
    """Shrink the factor along the directions in which the rows of ``white`` are large."""
    excess = white @ white.T / white.shape[1]
    change = jnp.eye(len(factor)) - ADAPTATION * excess / jnp.sqrt((excess**2).sum() + 1e-30)
    factor = change @ factor @ change
    return _unit(factor + factor.T) + DAMPING * jnp.eye(len(factor))


def _unit(matrix: jax.Array) -> jax.Array:
    return matrix * jax.lax.rsqrt((matrix**2).mean() + 1e-30)


def _matrix(layer: Tree) -> jax.Array:
    return jnp.concatenate([layer["kernel"], layer["bias"][None]])


def _is_layer(node: Tree) -> bool:
    return "kernel" in node
