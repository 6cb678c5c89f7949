"""How often noise as wide as a class would push a training example over the decision boundary."""

import math

import numpy as np
from keras import ops
from scipy import special

from keras_gibbs.indicating.perturbing import require_floats
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.inputs import Examples
from keras_gibbs_ops.backends import Tensor, backend

# Inputs with more values than this have too large a covariance, so sampled rows stand for it.
EXACT_VALUES = 4096
_SAMPLED_ROWS = 256
_CHUNK_VALUES = 1 << 22


class MarginRisk:
    """The mean of Φ(−m / √(gᵀCg)) on fixed data, at the weights that the model has when called.

    m is an example's margin, g the margin's gradient in the input, and C the covariance of the
    inputs within classes. It is an indicator. Shifting or scaling the logits does not move it.

    Raises:
        NotNumeric: if the model's input is not one array of floating-point quantities.
    """

    def __init__(self, classifier: Classifier, data: Examples, seed: int = 0) -> None:
        require_floats(classifier, data)
        self._classifier = classifier
        self._data = data
        self._factor = ops.convert_to_tensor(within_class_factor(data, seed))

    def __call__(self) -> float:
        function = self._classifier.compiled(_margins_and_spreads)
        total = 0.0
        for x, y, rows in self._classifier.chunks(self._data):
            columns = function(x, y, self._factor)
            margins, spreads = (np.asarray(column, np.float64)[:rows] for column in columns)
            with np.errstate(divide="ignore", invalid="ignore"):
                scores = np.where(margins == 0, 0, margins / spreads)
            total += special.ndtr(-scores).sum()
        return float(total / len(self._data.y))


def within_class_factor(data: Examples, seed: int) -> np.ndarray:
    """A float32 matrix F, with a row for each value of an input, such that F Fᵀ is C."""
    x = data.x.reshape(len(data.x), -1)
    count, size = x.shape
    labels, classes = np.unique(data.y, return_inverse=True)
    means = np.zeros((len(labels), size), np.float32)
    for index in range(len(labels)):
        means[index] = x[classes == index].mean(axis=0, dtype=np.float64)

    def residuals(rows: slice | np.ndarray) -> np.ndarray:
        return x[rows].astype(np.float32, copy=False) - means[classes[rows]]

    if size > EXACT_VALUES:
        sample = np.random.default_rng(seed).permutation(count)[:_SAMPLED_ROWS]
        return residuals(sample).T / math.sqrt(len(sample))
    covariance = np.zeros((size, size))
    step = _CHUNK_VALUES // size
    for start in range(0, count, step):
        chunk = residuals(slice(start, start + step))
        covariance += chunk.T @ chunk
    # Columns may differ in scale by any factor, and small eigenvalues would drown in rounding.
    scales = np.sqrt(np.diag(covariance))
    scales[scales == 0] = 1
    variances, directions = np.linalg.eigh(covariance / np.outer(scales, scales))
    factor = scales[:, None] * directions * np.sqrt(variances.clip(0) / count)
    return factor.astype(np.float32)


def _margins_and_spreads(
    classifier: Classifier, x: Tensor, y: Tensor, factor: Tensor
) -> tuple[Tensor, Tensor]:
    def total_margin(x: Tensor) -> tuple[Tensor, Tensor]:
        logits = classifier.logits(x)
        is_label = ops.equal(ops.arange(logits.shape[1], dtype=y.dtype), y[:, None])
        own = ops.sum(ops.where(is_label, logits, 0.0), axis=1)
        margins = own - ops.max(ops.where(is_label, -math.inf, logits), axis=1)
        return ops.sum(margins), margins

    # Rows do not interact at inference, so the gradient of the sum holds each row's own.
    _, margins, gradients = backend.value_and_gradient(total_margin, x)
    gradients = ops.reshape(ops.cast(gradients, "float32"), (x.shape[0], -1))
    return margins, ops.sqrt(ops.sum(ops.square(ops.matmul(gradients, factor)), axis=1))
