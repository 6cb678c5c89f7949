"""Counting a certified network's errors, in NumPy float64 whatever the backend."""

import math
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from keras_gibbs_core import randomness
from keras_gibbs_core.bounds.margin import margins
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture, Features

MONTE_CARLO_TRIALS = 300_000
BLOCK_ROWS = 1024  # part of the format: each block has its own noise streams
# A margin this small beside the sums that made the logits could flip in float32.
TIE = 1e-5
_THREADS = 4


def blocks(rows: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK_ROWS) for start in range(0, rows, BLOCK_ROWS))


def slack(
    architecture: Architecture, weights: Sequence[np.ndarray], features: Features, y: np.ndarray
) -> np.ndarray:
    """Each example's margin in units of the tie tolerance. At 1 or less it counts as an error."""
    kernel, bias, _ = list(architecture.layers(weights))[-1]
    result = np.empty(len(y))
    for rows in blocks(len(y)):
        with np.errstate(all="ignore"):
            hidden = architecture.last_hidden(weights, features[rows])
            size = (np.abs(hidden) @ np.abs(kernel) + np.abs(bias)).max(axis=1)
            result[rows] = margins(hidden @ kernel + bias, y[rows]) / (TIE * size + 1e-30)
    return np.nan_to_num(result, nan=-np.inf)


def passes_for(n: int) -> int:
    return math.ceil(MONTE_CARLO_TRIALS / n)


def sampled_logits(
    architecture: Architecture,
    moments: Sequence[tuple[np.ndarray, np.ndarray]],
    features: np.ndarray,
    passes: int,
    *name: object,
) -> np.ndarray:
    """Logits of shape (passes, rows, classes), under a fresh network for every example and pass.

    Given a layer's input, its pre-activations under independent Gaussian weights are independent
    Gaussians, so drawing them is exactly drawing the weights.
    """
    values = features
    for index, (kernel, bias, activation) in enumerate(architecture.layers(moments, (0.0, 0.0))):
        flat, shape = values.reshape(-1, values.shape[-1]), (*values.shape[:-1], -1)
        mean = (flat @ kernel[0] + bias[0]).reshape(shape)
        deviation = np.sqrt((flat * flat) @ kernel[1] + bias[1]).reshape(shape)
        noise = randomness.bulk_normals((passes, len(features), mean.shape[-1]), *name, index)
        values = activation(mean + deviation * noise)
    return values


def monte_carlo_errors(
    architecture: Architecture,
    moments: Sequence[tuple[np.ndarray, np.ndarray]],
    features: Features,
    y: np.ndarray,
    key: str,
) -> int:
    """Errors in `passes_for(n)` passes over the n examples."""
    passes = passes_for(len(y))

    def in_block(rows: slice) -> int:
        errors, at_once = 0, max(1, 8 * BLOCK_ROWS // len(y[rows]))
        block = features[rows]
        for first in range(0, passes, at_once):
            count = min(at_once, passes - first)
            name = "noise", key, rows.start, first
            logits = sampled_logits(architecture, moments, block, count, *name)
            found = margins(logits.reshape(-1, logits.shape[-1]), np.tile(y[rows], count))
            errors += int(np.sum(found <= 0))
        return errors

    # Most of the time goes into the noise, which one thread makes. So blocks run side by side.
    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool,
    ):
        return sum(pool.map(in_block, blocks(len(y))))
