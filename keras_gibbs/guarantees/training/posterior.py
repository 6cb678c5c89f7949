"""Training a Gaussian posterior to lower its own bound.

Nothing here bears on validity: the posterior may depend on the data in any way, and each prior
scale ends on a grid that the certificate pays for.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gibbs_core.bounds.binomial import kl_inverse
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.pac_bayes.gaussians import (
    Posterior,
    Prior,
    grid_scale,
    nearest_grid_index,
)
from keras_gibbs_ops.backends import Tensor, backend

BATCH_SIZE = 250
STEPS_A_CALL = 50
LEARNING_RATE = 0.15
# On a CPU, XLA takes seconds to compile the steps, which a shorter run does not win back.
_WORTH_COMPILING_STEPS = 500
# Longer runs take smaller steps, and the scales slower ones still. Otherwise a scale shrinks to
# hide the optimizer's own noise, and its layer stops learning.
_LONG_RUN, _SCALE_RATE = 5000, 0.15
# The shares of the run after which the loss is the 0-1 error, and after which the scales are frozen.
_SHARPENED, _FROZEN = 0.3, 0.8
_PROBIT = 1.702  # sigmoid(1.702 t) is within 0.01 of the normal distribution function


@dataclasses.dataclass(frozen=True)
class Problem:
    """What training needs to know of the counted rows and the bound.

    Attributes:
        x: the first dense layer's inputs, or with `encoding` a table's numbers and codes.
        y: class numbers.
        weights: one a row.
        activations: of the hidden layers.
        charges: the bound's fixed nats.
        encoding: of a table that is too wide to hold one-hot. It is applied to each batch.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    activations: tuple[str, ...]
    charges: float
    encoding: TableEncoding | None = None


def first_inputs(x: Tensor, encoding: TableEncoding | None) -> Tensor:
    """The first dense layer's inputs, from rows of a `Problem`'s `x`."""
    return x if encoding is None else encoding.transform(x, ops)


