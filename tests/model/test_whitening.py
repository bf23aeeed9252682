import jax
import numpy as np

from dropvae.model.layers import initial_layers
from dropvae.model.whitening import ADAPTATION, DAMPING, MOMENTUM, scale_by_whitening


def one_layer(gradients):
    """The last update of one (bias + input, output) matrix, without padding."""
    momentum, factors = 0, [np.eye(n) for n in gradients[0].shape]
    for gradient in gradients:
        momentum = MOMENTUM * momentum + (1 - MOMENTUM) * gradient
        white = factors[0] @ momentum @ factors[1]
        white /= np.sqrt(np.mean(white**2))
        for i, gram in enumerate([white @ white.T, white.T @ white]):
            change = np.eye(len(gram)) - ADAPTATION * gram / np.linalg.norm(gram)
            factor = change @ factors[i] @ change
            factors[i] = factor / np.sqrt(np.mean(factor**2)) + DAMPING * np.eye(len(gram))
    return white


def test_padded_stack_equals_each_layer_alone_and_evens_out_scales():
    rng = np.random.default_rng(0)
    steps = [initial_layers(rng, (3, 9, 2)) for _ in range(150)]
    for gradient in steps:
        gradient["Dense_0"]["kernel"][0] *= 30
    optimiser = scale_by_whitening()
    state, update = jax.jit(optimiser.init)(steps[0]), jax.jit(optimiser.update)
    for gradient in steps:
        result, state = update(gradient, state)

    def matrix(layer):
        return np.vstack([layer["bias"], layer["kernel"]])

    for name, layer in result.items():
        expected = one_layer([matrix(gradient[name]) for gradient in steps])
        np.testing.assert_allclose(matrix(layer), expected, atol=1e-3)
    sizes = np.linalg.norm(result["Dense_0"]["kernel"], axis=1)
    assert sizes.max() < 5 * sizes.min()  # the gradient's rows differ 30-fold
