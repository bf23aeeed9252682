"""An optimiser for small dense networks that whitens each layer's gradient.

It belongs to the Kronecker-factored family of Shampoo and PSGD: a layer's update is
``left @ momentum @ right``, and both factors are nudged at every step so that the rows and the
columns of that product become uncorrelated and equally large. It needs no eigenvectors, only
matrix products, which are quick on any device.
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
    """All layers, padded with zeros to one shape: one set of kernels to compile and launch."""

    momentum: jax.Array  # (layer, 1 + input, output); the first row is the bias
    left: jax.Array
    right: jax.Array


def scale_by_whitening() -> optax.GradientTransformation:
    """For weights that are a tree of {"kernel", "bias"} layers. Updates have unit RMS."""

    def init(params: Tree) -> Factors:
        rows, columns = _in_use(jax.tree.leaves(params, is_leaf=_is_layer))
        momentum = jnp.zeros((*rows.shape, columns.shape[1]), jnp.float32)
        return Factors(momentum, *map(jax.vmap(jnp.diag), (rows, columns)))

    def update(gradient: Tree, state: Factors, params: Tree = None) -> tuple[Tree, Factors]:
        layers, layout = jax.tree.flatten(gradient, is_leaf=_is_layer)
        shape = np.array(state.momentum.shape[1:])
        matrices = [jnp.vstack([layer["bias"], layer["kernel"]]) for layer in layers]
        stack = jnp.stack([jnp.pad(m, [(0, gap) for gap in shape - m.shape]) for m in matrices])
        with jax.default_matmul_precision("float32"):
            white, state = jax.vmap(_step)(stack, state, *_in_use(layers))
        updates = [
            {"bias": white[i, 0, :columns], "kernel": white[i, 1:rows, :columns]}
            for i, (rows, columns) in enumerate(m.shape for m in matrices)
        ]
        return jax.tree.unflatten(layout, updates), state

    return optax.GradientTransformation(init, update)


def _step(
    gradient: jax.Array, factors: Factors, rows: jax.Array, columns: jax.Array
) -> tuple[jax.Array, Factors]:
    momentum = MOMENTUM * factors.momentum + (1 - MOMENTUM) * gradient
    white = _scaled(factors.left @ momentum @ factors.right, jnp.sqrt(rows.sum() * columns.sum()))
    left, right = _adapt(factors.left, white, rows), _adapt(factors.right, white.T, columns)
    return white, Factors(momentum, left, right)


def _adapt(factor: jax.Array, white: jax.Array, in_use: jax.Array) -> jax.Array:
    """Shrink the factor along the directions in which the rows of ``white`` are large."""
    change = jnp.eye(len(factor), dtype=factor.dtype) - _scaled(white @ white.T, ADAPTATION)
    factor = change @ factor @ change
    return _scaled(factor + factor.T, in_use.sum()) + DAMPING * jnp.diag(in_use)


def _scaled(matrix: jax.Array, norm: jax.Array | float) -> jax.Array:
    return matrix * (norm * jax.lax.rsqrt((matrix**2).sum() + 1e-30))


def _in_use(layers: list[Tree]) -> list[jax.Array]:
    """(layer, row) and (layer, column) arrays that are 0 for padding and otherwise 1."""
    shapes = np.array([layer["kernel"].shape for layer in layers]) + np.array([1, 0])
    return [jnp.asarray(np.arange(n.max()) < n[:, None], jnp.float32) for n in shapes.T]


def _is_layer(node: Tree) -> bool:
    return "kernel" in node
