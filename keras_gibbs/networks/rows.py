"""Checked rows: one array, or for a model with several inputs a list or dict of arrays."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs.networks.inputs import Examples


def arrays_of(x: Any) -> list[np.ndarray]:
    return keras.tree.flatten(x)


def row_count(x: Any) -> int:
    return len(arrays_of(x)[0])


def row_shapes(x: Any) -> list[tuple[int, ...]]:
    return [array.shape[1:] for array in arrays_of(x)]


def take(x: Any, rows: slice | np.ndarray) -> Any:
    return keras.tree.map_structure(lambda array: array[rows], x)


def is_text(array: np.ndarray) -> bool:
    return array.dtype.kind == "O"


def compact(array: np.ndarray, dtype: str) -> np.ndarray:
    """The array for a `keras.Input` of this type. Bytes stay, since the model casts each batch."""
    if is_text(array) or (array.itemsize == 1 and np.can_cast(array.dtype, dtype)):
        return array
    return array.astype(dtype, copy=False)


def for_keras(array: np.ndarray) -> Any:
    """The array as Keras's `fit` and `predict` take it. They need text as a tensor."""
    if not is_text(array):
        return array
    if keras.backend.backend() != "tensorflow":
        raise ValueError("Only Keras's TensorFlow backend takes text as a model's input.")
    return keras.ops.convert_to_tensor(array, "string")


def concatenate(parts: Sequence[Examples]) -> Examples:
    if len(parts) == 1:
        return parts[0]
    features = [part.x for part in parts]
    x = keras.tree.map_structure(lambda *arrays: np.concatenate(arrays), *features)
    return Examples(x, np.concatenate([part.y for part in parts]))
