"""A multi-layer perceptron's weights and forward pass in NumPy, for processes without JAX."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

Activation = Literal["silu", "relu", "tanh"]
Layers = dict[str, dict[str, np.ndarray]]  # {"Dense_0": {"kernel", "bias"}, ...}, as Flax has it

BATCH_ROWS = 1024  # the activations of this many rows stay in a core's L2 cache
GROUP_ROWS = 128  # OpenBLAS multiplies matrices this small without first copying them


def _silu_of_half(half: np.ndarray) -> None:
    # x·sigmoid(x) through tanh, which cannot overflow.
    gate = np.tanh(half)
    gate += 1
    half *= gate


_IN_PLACE: dict[str, Callable[[np.ndarray], object]] = {
    "silu": _silu_of_half,
    "relu": lambda x: np.maximum(x, 0, out=x),
    "tanh": lambda x: np.tanh(x, out=x),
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

    Activations are (group, unit, row). A last unit of ones lets one product add the bias too.
    """

    def __init__(self, layers: Layers, activation: Activation) -> None:
        ordered = [layers[f"Dense_{i}"] for i in range(len(layers))]
        stacked = [np.vstack([layer["kernel"], layer["bias"]]) for layer in ordered]
        self._matrices = [matrix.T.astype(np.float32, order="C") for matrix in stacked]
        self._activation = activation
        if activation == "silu":
            for matrix in self._matrices[:-1]:
                matrix *= 0.5

    def __call__(self, x: np.ndarray) -> np.ndarray:
        rows, groups = len(x), -(-len(x) // GROUP_ROWS)
        if rows % GROUP_ROWS:
            x = np.pad(x, [(0, groups * GROUP_ROWS - rows), (0, 0)])
        inputs = np.asarray(x, np.float32).reshape(groups, GROUP_ROWS, x.shape[1]).swapaxes(1, 2)

        def product(matrix: np.ndarray, below: np.ndarray) -> np.ndarray:
            units = np.empty((groups, len(matrix) + 1, GROUP_ROWS), np.float32)
            np.matmul(matrix, below, out=units[:, :-1])
            units[:, -1] = 0  # anything finite, for the activation
            return units

        first, *others = self._matrices
        units = product(first[:, :-1], inputs)
        units[:, :-1] += first[:, -1:]
        for matrix in others:
            _IN_PLACE[self._activation](units)
            units[:, -1] = 1
            units = product(matrix, units)
        return np.hstack(list(units[:, :-1]))[:, :rows].T


def in_batches(
    function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, width: int
) -> np.ndarray:
    """Apply a function from (row, any) to (row, width) in batches that fit the cache."""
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
