"""A multi-layer perceptron's weights and forward pass in NumPy, for processes without JAX."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

Activation = Literal["silu", "relu", "tanh"]
Layers = dict[str, dict[str, np.ndarray]]  # {"Dense_0": {"kernel", "bias"}, ...}, as Flax has it

BATCH_ROWS = 4096  # what is in memory at once
GROUP_ROWS = 128  # OpenBLAS multiplies matrices this small without first copying them
GROUPS = 8  # the activations of this many stay in a core's L2 cache
_SATURATED = 32  # the constant unit's input: activated, a power of two, so biases stay exact
_CACHE_LINE = 64  # bytes; a vector that straddles two takes longer to load


def _silu_of_half(half: np.ndarray, out: np.ndarray) -> None:
    # x·sigmoid(x) through tanh, which cannot overflow.
    np.tanh(half, out=out)
    out += 1
    out *= half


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
        widths = [len(self._first), *map(len, self._others)]
        # Layers of one width can share it, since a product reads one half and writes the other.
        room = {width: _room(min(count, GROUPS), width) for width in set(widths)}
        result = np.empty((widths[-1], count, GROUP_ROWS), np.float32)
        for start in range(0, count, GROUPS):
            below = inputs[start : start + GROUPS]
            sums, active = room[widths[0]][:, : len(below)]
            np.matmul(self._first, below, out=sums[:, :-1])
            sums[:, :-1] += self._bias
            for matrix in self._others:
                _ACTIVATIONS[self._activation](sums, active)
                below = active
                sums, active = room[len(matrix)][:, : len(below)]
                np.matmul(matrix, below, out=sums[:, :-1])
            result[:, start : start + GROUPS] = sums[:, :-1].swapaxes(0, 1)
        return result.reshape(widths[-1], count * GROUP_ROWS)[:, :rows].T


def _room(groups: int, width: int) -> np.ndarray:
    """For a layer's units before and after their activation, aligned to a cache line."""
    size = 2 * groups * (width + 1) * GROUP_ROWS * 4
    spare = np.empty(size + _CACHE_LINE, np.uint8)
    aligned = spare[-spare.ctypes.data % _CACHE_LINE :][:size].view(np.float32)
    room = aligned.reshape(2, groups, width + 1, GROUP_ROWS)
    room[0, :, -1] = _SATURATED
    return room


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, width: int
) -> np.ndarray:
    """Apply a function from (row, any) to (row, width) in batches, which bounds its memory."""
    result = np.empty((len(rows), width), np.float32)
    for start in range(0, len(rows), BATCH_ROWS):
        result[start : start + BATCH_ROWS] = function(rows[start : start + BATCH_ROWS])
    return result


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