def train_posterior(
    problem: Problem,
    prior: Prior,
    *,
    steps: int,
    learn_scales: bool,
    generator: np.random.Generator,
    report: Callable[[int, float], None],
    learning_rate: float,
) -> tuple[Prior, Posterior]:
    """Return the prior, with its scales on the grid if they are learned, and the posterior.

    `report(steps, estimate)` gets a running estimate of the stochastic bound.
    """
    n, calls = len(problem.y), -(-steps // STEPS_A_CALL)
    batch_size = min(BATCH_SIZE, n)
    fixed = tuple(map(backend.to_device, (problem.x, problem.y, problem.weights)))
    means = [backend.to_device(mean.astype(np.float32)) for mean in prior.means]
    zeros = [np.zeros(mean.shape, np.float32) for mean in prior.means]
    values = [*zeros, *zeros, np.log(prior.scales).astype(np.float32)]
    moments = [np.zeros_like(value) for value in values]
    state = keras.tree.map_structure(ops.convert_to_tensor, (values, moments, moments))
    use_bias = len(means) > len(problem.activations) + 1
    xla = steps >= _WORTH_COMPILING_STEPS or not backend.prefers_plain_graphs()
    run = _compiled_steps(problem.activations, use_bias, problem.encoding, xla)
    batches = _batches(n, batch_size, generator)
    kl_weight, error = 1.0, None
    for call in range(calls):
        if learn_scales and call >= int(_FROZEN * calls):
            state, learn_scales = _snapped(state), False
        step = call * STEPS_A_CALL + np.arange(1, STEPS_A_CALL + 1)
        progress = step / (calls * STEPS_A_CALL)
        rate = (
            learning_rate
            * min(1, math.sqrt(_LONG_RUN / steps))
            * (1 + np.cos(np.pi * progress))
            / 2
        )
        schedule = np.stack(
            [
                rate * np.sqrt(1 - 0.999**step) / (1 - 0.9**step),
                np.clip(progress / _SHARPENED, 0.05, 1),
                np.full(STEPS_A_CALL, kl_weight / n),
                np.full(STEPS_A_CALL, _SCALE_RATE * learn_scales),
            ],
            axis=1,
        ).astype(np.float32)
        rows = np.stack([next(batches) for _ in step])
        seed = generator.integers(2**31, size=2, dtype=np.int32)
        state, (errors, kls) = run(state, means, fixed, rows, schedule, seed)
        latest, kl = float(np.mean(errors)), max(0.0, float(np.asarray(kls)[-1]))
        if not math.isfinite(latest + float(np.sum(kls))):
            raise ValueError("Training the posterior diverged. Look for extreme values in `x`.")
        error = latest if error is None else 0.7 * error + 0.3 * latest
        bound = kl_inverse(min(1.0, error), (kl + problem.charges) / n)
        kl_weight = _kl_weight(error, bound)
        report(STEPS_A_CALL, bound)
    *arrays, log_scales = (np.asarray(value) for value in state[0])
    if prior.grid is not None:
        prior = prior.on_grid([nearest_grid_index(math.exp(value)) for value in log_scales])
    return prior, Posterior(tuple(arrays[: len(means)]), tuple(arrays[len(means) :]))


def _kl_weight(error: float, bound: float) -> float:
    """How many errors one nat is worth here: the ratio of kl⁻¹'s two partial derivatives."""
    q, p = np.clip([error, bound], 1e-4, 1 - 1e-4)
    slope = math.log(p * (1 - q) / (q * (1 - p)))
    # Near chance level the true ratio is so large that nothing would ever be learned.
    return 1 / max(slope, 1 / 3)


def _batches(n: int, size: int, generator: np.random.Generator) -> Any:
    while True:
        yield from generator.permutation(n)[: n - n % size].astype(np.int32).reshape(-1, size)


def _snapped(state: Any) -> Any:
    scales = [grid_scale(nearest_grid_index(math.exp(value))) for value in np.asarray(state[0][-1])]
    return [*state[0][:-1], ops.convert_to_tensor(np.log(scales), "float32")], *state[1:]


@functools.lru_cache(maxsize=8)
def _compiled_steps(
    activations: tuple[str, ...], use_bias: bool, encoding: TableEncoding | None, xla: bool
) -> Callable[..., Any]:
    def run(
        state: Any,
        means: list[Tensor],
        data: Sequence[Tensor],
        batches: Tensor,
        schedules: Tensor,
        seed: Tensor,
    ) -> Any:
        def step(state: Any, slices: Sequence[Tensor]) -> Any:
            rows, noise, schedule = slices
            rate, sharpness, kl_weight, scales_move = ops.unstack(schedule)
            x, y, weights = (backend.take_rows(part, rows) for part in data)
            x = first_inputs(x, encoding)

            def objective(values: list[Tensor]) -> Any:
                log_correct = _log_correct(
                    _moments(values, means), x, y, noise, activations, use_bias
                )
                # From the log-loss (sharpness near 0), which always has a gradient, to the 0-1 error.
                loss = ops.mean(weights * (1 - ops.exp(sharpness * log_correct))) / sharpness
                kl = _kl(values[: len(means)], values[len(means) : -1])
                return loss + kl_weight * kl, (ops.mean(1 - ops.exp(log_correct)), kl)

            _, shown, gradients = backend.value_and_gradient(objective, state[0])
            rates = [rate] * (len(gradients) - 1) + [rate * scales_move]
            moved = map(_adam, *state, gradients, rates)
            return tuple(list(group) for group in zip(*moved, strict=True)), shown

        # A row needs noise for each hidden unit, and for its label's logit.
        hidden_units = sum([mean.shape[1] for mean in means if len(mean.shape) == 2][:-1])
        noises = backend.normal((*batches.shape, hidden_units + 1), seed)
        return backend.scan(step, tuple(state), [batches, noises, schedules])

    return backend.compiled(run, xla=xla)


def _adam(value: Tensor, first: Tensor, second: Tensor, gradient: Tensor, rate: Tensor) -> Any:
    # Keras's optimizers have no stateless form on TensorFlow, which a scan needs.
    first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient * gradient
    return value - rate * first / (ops.sqrt(second) + 1e-9), first, second


def _moments(values: list[Tensor], means: list[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each array's posterior mean and variance."""
    scales, count = ops.unstack(ops.exp(values[-1])), len(means)
    return [
        (mean + scale * shift, scale * scale * ops.exp(2 * log_ratio))
        for mean, scale, shift, log_ratio in zip(
            means, scales, values, values[count:], strict=False
        )
    ]


def _kl(shifts: list[Tensor], log_ratios: list[Tensor]) -> Tensor:
    pairs = zip(shifts, log_ratios, strict=True)
    return sum(ops.sum(shift * shift + ops.exp(2 * r) - 1 - 2 * r) for shift, r in pairs) / 2


def _log_correct(
    moments: list[tuple[Tensor, Tensor]],
    x: Tensor,
    y: Tensor,
    noise: Tensor,
    activations: tuple[str, ...],
    use_bias: bool,
) -> Tensor:
    """ln of each example's chance of being right, given drawn hidden units and its own logit.

    The other logits are integrated out, which gives the 0-1 error itself a gradient.
    """
    arrays, used = iter(moments), 0
    for activation in (*activations, None):
        kernel, kernel_variance = next(arrays)
        bias, bias_variance = next(arrays) if use_bias else (0.0, 0.0)
        mean = ops.matmul(x, kernel) + bias
        deviation = ops.sqrt(ops.matmul(x * x, kernel_variance) + bias_variance + 1e-12)
        if activation is not None:
            x = keras.activations.get(activation)(
                mean + deviation * noise[:, used : used + mean.shape[1]]
            )
            used += mean.shape[1]
    own = ops.one_hot(y, mean.shape[1])
    drawn = ops.sum(own * (mean + deviation * noise[:, used:]), axis=1, keepdims=True)
    return -ops.sum((1 - own) * ops.softplus(_PROBIT * (mean - drawn) / deviation), axis=1)
