"""A multi-layer perceptron's weights and forward pass in NumPy, for processes without JAX."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from dropvae.memory import aligned_bytes

Activation = Literal["silu", "relu", "tanh"]
Layers = dict[str, dict[str, np.ndarray]]  # {"Dense_0": {"kernel", "bias"}, ...}, as Flax has it

BATCH_ROWS = 8192  # what is in memory at once
GROUP_ROWS = 128  # OpenBLAS multiplies matrices this small without first copying them
GROUPS = 8  # the activations of this many stay in a core's L2 cache
_SATURATED = 32  # the constant unit's input: activated, a power of two, so biases stay exact
_ONE = np.ones((), np.float32)  # which NumPy need not convert on each call
_CACHE_LINE = 64  # bytes; a vector that straddles two takes longer to load


def _silu_of_half(half: np.ndarray, out: np.ndarray) -> None:
    # x·sigmoid(x) through tanh, which cannot overflow.
    np.tanh(half, out)
    np.add(out, _ONE, out)
    np.multiply(out, half, out)


_ACTIVATIONS: dict[str, Callable[[np.ndarray, np.ndarray], object]] = {
    "silu": _silu_of_half,
    "relu": lambda x, out: np.maximum(x, 0, out=out),
    "tanh": np.tanh,
}


def initial_layers(rng: np.random.Generator, widths: Sequence[int]) -> Layers:
    """Glorot-uniform weights for (input, hidden..., output) widths. Nothing is compiled."""
    layers = {}
    for i, shape in enumerate(pairwise(widths)):
        limit = np.sqrt(6 / sum(shape))
        layers[f"Dense_{i}"] = {
            "kernel": rng.uniform(-limit, limit, shape).astype(np.float32),
            "bias": np.zeros(shape[1], np.float32),
        }
    return layers


class Network:
    """What ``networks.MLP`` gives for (row, input), in float32. The last layer is linear.

    Activations are (group, unit, row). A constant last unit lets one product add the bias too.
    """

    def __init__(self, layers: Layers, activation: Activation) -> None:
        self._activation = activation
        constant = np.empty(1, np.float32)
        _ACTIVATIONS[activation](np.full(1, _SATURATED, np.float32), constant)
        first, *others = (layers[f"Dense_{i}"] for i in range(len(layers)))
        stacked = [np.vstack([layer["kernel"], layer["bias"] / constant]) for layer in others]
        self._others = [matrix.T.astype(np.float32, order="C") for matrix in stacked]
        # Inputs have no such unit, and lie row by row. BLAS is fastest if their weights do too.
        self._first = first["kernel"].T.astype(np.float32, order="F")
        self._bias = first["bias"][:, None].astype(np.float32).repeat(GROUP_ROWS, axis=1)
        if activation == "silu" and others:
            for weights in (self._first, self._bias, *self._others[:-1]):
                weights *= 0.5

    def __call__(self, x: np.ndarray) -> np.ndarray:
        rows, count = len(x), -(-len(x) // GROUP_ROWS)
        if rows % GROUP_ROWS:
            x = np.pad(x, [(0, count * GROUP_ROWS - rows), (0, 0)])
        inputs = np.asarray(x, np.float32).reshape(count, GROUP_ROWS, x.shape[1]).swapaxes(1, 2)
        widths = len(self._first), *map(len, self._others)
        activate = _ACTIVATIONS[self._activation]
        result = np.empty((count, widths[-1], GROUP_ROWS), np.float32)
        for start in range(0, count, GROUPS):
            some = inputs[start : start + GROUPS]
            below, *others = _workspace(threading.get_ident(), widths, len(some))
            np.matmul(self._first, some, out=below.products)
            np.add(below.products, self._bias, out=below.products)
            for matrix, layer in zip(self._others, others, strict=True):
                activate(below.sums, below.active)
                np.matmul(matrix, below.active, out=layer.products)
                below = layer
            result[start : start + GROUPS] = below.products
        return result.swapaxes(0, 1).reshape(widths[-1], count * GROUP_ROWS)[:, :rows].T


class _Units:
    """Room for one layer's units before and after their activation, aligned to a cache line."""

    def __init__(self, groups: int, width: int) -> None:
        size = 2 * groups * (width + 1) * GROUP_ROWS * 4
        aligned = aligned_bytes(size, _CACHE_LINE).view(np.float32)
        self.sums, self.active = aligned.reshape(2, groups, width + 1, GROUP_ROWS)
        self.sums[:, -1] = _SATURATED
        self.products = self.sums[:, :-1]


@lru_cache(maxsize=16)
def _workspace(_thread: int, widths: tuple[int, ...], groups: int) -> list[_Units]:
    # Layers of one width can share, since a product reads ``active`` and writes ``sums``.
    units = {width: _Units(groups, width) for width in set(widths)}
    return [units[width] for width in widths]


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Fill and return ``out`` with a function of the rows, in batches that bound its memory."""
    for start in range(0, len(rows), BATCH_ROWS):
        out[start : start + BATCH_ROWS] = function(rows[start : start + BATCH_ROWS])
    return out


def flatten(networks: Mapping[str, Layers]) -> dict[str, np.ndarray]:
    """Name each array of several networks like ``encoder/Dense_0/kernel``."""
    return {
        f"{network}/{layer}/{part}": np.ascontiguousarray(array)
        for network, layers in networks.items()
        for layer, parts in layers.items()
        for part, array in parts.items()
    }


def unflatten(arrays: Mapping[str, np.ndarray]) -> dict[str, Layers]:
    networks: dict[str, Layers] = {}
    for name, array in arrays.items():
        network, layer, part = name.split("/")
        networks.setdefault(network, {}).setdefault(layer, {})[part] = array
    return networks
