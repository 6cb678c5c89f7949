"""Where a stock Keras model's answers follow from more than its saved weights and its rows."""

from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.dense import is_users_code
from keras_gibbs.networks import rows
from keras_gibbs.networks.graph import all_layers
from keras_gibbs.networks.inputs import declared_inputs

_MAY_REMOVE_NAN = (
    keras.layers.Lambda,
    keras.layers.Discretization,
    keras.layers.Hashing,
    keras.layers.IntegerLookup,
)


def forget_trace(model: keras.Model) -> None:
    """Keras's trace of `predict` keeps a `Normalization`'s statistics from when it was made."""
    model.predict_function = None


def refuse_stale_statistics(model: keras.Model) -> None:
    """`set_weights` fills a `Normalization`'s weights, and only loading makes it use them."""
    for layer in all_layers(model):
        if not (isinstance(layer, keras.layers.Normalization) and layer.weights):
            continue
        for used, stored in (
            (layer.mean, layer.adapt_mean),
            (layer.variance, layer.adapt_variance),
        ):
            stored = keras.ops.cast(stored, layer.compute_dtype)
            if not np.array_equal(np.ravel(used), np.ravel(stored), equal_nan=True):
                raise ValueError(
                    f"`{layer.name}` computes with other statistics than its weights hold, so a saved "
                    "model would answer otherwise. Call its `finalize_state()`, and compile again."
                )


def refuse_rounded_numbers(model: keras.Model, features: Any) -> None:
    """`predict` passes floats through float32 and integers whole. An export goes by the input's type."""
    for tensor, given in zip(declared_inputs(model), rows.arrays_of(features), strict=False):
        is_float_for_whole = given.dtype == np.float64 and "int" in tensor.dtype
        is_whole_for_float = given.dtype.kind in "iu" and tensor.dtype == "float64"
        if (is_float_for_whole or is_whole_for_float) and (given.astype(np.float32) != given).any():
            raise ValueError(
                f"The input `{tensor.name}` is of type {tensor.dtype}, and gets {given.dtype} with more "
                "digits than float32 holds. `predict` and an export would round them differently. Pass "
                "them in the input's type, in training too."
            )


def rows_lost_to_nan(model: keras.Model, features: Any) -> np.ndarray | None:
    """Flag the rows with a NaN that no layer removes. Some processors' ReLU turns it into 0."""
    floats = [each for each in rows.arrays_of(features) if each.dtype.kind == "f"]
    flags = [np.isnan(each.reshape(len(each), -1).min(axis=1, initial=0)) for each in floats]
    if not any(each.any() for each in flags) or any(map(_may_remove_nan, model._flatten_layers())):
        return None
    return np.logical_or.reduce(flags)


def _may_remove_nan(layer: keras.Layer) -> bool:
    operations = getattr(getattr(layer, "_functional", None) or layer, "operations", ())
    has_bare_ops = not all(isinstance(each, keras.Layer) for each in operations)
    return has_bare_ops or isinstance(layer, _MAY_REMOVE_NAN) or is_users_code(type(layer))
