"""The limit for a training loop: Adam on an MLP in one JAX `scan`, with no Keras and no logs."""

import itertools

import jax
import numpy as np
from jax import numpy as jnp


def _loss(layers, x, y):
    for kernel, bias in layers[:-1]:
        x = jax.nn.relu(x @ kernel + bias)
    logits = x @ layers[-1][0] + layers[-1][1]
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), y[:, None], axis=1).mean()


@jax.jit
def _epoch(state, x, y, batches):
    def step(state, rows):
        layers, first, second, count = state
        gradient, count = jax.grad(_loss)(layers, x[rows], y[rows]), count + 1
        first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, gradient)
        second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, gradient)
        rate = 0.001 * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
        layers = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-7), layers, first, second)
        return (layers, first, second, count), None

    return jax.lax.scan(step, state, batches)[0]


def trainer(x, y, hidden, batch_size):
    """Return a function that trains one more shuffled epoch."""
    generator, x = np.random.default_rng(0), x.reshape(len(x), -1)
    layers = [
        (
            generator.normal(0, rows**-0.5, (rows, units)).astype("float32"),
            np.zeros(units, "float32"),
        )
        for rows, units in itertools.pairwise((x.shape[1], *hidden, int(y.max()) + 1))
    ]
    zeros = jax.tree.map(np.zeros_like, layers)
    state, data = jax.device_put(((layers, zeros, zeros, np.float32(0)), (x, y)))

    def epoch():
        nonlocal state
        batches = generator.permutation(len(y)).reshape(-1, batch_size)
        state = jax.block_until_ready(_epoch(state, *data, batches))

    return epoch
