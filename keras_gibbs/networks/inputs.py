"""Checks on features and labels, made once and before any work starts."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks import columns
from keras_gibbs_core.samples import containers
from keras_gibbs_ops.labels import NUMBERING_ADVICE, check_indices

_VALUES_AT_ONCE = 1 << 20
_FOR_LABELS = f"Number the classes first. {NUMBERING_ADVICE}"
_FOR_FEATURES = "For a table with categories, use `build_table_mlp`."


@dataclasses.dataclass(frozen=True)
class Examples:
    """Checked features and int32 labels. `on_device` is a copy of both that training has made.

    `x` is one array, or for a model with several inputs a list or dict of arrays.
    """

    x: Any
    y: np.ndarray
    on_device: tuple[Any, Any] | None = None


def is_array(value: Any) -> bool:
    """Whether `value` holds all its rows, unlike a generator or a dataset."""
    return isinstance(value, list | tuple) or hasattr(value, "__array__")


def to_numpy(value: Any, name: str) -> np.ndarray:
    if hasattr(value, "toarray"):
        raise ValueError(f"`{name}` is a sparse matrix. Pass `{name}.toarray()`.")
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        raise ValueError(f"`{name}` has masked values, and what lies under a mask is no value.")
    if not is_array(value):
        raise ValueError(f"Expected `{name}` to be an array. Received: {type(value).__name__}.")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"The rows of `{name}` differ in shape.") from None
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"`{name}` has no rows. Received: shape {array.shape}.")
    if array.dtype.kind not in "OUS":
        return array
    flat = array.reshape(-1)
    for index, item in enumerate(flat):
        if isinstance(item, str | bytes):
            row = index // (flat.size // len(array))
            raise ValueError(
                f"`{name}` must hold numbers, not text: row {row} has {str(item)!r}. "
                f"{_FOR_LABELS if name.endswith('y') else _FOR_FEATURES}"
            )
    return np.where(pd.isna(array), np.nan, array).astype(np.float64)


def check_features(
    x: Any, shape: Sequence[int | None] | None, name: str = "x", finite: bool = True
) -> np.ndarray:
    """Return `x` as an array whose rows have `shape` (if known) and are finite in float32."""
    x = to_numpy(x, name)
    if x.dtype.kind in "cmM":
        raise ValueError(f"`{name}` must hold real numbers. Received: dtype {x.dtype}.")
    x = _shaped(x, shape, name)
    if x.dtype.kind in "iub" or not finite:
        return x
    rows = max(1, _VALUES_AT_ONCE // max(1, math.prod(x.shape[1:])))
    for start in range(0, len(x), rows):
        chunk = x[start : start + rows]
        with np.errstate(over="ignore"):
            finite = np.isfinite(chunk.astype(np.float32, copy=False))
        if not finite.all():
            where = tuple(np.argwhere(~finite)[0])
            raise ValueError(
                f"`{name}` must be finite in float32. Row {start + where[0]} has {chunk[where]}."
            )
    return x


def _shaped(x: np.ndarray, shape: Sequence[int | None] | None, name: str) -> np.ndarray:
    if shape is None:
        return x
    shape = tuple(shape)
    # Keras adds or drops a last axis of size 1, so a grey image may come with or without it.
    if x.ndim == len(shape) + 2 and x.shape[-1] == 1:
        x = x[..., 0]
    elif x.ndim == len(shape) and shape[-1] == 1:
        x = x[..., None]
    if x.ndim != len(shape) + 1 or any(
        want not in (None, have) for want, have in zip(shape, x.shape[1:], strict=True)
    ):
        expected = ", ".join(map(str, ("n", *shape)))
        raise ValueError(f"Expected `{name}` of shape ({expected}). Received: shape {x.shape}.")
    return x


def check_text(x: Any, shape: Sequence[int | None] | None, name: str = "x") -> np.ndarray:
    """Return `x` as an array of Python strings or bytes whose rows have `shape` (if known)."""
    array = np.asarray(x.numpy() if hasattr(x, "numpy") else x, dtype=object)
    if array.ndim == 0 or len(array) == 0:
        raise ValueError(f"`{name}` has no rows. Received: shape {array.shape}.")
    for index, item in enumerate(array.reshape(-1)):
        if not isinstance(item, str | bytes):
            row = index // (array.size // len(array))
            raise ValueError(f"`{name}` must hold text. Row {row} has {item!r}.")
    return _shaped(array, shape, name)


def declared_inputs(model: keras.Model) -> list[keras.KerasTensor]:
    """The model's `keras.Input`s. A subclassed or unbuilt model has none."""
    return list(getattr(model, "inputs", None) or ())


