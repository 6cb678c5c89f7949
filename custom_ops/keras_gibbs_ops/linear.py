"""The energy and log-partition of a linear head, one tile of logits at a time."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_gibbs_ops import tiles
from keras_gibbs_ops.backends import Tensor, backend
from keras_gibbs_ops.energy import as_matrix, energy_of, fused, log_sum_exp
from keras_gibbs_ops.labels import label_tensor


def linear_energy_logsumexp(
    features: Any, kernel: Any, bias: Any, labels: Any
) -> tuple[Tensor, Tensor]:
    """Return `energy_logsumexp(features @ kernel + bias, labels)` without an n × L array.

    The forward pass holds one tile of the logits, and the gradient computes them again.

    Args:
        features: shape (n, d).
        kernel: shape (d, L).
        bias: shape (L,), or None.
        labels: as for `energy_logsumexp`.

    Returns:
        Two float32 tensors of shape (n,).

    Raises:
        ValueError: the shapes disagree, or a label is not a class.

    Examples:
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


def label_energy(features: Tensor, weights: Tensor, bias: Tensor, labels: Tensor) -> Tensor:
    """Each row's energy from its own label's logit alone. `weights` has a row for each class."""
    own = ops.maximum(labels, 0)
    label_logits = ops.sum(features * backend.take_rows(weights, own), axis=1)
    return energy_of(label_logits + backend.take_rows(bias, own), labels)


def _tiling(features: Tensor, weights: Tensor, bias: Tensor) -> tuple[int, list[Tensor]]:
    """The number of rows in a tile, and the weights and bias split by the tiles' classes."""
    limits = tiles.limits()
    rows = tiles.even_size(features.shape[0] or tiles.FEW_ROWS, limits.tile_rows)
    classes = tiles.even_size(bias.shape[0], limits.tile_values // rows)
    return rows, [tiles.split(weights, classes), tiles.split(bias, classes, float("-inf"))]


def _logits(rows: Tensor, part: Sequence[Tensor]) -> Tensor:
    return ops.matmul(rows, ops.transpose(part[0])) + part[1]


def _forward(features: Tensor, weights: Tensor, bias: Tensor) -> tuple[Tensor, Any]:
    """The log-partition, where `weights` has a row for each class."""
    size, head = _tiling(features, weights, bias)

    def row_step(_: Any, block: Sequence[Tensor]) -> tuple[Any, Any]:
        _, (partial,) = backend.scan(
            lambda _, part: ((), (log_sum_exp(_logits(block[0], part), 1),)), (), head
        )
        return (), (log_sum_exp(partial, 0),)

    _, (blocks,) = backend.scan(row_step, (), [tiles.split(features, size)])
    log_partition = tiles.joined(blocks, features)
    return log_partition, (features, weights, bias, log_partition)


def _backward(saved: Sequence[Tensor], upstream: Tensor) -> tuple[Tensor, ...]:
    features, weights, bias, log_partition = saved
    size, head = _tiling(features, weights, bias)

    def row_step(totals: Sequence[Tensor], block: Sequence[Tensor]) -> tuple[Any, Any]:
        rows, shift, scale = block

        def class_step(d_rows: Tensor, part: Sequence[Tensor]) -> tuple[Any, Any]:
            d_logits = ops.exp(_logits(rows, part) - shift[:, None]) * scale[:, None]
            d_part = ops.matmul(ops.transpose(d_logits), rows), ops.sum(d_logits, axis=0)
            return d_rows + ops.matmul(d_logits, part[0]), d_part

        d_rows, d_head = backend.scan(class_step, ops.zeros_like(rows), head)
        return (totals[0] + d_head[0], totals[1] + d_head[1]), (d_rows,)

    # A padding row's shift is infinite, so its probabilities are 0 whatever the bias.
    blocks = [
        tiles.split(features, size),
        tiles.split(log_partition, size, float("inf")),
        tiles.split(upstream, size),
    ]
    totals, (d_features,) = backend.scan(row_step, tuple(map(ops.zeros_like, head)), blocks)
    return (
        tiles.joined(d_features, features),
        tiles.joined(totals[0], weights),
        tiles.joined(totals[1], bias),
    )


def _linear(features: Tensor, kernel: Tensor, bias: Tensor, labels: Tensor) -> tuple[Any, Any]:
    features, kernel, bias = (ops.cast(part, "float32") for part in (features, kernel, bias))
    if tiles.fits_whole(features.shape[0], kernel.shape[1]):
        return fused(ops.matmul(features, kernel) + bias, labels)
    weights = ops.transpose(kernel)
    energy = label_energy(features, weights, bias, labels)
    return energy, backend.with_gradient(_forward, _backward)(features, weights, bias)


_compiled = backend.compiled(_linear)
