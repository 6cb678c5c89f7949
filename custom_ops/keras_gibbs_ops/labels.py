"""Class labels: checked when they are numbers, masked when they are traced."""

from typing import Any

import numpy as np
from keras import ops

from keras_gibbs_ops.backends import Tensor, backend

# Numbering by first appearance, as pandas.factorize does, differs from one data set to the next.
NUMBERING_ADVICE = (
    "Use one list of classes for all your data, in the order of the model's outputs: "
    "pandas.Index(classes).get_indexer(y)."
)


def check_indices(labels: np.ndarray, num_classes: int, *, name: str = "labels") -> None:
    """Raise a ValueError that names the first entry that is not a class in 0..num_classes−1."""
    if labels.dtype.kind in "USO":
        raise ValueError(
            f"`{name}` must hold class numbers 0..{num_classes - 1}, not text: row 0 is "
            f"{labels[:1].tolist()[0]!r}. Number the classes first. {NUMBERING_ADVICE}"
        )
    are_integers = labels.dtype.kind in "iub"
    if are_integers and labels.size and labels.min() >= 0 and labels.max() < num_classes:
        return
    good = (labels >= 0) & (labels < num_classes)
    if not are_integers:
        good &= labels == np.floor(labels)
    if not good.all():
        row = int(np.argmin(good))
        raise ValueError(
            f"`{name}` must hold whole numbers in 0..{num_classes - 1}, one for each of the "
            f"{num_classes} classes. Row {row} is {labels[row]}."
        )


def label_tensor(labels: Any, rows: int | None, num_classes: int) -> Tensor:
    """Return labels of shape (n,) or (n, 1) as int32 of shape (n,), with −1 for a bad one."""
    given, concrete = labels, backend.is_concrete(labels)
    if concrete:
        labels = np.asarray(labels)
    shape = tuple(labels.shape)
    if (
        not shape
        or shape[1:] not in ((), (1,))
        or (None not in (rows, shape[0]) and rows != shape[0])
    ):
        raise ValueError(f"Expected `labels` of shape ({rows},). Received: shape {shape}.")
    if concrete:
        if labels.size:
            check_indices(labels.reshape(-1), num_classes)
        if ops.is_tensor(given) and len(shape) == 1 and labels.dtype == np.int32:
            return given
        return ops.convert_to_tensor(labels.reshape(-1).astype(np.int32))
    labels = ops.reshape(labels, (-1,))
    # Compared as floats, since casting to int32 would wrap 2³² + 1 and cut 1.7 into class 1.
    value = ops.cast(labels, "float32")
    good = ops.logical_and(
        ops.logical_and(value >= 0, value < num_classes), value == ops.floor(value)
    )
    return ops.cast(ops.where(good, value, -1.0), "int32")