def input_keys(model: keras.Model) -> list[str]:
    """The key of each input, in the order of `declared_inputs`."""
    names = [tensor.name for tensor in declared_inputs(model)]
    built_on = model.input if isinstance(model, keras.Function) else None
    if not isinstance(built_on, dict) or len(built_on) != len(names):
        return names
    return [path[0] for path, _ in keras.tree.flatten_with_path(built_on)]


def arranged(model: keras.Model, x: Any) -> Any:
    """Checked rows or their tensors in the list or dict that the model was built on."""
    if not isinstance(model, keras.Function):
        return x
    return keras.tree.pack_sequence_as(model.input, keras.tree.flatten(x))


def model_inputs(model: keras.Model, x: Any, name: str = "x", *, finite: bool = True) -> Any:
    """Return `x` checked against what `model` takes. `finite=False` lets NaN through to it.

    The result is one array, or for several inputs a list in the order of `model.inputs`. A
    subclassed model gets its list or dict as it was given.
    """
    if encoder := encoder_of(model):
        return encoder.checked_matrix(containers.as_plain(x))
    inputs = declared_inputs(model)
    if not inputs:
        return _same_length(_undeclared(x, name, finite), name)
    if len(inputs) == 1:
        return _check_input(_only_input(model, x, name), inputs[0], name, finite)
    names = input_keys(model)
    if isinstance(x, dict | pd.DataFrame) and set(names) <= set(x.keys()):
        x = [x[key] for key in names]
    elif isinstance(x, list | tuple) and isinstance(model.input, dict):
        raise ValueError(
            f"`{model.name}` takes its inputs {names} by name, so pass `{name}` as a dict of these."
        )
    if not isinstance(x, list | tuple) or len(x) != len(inputs):
        received = f"the keys {list(x)}" if isinstance(x, dict) else f"a {type(x).__name__}"
        raise ValueError(
            f"`{model.name}` has the inputs {names}, so `{name}` must be a dict of these or a list "
            f"of {len(inputs)} arrays. Received: {received}."
        )
    checked = [
        _check_input(part, tensor, f"{name}[{key!r}]", finite)
        for part, tensor, key in zip(x, inputs, names, strict=True)
    ]
    return _same_length(checked, name)


def _check_input(x: Any, tensor: keras.KerasTensor, name: str, finite: bool) -> np.ndarray:
    if tensor.dtype == "string":
        return check_text(x, tensor.shape[1:], name)
    return check_features(x, tensor.shape[1:], name, finite)


def _only_input(model: keras.Model, x: Any, name: str) -> Any:
    """`x` without the dict or list that Keras allows around a single input."""
    if isinstance(x, dict):
        x = next(iter(x.values())) if len(x) == 1 else x.get(input_keys(model)[0], x)
    elif isinstance(x, list | tuple) and len(x) == 1 and hasattr(x[0], "shape"):
        # A list may also hold one row, whose shape is then that of an example.
        given, row = tuple(x[0].shape), tuple(model.inputs[0].shape[1:])
        if len(given) > len(row) or (*given[1:], 1) == row != given:
            x = x[0]
    return columns.as_fitted(model, x, name)


