"""Whether a row's outputs depend on how far its batch is padded."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_gibbs_core.predictors import probes
from keras_gibbs_core.predictors.outputs import Outputs
from keras_gibbs_core.samples import containers

_MOST_PROBES = 3
_ROWS_EACH = 4
_MORE_STEPS = 8
# So many equal steps at one end are padding, whatever their value.
_LONG_RUN = 8

# The place of a row in its batch, and that row with more or less of its padding.
Variant = tuple[np.ndarray, Any]


class Padding:
    """Finds rows to probe with, once a dataset has shown that it pads each batch on its own.

    Args:
        is_known: whether its steps say so. Otherwise its batches must differ in shape.
    """

    def __init__(self, *, is_known: bool) -> None:
        self._axes = {1} if is_known else set()
        self._first: list[tuple[int, ...]] = []
        self._varying: set[int] = set()
        self._probes = 0

    def variants(self, x: Any, rows: int) -> list[Variant]:
        """Some padded rows of a batch without their padding, and one with more of it."""
        shapes = [part.shape for part in containers.inputs_of(x, rows)]
        self._first = self._first or shapes
        for first, shape in zip(self._first, shapes, strict=False):
            sizes = enumerate(zip(first, shape, strict=False))
            self._varying |= {axis for axis, (a, b) in sizes if axis and a != b}
        if self._probes >= _MOST_PROBES:
            return []
        found = [each for axis in self._varying or self._axes for each in _along(axis, x, rows)]
        self._probes += bool(found)
        return found


def refuse_effect(call: probes.Call, variant: Any, expected: Outputs) -> None:
    try:
        found = call(variant)
    except Exception:  # a model that refuses a row of another length cannot answer it differently
        return
    if not probes.agree(found, expected):
        raise ValueError(
            "The model's outputs for a row depend on how far its batch is padded, so no guarantee "
            "carries over to new batches. Mask the padding, or pad all rows to one length, here and "
            "wherever you use the model."
        )


def _along(axis: int, x: Any, rows: int) -> list[Variant]:
    parts = [part for part in containers.inputs_of(x, rows) if part.ndim > axis and part.size]
    if not parts:
        return []
    masks = [x[name] for name in x if "mask" in str(name)] if isinstance(x, Mapping) else []
    masks = [mask for mask in masks if mask.ndim > axis and mask.size]
    main = max(masks or parts, key=lambda part: part.shape[axis])
    length = main.shape[axis]

    def padding_at(end: int) -> np.ndarray:
        return _padding_ahead(np.moveaxis(main, axis, 1)[:, ::end])

    end = max((-1, 1), key=lambda each: padding_at(each).sum())
    steps = padding_at(end)
    if np.count_nonzero(steps) < 2 or steps.all():  # the longest row has no padding
        return []

    def resized(row: np.ndarray, change: int) -> Variant:
        places = np.arange(-change, length).clip(0)
        places = places if end == 1 else length - 1 - places[::-1]

        def resize(part: np.ndarray) -> np.ndarray:
            is_sequence = part.shape[axis : axis + 1] == (length,)
            return part[row].take(places, axis) if is_sequence else part[row]

        return row, containers.map_inputs(resize, x, rows)

    # Another input of the same length may hold more than padding there.
    sequences = [np.moveaxis(part, axis, 1)[:, ::end] for part in parts]
    runs = [_run_ahead(each, each[:, :1]) for each in sequences if each.shape[1] == length]
    spare = np.minimum.reduce([steps, *runs]).clip(max=length - 1)
    padded = np.flatnonzero(spare)[:_ROWS_EACH, None]
    longer = resized(np.argmax(steps, keepdims=True), _MORE_STEPS)
    return [longer, *(resized(row, -spare[row[0]]) for row in padded)]


def _padding_ahead(sequences: np.ndarray) -> np.ndarray:
    """How many steps at the start of each row are padding: zeros, or whatever one row long repeats."""
    own = _run_ahead(sequences, sequences[:, :1])
    return _run_ahead(sequences, sequences[own.argmax(), 0] if own.max() >= _LONG_RUN else 0)


def _run_ahead(sequences: np.ndarray, step: Any) -> np.ndarray:
    is_same = (sequences == step).reshape(*sequences.shape[:2], -1).all(axis=2)
    return np.cumprod(is_same, axis=1).sum(axis=1)
