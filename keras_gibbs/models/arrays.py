"""Arrays given to `fit` or `evaluate`: checked, weighted and split as Keras would."""

import dataclasses
import math
from typing import Any

import numpy as np

from keras_gibbs.networks import columns, inputs, rows
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs_core.bounds import checks


@dataclasses.dataclass(frozen=True)
class Arrays:
    """Features, class numbers, the labels in the form that the loss was given, and weights."""

    x: np.ndarray
    labels: np.ndarray
    targets: np.ndarray
    weights: np.ndarray | None

    def take(self, part: slice) -> "Arrays":
        weights = None if self.weights is None else self.weights[part]
        return Arrays(self.x[part], self.labels[part], self.targets[part], weights)

    def for_keras(self) -> tuple[np.ndarray, ...]:
        x = rows.for_keras(self.x)
        return (x, self.targets) + (() if self.weights is None else (self.weights,))


def holds_arrays(x: Any, y: Any) -> bool:
    return inputs.is_array(x) or (y is not None and (isinstance(x, dict) or hasattr(x, "toarray")))


def checked(
    classifier: Classifier, x: Any, y: Any, weights: Any = None, prefix: str = ""
) -> Arrays:
    model = classifier.model
    x = rows.compact(inputs.model_inputs(model, x, f"{prefix}x"), classifier.dtype)
    classes = classifier.num_classes(x)
    y = columns.in_class_order(model, y)
    given = None if y is None else inputs.to_numpy(y, f"{prefix}y")
    if given is not None and given.shape == (len(x), classes):
        targets = inputs.check_features(given, None, f"{prefix}y").astype(np.float32)
        # A loss of the user's own may want soft labels; the indicators use the likeliest class.
        hard = given.argmax(axis=1) if classifier.takes_soft_labels else given
        labels = inputs.check_labels(hard, len(x), classes, f"{prefix}y")
    else:
        labels = targets = inputs.check_labels(given, len(x), classes, f"{prefix}y")
    if weights is not None:
        weights = inputs.check_weights(weights, len(x), f"{prefix}sample_weight")
    return Arrays(x, labels, targets, weights)


def weighted_by_class(arrays: Arrays, class_weight: dict[int, float], num_classes: int) -> Arrays:
    if arrays.weights is not None:
        raise ValueError("Pass `class_weight` or `sample_weight`, not both.")
    table = inputs.class_weights(class_weight, num_classes)
    return dataclasses.replace(arrays, weights=table[arrays.labels])


def split(arrays: Arrays, validation_split: float) -> tuple[Arrays, Arrays]:
    """Hold the last rows out, exactly as Keras does."""
    n = len(arrays.x)
    cut = math.floor(n * (1.0 - checks.fraction(validation_split, "validation_split")))
    if not 0 < cut < n:
        raise ValueError(f"validation_split={validation_split} of {n} rows leaves one part empty.")
    return arrays.take(slice(cut)), arrays.take(slice(cut, None))