def _undeclared(x: Any, name: str, finite: bool) -> Any:
    """Check each array for a model that does not say what it takes."""
    if isinstance(x, dict):
        parts = {key: _undeclared(part, f"{name}[{key!r}]", finite) for key, part in x.items()}
        return containers.mapping_like(x, parts)
    if isinstance(x, list | tuple) and x and all(getattr(part, "shape", ()) for part in x):
        return type(x)(
            _undeclared(part, f"{name}[{index}]", finite) for index, part in enumerate(x)
        )
    if isinstance(x, pd.Series):  # Keras passes it on as one column
        x = x.to_numpy()[:, None]
    first = np.asarray(x[:1], dtype=object).reshape(-1)[:1] if is_array(x) else ()
    is_text = any(isinstance(item, str | bytes) for item in first)
    return check_text(x, None, name) if is_text else check_features(x, None, name, finite)


def _same_length(x: Any, name: str) -> Any:
    lengths = [len(array) for array in keras.tree.flatten(x)]
    if len(set(lengths)) != 1:
        raise ValueError(f"The arrays of `{name}` differ in their numbers of rows: {lengths}.")
    return x


def refuse_multi_label(y: np.ndarray, name: str = "y") -> None:
    """Raise a ValueError if a row of this matrix marks several classes."""
    has_several = (y == 1).sum(axis=1) > 1
    if has_several.any():
        row = int(np.argmax(has_several))
        raise ValueError(
            f"Row {row} of `{name}` marks several classes: {y[row]}. Multi-label targets are not "
            "supported: the bounds are for one class a row. Treat each label as a binary task, "
            "or `fit` with a loss of your own and log_bounds=False."
        )


def check_labels(
    y: Any, rows: int, num_classes: int, name: str = "y", *, soft: bool = False
) -> np.ndarray:
    """Return labels of shape (n,), (n, 1) or one-hot (n, L) as int32 of shape (n,).

    With `soft`, a row of scores for the classes stands for its likeliest class.
    """
    if y is None:
        raise ValueError(f"`{name}` is missing: give one label for each row.")
    y = to_numpy(y, name)
    if len(y) != rows:
        raise ValueError(f"The features have {rows} rows and `{name}` has {len(y)}.")
    if y.shape[1:] == (num_classes,):
        refuse_multi_label(y, name)
        one_hot = ((y == 0) | (y == 1)).all(axis=1) & (y == 1).any(axis=1)
        is_label = np.isfinite(y).all(axis=1) & y.any(axis=1) if soft else one_hot
        if not is_label.all():
            row = int(np.argmin(is_label))
            raise ValueError(
                f"`{name}` has a column a class, but row {row} is not one-hot: {y[row]}."
            )
        return y.argmax(axis=1).astype(np.int32)
    if y.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"Expected `{name}` of shape (n,), (n, 1) or one-hot (n, {num_classes}). "
            f"Received: shape {y.shape}."
        )
    check_indices(y.reshape(-1), num_classes, name=name)
    return y.reshape(-1).astype(np.int32, copy=False)


def check_weights(weights: Any, rows: int, name: str = "sample_weight") -> np.ndarray:
    """Return one finite float32 weight a row."""
    weights = check_features(weights, (), name)
    if len(weights) != rows:
        raise ValueError(f"The features have {rows} rows and `{name}` has {len(weights)}.")
    return weights.astype(np.float32)


def class_weights(class_weight: dict[int, float], num_classes: int) -> np.ndarray:
    """Return a weight for each class; as in Keras, a class that is not named has weight 1."""
    table = np.ones(num_classes, np.float32)
    for label, weight in class_weight.items():
        if label not in range(num_classes) or not 0 <= weight < math.inf:
            raise ValueError(
                f"`class_weight` must map classes 0..{num_classes - 1} to finite weights of at "
                f"least 0. Received: {label!r}: {weight!r}."
            )
        table[int(label)] = weight
    return table
