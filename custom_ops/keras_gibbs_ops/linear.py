"""The energy and log-partition of a linear head, one chunk of logits at a time."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_gibbs_ops.backends import Tensor, backend
from keras_gibbs_ops.energy import as_matrix, fused, label_mask, shift_of
from keras_gibbs_ops.labels import label_tensor

CHUNK_ROWS = 256


def linear_energy_logsumexp(
    features: Any, kernel: Any, bias: Any, labels: Any
) -> tuple[Tensor, Tensor]:
    """Return `energy_logsumexp(features @ kernel + bias, labels)` without an n × L array.

    The forward pass holds the logits of one chunk of rows, and the gradient computes them again.

    Args:
        features: shape (n, d).
        kernel: shape (d, L).
        bias: shape (L,), or None.
        labels: as for `energy_logsumexp`.

    Returns:
        Two float32 tensors of shape (n,).

    >>> energy, _ = linear_energy_logsumexp([[1.0]], [[2.0, 0.0]], [0.5, 0.0], [0])
    >>> float(energy[0])
    -2.5
    """
    features, kernel = as_matrix(features, "features"), as_matrix(kernel, "kernel")
    num_classes = kernel.shape[1]
    bias = ops.zeros((num_classes,)) if bias is None else ops.convert_to_tensor(bias)
    if features.shape[1] != kernel.shape[0] or tuple(bias.shape) != (num_classes,):
        raise ValueError(
            "Expected `features`, `kernel` and `bias` of shapes (n, d), (d, L) and (L,). Received: "
            f"{tuple(features.shape)}, {tuple(kernel.shape)} and {tuple(bias.shape)}."
        )
    return _compiled(features, kernel, bias, label_tensor(labels, features.shape[0], num_classes))


def _chunked(values: Tensor) -> Tensor:
    """Pad axis 0 with zeros to whole chunks, and fold it into (chunks, CHUNK_ROWS)."""
    padding = [(0, -ops.shape(values)[0] % CHUNK_ROWS)] + [(0, 0)] * (len(values.shape) - 1)
    return ops.reshape(ops.pad(values, padding), (-1, CHUNK_ROWS, *values.shape[1:]))


def _joined(chunks: Tensor, like: Tensor) -> Tensor:
    """Undo `_chunked`."""
    return ops.reshape(chunks, (-1, *chunks.shape[2:]))[: ops.shape(like)[0]]


def _forward(features: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> tuple[Any, Any]:
    def step(_: Any, chunk: Sequence[Tensor]) -> tuple[Any, Any]:
        return (), fused(ops.matmul(chunk[0], kernel) + bias, chunk[1])

    _, outputs = backend.scan(step, (), [_chunked(features), _chunked(labels)])
    return tuple(_joined(part, labels) for part in outputs), (features, kernel, bias, labels)


def _backward(saved: Sequence[Tensor], upstream: Sequence[Tensor]) -> tuple[Any, ...]:
    features, kernel, bias, labels = saved

    def step(totals: Sequence[Tensor], chunk: Sequence[Tensor]) -> tuple[Any, Any]:
        rows, chunk_labels, d_energy, d_partition = chunk
        logits = ops.matmul(rows, kernel) + bias
        weights = ops.exp(logits - shift_of(logits)[:, None])
        d_logits = weights * (d_partition / ops.sum(weights, axis=1))[:, None]
        d_logits -= ops.where(label_mask(chunk_labels, kernel.shape[1]), d_energy[:, None], 0.0)
        d_kernel = totals[0] + ops.matmul(ops.transpose(rows), d_logits)
        d_bias = totals[1] + ops.sum(d_logits, axis=0)
        return (d_kernel, d_bias), (ops.matmul(d_logits, ops.transpose(kernel)),)

    chunks = [_chunked(part) for part in (features, labels, *upstream)]
    zeros = (ops.zeros_like(kernel), ops.zeros_like(bias))
    (d_kernel, d_bias), (d_features,) = backend.scan(step, zeros, chunks)
    return _joined(d_features, labels), d_kernel, d_bias, None


def _linear(features: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> tuple[Any, Any]:
    features, kernel, bias = (ops.cast(part, "float32") for part in (features, kernel, bias))
    if features.shape[0] is not None and features.shape[0] <= CHUNK_ROWS:
        return fused(ops.matmul(features, kernel) + bias, labels)
    energy, log_partition = backend.with_gradient(_forward, _backward)(
        features, kernel, bias, labels
    )
    return energy, log_partition


_compiled = backend.compiled(_linear)
