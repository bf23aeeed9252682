"""A multi-layer perceptron's weights and forward pass in NumPy, for processes without JAX."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

Activation = Literal["silu", "relu", "tanh"]
Layers = dict[str, dict[str, np.ndarray]]  # {"Dense_0": {"kernel", "bias"}, ...}, as Flax has it

BATCH_ROWS = 1024  # the activations of this many rows stay in a core's L2 cache


def _silu(x: np.ndarray) -> None:
    # x·sigmoid(x) through tanh, which cannot overflow.
    x *= 0.5
    gate = np.tanh(x)
    gate += 1
    x *= gate


_IN_PLACE: dict[str, Callable[[np.ndarray], object]] = {
    "silu": _silu,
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


def forward(layers: Layers, x: np.ndarray, activation: Activation) -> np.ndarray:
    """What ``networks.MLP`` gives for (row, input), in float32. The last layer is linear."""
    x = np.asarray(x, np.float32)
    for i in range(len(layers)):
        if i:
            _IN_PLACE[activation](x)
        x = x @ layers[f"Dense_{i}"]["kernel"]
        x += layers[f"Dense_{i}"]["bias"]
    return x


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
