"""An optimiser for small dense networks that whitens each layer's gradient.

It belongs to the Kronecker-factored family of Shampoo and PSGD: a layer's update is
``left @ momentum @ right``, and both factors are nudged at every step so that the rows and the
columns of that product become uncorrelated and of unit size. It takes only matrix products, so
it is quick on any device, and smooth, so that rounding errors stay small.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dropvae.model.checkpoint import Tree

MOMENTUM = 0.97
ADAPTATION = 0.1  # the largest relative change of a factor in a step, on each side
DAMPING = 1e-2  # keeps the factors positive definite


class Factors(NamedTuple):
    momentum: Tree  # (input + 1, output); the last row is the bias
    left: Tree
    right: Tree


def scale_by_whitening() -> optax.GradientTransformation:
    """For weights that are a tree of {"kernel", "bias"} layers. Updates have unit RMS."""

    def init(params: Tree) -> dict[str, Factors]:
        def fresh(count: int, rows: int, columns: int) -> Factors:
            left, right = (np.tile(np.eye(n, dtype="f4"), (count, 1, 1)) for n in (rows, columns))
            return Factors(np.zeros((count, rows, columns), "f4"), left, right)

        layers = jax.tree.leaves(params, is_leaf=_is_layer)
        return {
            name: fresh(len(members), *_shape(layers[members[0]]))
            for name, members in _by_shape(layers).items()
        }

    def update(gradient: Tree, state: Tree, params: Tree = None) -> tuple[Tree, Tree]:
        layers, layout = jax.tree.flatten(gradient, is_leaf=_is_layer)
        state = dict(state)
        # Layers of one shape share their kernels: less to compile, and fewer GPU launches.
        for name, members in _by_shape(layers).items():
            stack = jnp.stack(
                [jnp.vstack([layers[i]["kernel"], layers[i]["bias"]]) for i in members]
            )
            with jax.default_matmul_precision("float32"):
                white, state[name] = jax.vmap(_step)(stack, state[name])
            for place, i in enumerate(members):
                layers[i] = {"kernel": white[place, :-1], "bias": white[place, -1]}
        return layout.unflatten(layers), state

    return optax.GradientTransformation(init, update)


def _step(gradient: jax.Array, factors: Factors) -> tuple[jax.Array, Factors]:
    momentum = MOMENTUM * factors.momentum + (1 - MOMENTUM) * gradient
    white = _unit(factors.left @ momentum @ factors.right)
    return white, Factors(momentum, _adapt(factors.left, white), _adapt(factors.right, white.T))


def _adapt(factor: jax.Array, white: jax.Array) -> jax.Array:
    """Shrink the factor along the directions in which the rows of ``white`` are large."""
    excess = white @ white.T
    change = jnp.eye(len(factor)) - ADAPTATION * excess / jnp.sqrt((excess**2).sum() + 1e-30)
    factor = change @ factor @ change
    return _unit(factor + factor.T) + DAMPING * jnp.eye(len(factor))


def _unit(matrix: jax.Array) -> jax.Array:
    return matrix * jax.lax.rsqrt((matrix**2).mean() + 1e-30)


def _shape(layer: Tree) -> tuple[int, int]:
    return layer["kernel"].shape[0] + 1, layer["kernel"].shape[1]


def _by_shape(layers: list[Tree]) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for i, layer in enumerate(layers):
        groups.setdefault(str(_shape(layer)), []).append(i)
    return groups


def _is_layer(node: Tree) -> bool:
    return "kernel" in node
