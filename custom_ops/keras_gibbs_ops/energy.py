"""The energy and log-partition of logits that exist already."""

import functools
from typing import Any

from keras import ops

from keras_gibbs_ops.backends import Tensor, backend
from keras_gibbs_ops.labels import label_tensor

# A CPU vectorizes along the classes, which fails when they are few. With many rows, few
# classes are reduced a column at a time. For a training batch that would only slow compilation.
_FEW_CLASSES, _MANY_ROWS = 16, 8192
_LARGEST_TOTAL = 1e30  # leaves float32 room for the gradient's 1 / total


def energy_logsumexp(logits: Any, labels: Any) -> tuple[Tensor, Tensor]:
    """Return each example's energy −z_y and log-partition ln Σ exp z.

    Their sum is the cross-entropy (Lan, Guo and Barner 2020, Eq 12).

    Args:
        logits: z, of shape (n, L) and any float type.
        labels: y, of shape (n,) or (n, 1). A label outside 0..L−1 raises a ValueError, or gives
            its row a NaN energy inside compiled code.

    Returns:
        Two float32 tensors of shape (n,).

    Raises:
        ValueError: the shapes disagree, or a label is not a class.

    Examples:
        >>> energy, log_partition = energy_logsumexp([[2.0, 0.0]], [0])
        >>> float(energy[0]), round(float(log_partition[0]), 4)
        (-2.0, 2.1269)
    """
    logits = as_matrix(logits, "logits")
    labels = label_tensor(labels, *logits.shape)
    if not backend.is_concrete(logits):
        return fused(logits, labels)
    if logits.shape[1] > _FEW_CLASSES and logits.shape[0]:
        energy, log_partition, is_exact = _compiled_single_pass(logits, labels)
        if backend.is_concrete(is_exact) and is_exact:  # a trace may close over fixed logits
            return energy, log_partition
    return _compiled(logits, labels)


def as_matrix(value: Any, name: str) -> Tensor:
    """Return `value` as a tensor of rank 2 whose width is known."""
    if backend.is_concrete(value):
        value = ops.convert_to_tensor(value)
    if len(value.shape) != 2 or not value.shape[1]:
        raise ValueError(f"Expected `{name}` to be a matrix. Received: shape {tuple(value.shape)}.")
    return value


def log_sum_exp(values: Tensor, axis: int) -> Tensor:
    shift = finite_shift(ops.max(values, axis=axis))
    return shift + ops.log(ops.sum(ops.exp(values - ops.expand_dims(shift, axis)), axis=axis))


def energy_of(label_logits: Tensor, labels: Tensor) -> Tensor:
    """The energies −z_y, with NaN where `label_tensor` marked a label as bad."""
    return ops.where(labels >= 0, -label_logits, float("nan"))


def fused(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """`energy_logsumexp` for labels from `label_tensor`."""
    logits = ops.cast(logits, "float32")
    rows, classes = logits.shape
    if classes <= _FEW_CLASSES and (rows or 0) >= _MANY_ROWS and backend.accelerator() is None:
        columns = ops.unstack(logits, axis=1)
        shift = finite_shift(functools.reduce(ops.maximum, columns))
        log_partition = shift + ops.log(sum(ops.exp(column - shift) for column in columns))
    else:
        log_partition = log_sum_exp(logits, 1)
    return energy_of(backend.take_columns(logits, ops.maximum(labels, 0)), labels), log_partition


def finite_shift(largest: Tensor) -> Tensor:
    """The shift that keeps exp in range, or 0 where subtracting it would give ∞ − ∞."""
    return ops.stop_gradient(ops.where(ops.isfinite(largest), largest, 0.0))


def _single_pass(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Shift by the label's logit, which spares the pass for the largest but may overflow."""
    logits = ops.cast(logits, "float32")
    own = backend.take_columns(logits, ops.maximum(labels, 0))
    shift = ops.stop_gradient(own)
    total = ops.sum(ops.exp(logits - shift[:, None]), axis=1)
    return energy_of(own, labels), shift + ops.log(total), ops.all(total < _LARGEST_TOTAL)


_compiled, _compiled_single_pass = backend.compiled(fused), backend.compiled(_single_pass)
