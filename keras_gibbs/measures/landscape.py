"""The loss around a model's weights. Weights go in as arguments, so the model is never written to."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from tqdm.auto import trange

from keras_gibbs.indicating.means import example_terms
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_ops.backends import Tensor, backend

Weights = list[np.ndarray]
ASCENT_STEPS, NOISE_DRAWS = 20, 20
# As in the code of Dziugaite et al. (2020): the rise in training error that defines a flatness,
# and the noise that even a zero weight gets.
_ERROR_RISE, _NOISE_FLOOR = 0.1, 1e-3
_SEARCH_RANGE, _SEARCH_STEPS, _SEARCH_DRAWS = (1e-4, 10.0), 9, 4
_LEARNED = ("kernel", "bias", "gamma", "beta", "embeddings")


def is_parameter(weight: keras.Variable) -> bool:
    """Frozen layers count; running statistics do not."""
    return weight.trainable or weight.name.endswith(_LEARNED)


def squared_norm(arrays: Sequence[np.ndarray]) -> float:
    return sum(float(np.sum(np.square(array, dtype=np.float64))) for array in arrays)


def parameters(classifier: Classifier) -> list[keras.Variable]:
    return [weight for weight in classifier.model.weights if is_parameter(weight)]


def _sums(
    classifier: Classifier, weights: list[Tensor], x: Tensor, y: Tensor, real: Tensor
) -> tuple[Tensor, Tensor]:
    # Every variable is listed, since a StatelessScope does not inherit from an outer one.
    values = {id(v): v.value for v in classifier.model.variables}
    values |= {id(v): w for v, w in zip(parameters(classifier), weights, strict=True)}
    with keras.StatelessScope([(v, values[id(v)]) for v in classifier.model.variables]):
        energy, log_partition, wrong = example_terms(classifier.logits(x), y)
    return ops.sum(real * (energy + log_partition)), ops.sum(real * wrong)


def _sums_and_gradient(classifier: Classifier, weights: list[Tensor], *chunk: Tensor) -> Any:
    loss, errors, gradient = backend.value_and_gradient(
        lambda w: _sums(classifier, w, *chunk), weights
    )
    # TensorFlow gives an embedding's gradient as slices, and a sum makes it an array.
    dense = [ops.zeros_like(w) + part for w, part in zip(weights, gradient, strict=True)]
    return loss, errors, *dense


class Landscape:
    """Mean cross-entropy and error on some examples, a chunk at a time, at any weights."""

    def __init__(self, classifier: Classifier, data: Examples, seed: int, progress: bool) -> None:
        self._classifier = classifier
        self._data = data
        self._seed = seed
        self._steps = functools.partial(trange, disable=not progress, leave=False)
        self.centre = [ops.convert_to_numpy(variable) for variable in parameters(classifier)]
        self.loss, self.error = self.at([0.0] * len(self.centre))

    def at(self, change: Sequence[Any], *, gradient: bool = False) -> list[Any]:
        """The loss and error at the weights plus `change`, then the gradient's arrays if asked for."""
        weights = [
            ops.convert_to_tensor((w + v).astype(w.dtype))
            for w, v in zip(self.centre, change, strict=True)
        ]
        sums = self._classifier.compiled(_sums_and_gradient if gradient else _sums)
        totals: list[np.ndarray] = []
        for x, y, rows in self._classifier.chunks(self._data):
            parts = sums(weights, x, y, (np.arange(y.shape[0]) < rows).astype(np.float32))
            totals = totals or [np.zeros(part.shape) for part in parts]
            for total, part in zip(totals, parts, strict=True):
                total += np.asarray(part)
        return [total / len(self._data.y) for total in totals]

    def noise(self, draw: int) -> Weights:
        generator = np.random.default_rng([self._seed, draw])
        return [generator.standard_normal(w.shape, np.float32) for w in self.centre]

    def sharpness(self, alpha: float) -> float:
        """The largest rise found within ‖v‖₂ ≤ α by projected gradient ascent: a lower estimate."""

        def of_length(arrays: Sequence[np.ndarray], length: float) -> Weights:
            norm = math.sqrt(squared_norm(arrays)) or 1.0
            return [array * (length / norm) for array in arrays]

        def ascend(change: Weights, gradient: Weights, rate: float) -> Weights:
            steps = of_length(gradient, 4 * rate * alpha)
            moved = [v + step for v, step in zip(change, steps, strict=True)]
            return of_length(moved, min(alpha, math.sqrt(squared_norm(moved))))

        return self._climb(of_length(self.noise(0), alpha / 2), ascend, "sharpness")

    def box_sharpness(self, alpha: float) -> float:
        """The same within Keskar's box, |v| ≤ α (|w| + 1) for each weight."""
        box = [alpha * (np.abs(w) + 1) for w in self.centre]

        def ascend(change: Weights, gradient: Weights, rate: float) -> Weights:
            return [
                np.clip(v + rate * b * np.sign(g), -b, b)
                for v, g, b in zip(change, gradient, box, strict=True)
            ]

        start = [b * np.sign(n) / 10 for b, n in zip(box, self.noise(0), strict=True)]
        return self._climb(start, ascend, "box sharpness")

    def _climb(self, change: Weights, ascend: Any, name: str) -> float:
        losses = [self.loss]
        for step in self._steps(ASCENT_STEPS, desc=name):
            loss, _, *gradient = self.at(change, gradient=True)
            losses.append(loss)
            change = ascend(change, gradient, 1 - step / ASCENT_STEPS)
        return float(np.max(losses) - self.loss)

    def expected_sharpness(self, sigma: float) -> tuple[float, float]:
        """The mean rise under N(0, σ²) noise on every weight, and its standard error."""
        rises = []
        # Opposite draws cancel the gradient's term, which has mean zero and most of the variance.
        for draw in self._steps(NOISE_DRAWS // 2, desc="expected sharpness"):
            noise = self.noise(draw)
            losses = [self.at([s * n for n in noise])[0] for s in (sigma, -sigma)]
            rises.append(np.mean(losses) - self.loss)
        return float(np.mean(rises)), float(np.std(rises, ddof=1) / math.sqrt(len(rises)))

    def tolerated_noise(self, *, relative: bool) -> float:
        """The σ at which the training error has risen by 0.1; `relative` to each weight's size or not."""
        draws = [self.noise(draw) for draw in range(_SEARCH_DRAWS)]
        low, high = _SEARCH_RANGE
        for _ in self._steps(_SEARCH_STEPS, desc="flatness"):
            sigma = math.sqrt(low * high)
            scales = [np.hypot(sigma * w, _NOISE_FLOOR) if relative else sigma for w in self.centre]
            error = np.mean(
                [self.at([s * n for s, n in zip(scales, draw, strict=True)])[1] for draw in draws]
            )
            low, high = (low, sigma) if error - self.error > _ERROR_RISE else (sigma, high)
        is_out_of_range = low == _SEARCH_RANGE[0] or high == _SEARCH_RANGE[1]
        return math.nan if is_out_of_range else math.sqrt(low * high)
