"""Drawing networks from a fixed posterior, and choosing the best.

The draws are scored on the device, in float32. That decides only which draw is chosen, and the
certificate pays for all of them. The core then makes the chosen one again, and counts its errors.
"""

import functools
import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops
from tqdm.auto import tqdm

from keras_gibbs.guarantees.training.posterior import Problem, first_inputs
from keras_gibbs_core import randomness
from keras_gibbs_core.bounds.binomial import kl_inverse
from keras_gibbs_core.provenance.pac_bayes.gaussians import draw_name
from keras_gibbs_core.provenance.pac_bayes.stochastic import StochasticNetwork
from keras_gibbs_ops.backends import Tensor, backend

_SCREENED_ROWS, _FINALISTS = 6000, 16
# One call scores at most this many draws, with this many weights in all, on this many rows.
_GROUP_DRAWS, _GROUP_WEIGHTS, _CHUNK_ROWS = 16, 1 << 22, 1000
_NOISE_BITS = 23  # of the 64 random bits of a weight; float32 holds these plus 0.5 exactly


def best_draw(
    network: StochasticNetwork, problem: Problem, key: str, draws: int, *, progress: bool
) -> int:
    """Score each draw on a sample of rows, and the best few on all. Every draw counts towards K."""
    if draws == 1:
        return 0
    n = len(problem.y)
    scorer = Scorer(network, problem, key, draws)

    def ranked(indices: np.ndarray, rows: np.ndarray, bar: tqdm) -> np.ndarray:
        bounds = []
        for first in range(0, len(indices), scorer.group_size):
            group = indices[first : first + scorer.group_size]
            for error, log_ratio in zip(*scorer.score(group, rows), strict=True):
                bounds.append(kl_inverse(error, max(0.0, log_ratio + problem.charges) / n))
            bar.update(len(group))
        return indices[np.argsort(bounds, kind="stable")]

    stride = math.ceil(n / _SCREENED_ROWS)
    finalists = min(draws, _FINALISTS) if stride > 1 else 0
    with tqdm(total=draws + finalists, desc="draws", unit="draw", disable=not progress) as bar:
        best = ranked(np.arange(draws), np.arange(0, n, stride), bar)
        if finalists:
            best = ranked(best[:finalists], np.arange(n), bar)
    return int(best[0])


class Scorer:
    """Makes a group of a posterior's draws on the device, and scores them side by side."""

    def __init__(self, network: StochasticNetwork, problem: Problem, key: str, draws: int) -> None:
        self._key = key
        self._shapes = network.architecture.shapes()
        weights = sum(map(math.prod, self._shapes))
        self.group_size = max(1, min(draws, _GROUP_DRAWS, _GROUP_WEIGHTS // weights))
        self._chunk_rows = min(len(problem.y), _CHUNK_ROWS)
        self._data = backend.to_device(problem.x), backend.to_device(problem.y)
        prior, posterior = network.prior, network.posterior
        self._gaussians = [
            tuple(backend.to_device(np.asarray(part, np.float32)) for part in parts)
            for parts in zip(
                prior.means, prior.scales, posterior.shifts, posterior.log_ratios, strict=True
            )
        ]
        xla = not backend.prefers_plain_graphs()
        mistakes = functools.partial(_mistakes, problem, network.architecture.use_bias)
        self._draw = backend.compiled(functools.partial(_draw), xla=xla)
        self._mistakes = backend.compiled(mistakes, xla=xla)

    def score(self, indices: np.ndarray, rows: np.ndarray) -> tuple[list[float], list[float]]:
        """Each draw's error on these rows, and its ln Q(w) − ln P(w)."""
        # The draws and the rows are repeated up to one shape, so that nothing is compiled twice.
        group = np.resize(indices, self.group_size)
        bits = [self._bits(group, array) for array in range(len(self._shapes))]
        weights, log_ratios = self._draw(self._gaussians, bits)
        shape = math.ceil(len(rows) / self._chunk_rows), self._chunk_rows
        chunks = np.resize(rows.astype(np.int32), shape)
        wrong = [self._mistakes(weights, *self._data, chunk) for chunk in chunks]
        errors = np.concatenate(wrong)[: len(rows)].mean(axis=0)
        return errors[: len(indices)].tolist(), np.asarray(log_ratios)[: len(indices)].tolist()

    def _bits(self, group: np.ndarray, array: int) -> np.ndarray:
        """The leading bits of the integers from which the core makes this array's noise."""
        shape = self._shapes[array]
        bits = np.empty((len(group), math.prod(shape)), np.int32)
        for row, index in zip(bits, group.tolist(), strict=True):
            integers = randomness.integers(len(row), *draw_name(self._key, index, array))
            row[:] = integers >> np.uint64(64 - _NOISE_BITS)
        return bits.reshape(-1, *shape)


def _draw(
    gaussians: Sequence[Sequence[Tensor]], bits: Sequence[Tensor]
) -> tuple[list[Tensor], Tensor]:
    """`Posterior.draw`, with the draws along the first axis."""
    weights, log_densities = [], []
    for (mean, scale, shift, log_ratio), integers in zip(gaussians, bits, strict=True):
        uniform = (ops.cast(integers, "float32") + 0.5) / 2**_NOISE_BITS
        noise = math.sqrt(2) * ops.erfinv(2 * uniform - 1)
        standardized = shift + ops.exp(log_ratio) * noise
        weights.append(mean + scale * standardized)
        terms = (standardized * standardized - noise * noise) / 2 - log_ratio
        log_densities.append(ops.sum(terms, axis=tuple(range(1, len(terms.shape)))))
    return weights, sum(log_densities)


def _mistakes(
    problem: Problem, use_bias: bool, weights: Sequence[Tensor], x: Tensor, y: Tensor, rows: Tensor
) -> Tensor:
    """Whether each draw errs on each row, of shape (rows, draws). A tie is an error."""
    values = first_inputs(backend.take_rows(x, rows), problem.encoding)
    arrays = iter(weights)
    for activation in (*problem.activations, "linear"):
        # Every draw shares the first layer's inputs, so one product serves them all.
        product = "ri,dio->dro" if len(values.shape) == 2 else "dri,dio->dro"
        values = ops.einsum(product, values, next(arrays))
        if use_bias:
            values += next(arrays)[:, None]
        values = keras.activations.get(activation)(values)
    is_label = ops.one_hot(backend.take_rows(y, rows), values.shape[-1]) > 0
    own = ops.max(ops.where(is_label, values, -math.inf), axis=-1)
    best_other = ops.max(ops.where(is_label, -math.inf, values), axis=-1)
    return ops.transpose(ops.logical_not(own > best_other))
