"""Sums kept inside the model's own steps, for input that can be read only once."""

import math

import keras
from keras import ops

from keras_gibbs.indicating.means import example_terms
from keras_gibbs_core.bounds.indicators import Means
from keras_gibbs_ops.backends import Tensor
from keras_gibbs_ops.labels import label_tensor


def class_indices(y: Tensor, num_classes: int, *, soft: bool = False) -> Tensor:
    """Traced labels of shape (n,), (n, 1) or one-hot as shape (n,).

    A row that is not one-hot becomes −1, or with `soft` its likeliest class unless it has several.
    """
    if len(y.shape) != 2 or y.shape[1] != num_classes:
        return ops.reshape(y, (-1,))
    y = ops.cast(y, "float32")
    if soft:
        is_label = ops.sum(ops.cast(y == 1, "int32"), axis=1) <= 1
    else:
        is_label = ops.logical_and(ops.max(y, axis=1) == 1, ops.sum(ops.abs(y), axis=1) == 1)
    return ops.where(is_label, ops.argmax(y, axis=1), -1)


class Tally(keras.metrics.Metric):
    """Unweighted sums of `example_terms`. It adds nothing to the logs: the logger reads it."""

    def __init__(self, num_classes: int, *, soft: bool) -> None:
        super().__init__(name="gibbs_tally", dtype="float32")
        self.num_classes = num_classes
        self.soft = soft
        self.sums = self.add_variable((4,), "zeros", name="sums", aggregation="sum")
        # A flag, the row and the value of the first bad label, each summed over the replicas.
        self.first_bad = self.add_variable((3,), "zeros", name="first_bad", aggregation="sum")
        self._has_columns = False

    def update_state(self, y: Tensor, logits: Tensor, sample_weight: Tensor = None) -> None:
        self._has_columns = len(y.shape) == 2 and y.shape[1] == self.num_classes
        labels = class_indices(y, self.num_classes, soft=self.soft)
        self._note_first_bad(labels)
        terms = example_terms(logits, labels)
        self.sums.assign_add(ops.stack([ops.sum(t) for t in (*terms, ops.ones_like(terms[0]))]))

    def _note_first_bad(self, labels: Tensor) -> None:
        is_bad = ops.cast(label_tensor(labels, None, self.num_classes) < 0, "float32")
        row = ops.argmax(is_bad)
        value = ops.cast(ops.take(labels, row), "float32")
        found = ops.stack([ops.max(is_bad), self.sums[3] + ops.cast(row, "float32"), value])
        is_first = ops.logical_and(self.first_bad[0] == 0, found[0] == 1)
        self.first_bad.assign_add(ops.where(is_first, found, 0.0))

    def result(self) -> dict[str, Tensor]:
        return {}

    def means(self) -> Means:
        """The means so far. A bad label raises a ValueError, which a compiled step cannot."""
        replicas, row, value = ops.convert_to_numpy(self.first_bad).tolist()
        if replicas:
            if self._has_columns:
                problem = "`y` has a column a class, but a row is not the label of one class."
                place = f" It is row {row:.0f} of this epoch's batches."
            else:
                problem = f"`y` must hold whole numbers in 0..{self.num_classes - 1}."
                place = f" Row {row:.0f} of this epoch's batches is {value:g}."
            raise ValueError(problem + (place if replicas == 1 else ""))
        energy, log_partition, errors, n = ops.convert_to_numpy(self.sums).tolist()
        sums = (energy, log_partition, energy + log_partition, errors)
        return Means(int(n), self.num_classes, *(s / n if n else math.nan for s in sums))
