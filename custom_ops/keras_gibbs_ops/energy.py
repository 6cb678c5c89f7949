"""The energy and log-partition of logits that exist already."""

from typing import Any

from keras import ops

from keras_gibbs_ops.backends import Tensor, backend
from keras_gibbs_ops.labels import label_tensor


def energy_logsumexp(logits: Any, labels: Any) -> tuple[Tensor, Tensor]:
    """Return each example's energy −z_y and log-partition ln Σ exp z.

    Their sum is the cross-entropy (Lan, Guo and Barner 2020, Eq 12).

    Args:
        logits: z, of shape (n, L) and any float type.
        labels: y, of shape (n,) or (n, 1). A label outside 0..L−1 raises a ValueError, or gives
            its row a NaN energy inside compiled code.

    Returns:
        Two float32 tensors of shape (n,).

    >>> energy, log_partition = energy_logsumexp([[2.0, 0.0]], [0])
    >>> float(energy[0]), round(float(log_partition[0]), 4)
    (-2.0, 2.1269)
    """
    logits = as_matrix(logits, "logits")
    labels = label_tensor(labels, *logits.shape)
    return (_compiled if backend.is_concrete(logits) else fused)(logits, labels)


def as_matrix(value: Any, name: str) -> Tensor:
    """Return `value` as a tensor of rank 2 whose width is known."""
    if backend.is_concrete(value):
        value = ops.convert_to_tensor(value)
    if len(value.shape) != 2 or not value.shape[1]:
        raise ValueError(f"Expected `{name}` to be a matrix. Received: shape {tuple(value.shape)}.")
    return value


def label_mask(labels: Tensor, num_classes: int) -> Tensor:
    """True at each row's label; a row labelled −1 is all False."""
    return ops.equal(ops.expand_dims(labels, 1), ops.arange(num_classes, dtype="int32"))


def shift_of(logits: Tensor) -> Tensor:
    """Each row's largest logit, or 0 where subtracting that would give ∞ − ∞."""
    largest = ops.stop_gradient(ops.max(logits, axis=1))
    return ops.where(ops.isfinite(largest), largest, 0.0)


def fused(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """`energy_logsumexp` for labels from `label_tensor`."""
    logits = ops.cast(logits, "float32")
    shift = shift_of(logits)
    total = ops.sum(ops.exp(logits - ops.expand_dims(shift, 1)), axis=1)
    # A select, not a product with a one-hot row: 0 × −∞ is NaN.
    picked = ops.sum(ops.where(label_mask(labels, logits.shape[1]), logits, 0.0), axis=1)
    return ops.where(labels >= 0, -picked, float("nan")), shift + ops.log(total)


_compiled = backend.compiled(fused)
