"""The Flax network. ``layers`` holds its initial weights and its NumPy twin."""

import flax.linen as nn
import jax

from dropvae.model.layers import Activation


class MLP(nn.Module):
    """Dense layers of the given (hidden..., output) widths. The last one is linear."""

    widths: tuple[int, ...]
    activation: Activation = "silu"
    precision: str = "float32"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for i, width in enumerate(self.widths):
            if i:
                x = getattr(nn, self.activation)(x)
            # bfloat16 is too coarse for latents, which enter and leave through the outer layers.
            inner = 0 < i < len(self.widths) - 1
            x = nn.Dense(width, dtype=self.precision if inner else "float32")(x)
        return x
