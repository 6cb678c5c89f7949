"""Where a stock Keras model's answers follow from more than its saved weights and its rows."""

from typing import Any

import keras
import numpy as np

from keras_gibbs.layers.dense import is_users_code
from keras_gibbs.networks import rows
from keras_gibbs.networks.graph import all_layers, bare_operations
from keras_gibbs.networks.inputs import arranged, declared_inputs

_ROWS_AT_ONCE = 256
_NEGLIGIBLE = 1e-3
_KEEP_NAN = {
    *("Add", "Subtract", "Multiply", "Divide", "TrueDivide", "Negative", "Matmul", "Mean", "Sum"),
    *("Concatenate", "Stack", "Reshape", "Transpose", "Squeeze", "ExpandDims"),
    *("Relu", "Gelu", "Silu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax"),
}
_MAY_REMOVE_NAN = (
    keras.layers.Lambda,
    keras.layers.Discretization,
    keras.layers.Hashing,
    keras.layers.IntegerLookup,
)


def forget_trace(model: keras.Model) -> None:
    """Keras's trace of `predict` keeps a `Normalization`'s statistics from when it was made."""
    model.predict_function = None


def settings_of(model: keras.Model) -> str:
    """The layers' public numbers and texts, which a callback may change and a trace keeps."""
    layers = (each for each in all_layers(model) if not isinstance(each, keras.layers.Dropout))
    held = (item for layer in layers for item in vars(layer).items())
    return repr(
        [item for item in held if isinstance(item[1], float | int | str) and item[0][0] != "_"]
    )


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


def refuse_wrapped_integers(features: Any) -> None:
    """JAX keeps only the low 32 bits of an integer, and TensorFlow all of them."""
    if keras.backend.backend() != "jax":
        return
    for given in rows.arrays_of(features):
        if given.dtype.kind in "iu" and (given.astype(f"{given.dtype.kind}4") != given).any():
            raise ValueError(
                "`x` holds integers that do not fit in 32 bits. JAX wraps them around, so the model "
                "would answer otherwise elsewhere. Pass them as floats, in training too."
            )


def refuse_effect_of_rounding(model: keras.Model, features: Any) -> None:
    """`predict` rounds arrays of float64 to float32, but passes on those of a dataset as they are."""
    types = [tensor.dtype for tensor in declared_inputs(model)]
    keeps_type = "float64" in (types or [model.compute_dtype]) or not (types or model.autocast)
    if not (keeps_type and any(each.dtype == np.float64 for each in rows.arrays_of(features))):
        return
    for start in range(0, rows.row_count(features), _ROWS_AT_ONCE):
        given = rows.take(features, slice(start, start + _ROWS_AT_ONCE))
        rounded = keras.tree.map_structure(_rounded, given)
        first, second = (_outputs(model, each) for each in (given, rounded))
        if not np.allclose(first, second, _NEGLIGIBLE, _NEGLIGIBLE, equal_nan=True):
            raise ValueError(
                f"`{model.name}` gives other outputs once its float64 inputs are rounded to float32, "
                "which Keras does to arrays and not to a dataset. Prepare them so that float32 holds "
                "them, as by subtracting an offset, and pass them as float32, in training too."
            )


def _rounded(array: np.ndarray) -> np.ndarray:
    if array.dtype != np.float64:
        return array
    return array.astype(np.float32).astype(np.float64)


def _outputs(model: keras.Model, features: Any) -> np.ndarray:
    def tensor(array: np.ndarray) -> Any:
        return keras.ops.convert_to_tensor(array, "string" if rows.is_text(array) else None)

    inputs = arranged(model, keras.tree.map_structure(tensor, features))
    outputs = keras.tree.flatten(model(inputs, training=False))
    return np.concatenate([np.ravel(keras.ops.cast(each, "float32")) for each in outputs])


def rows_lost_to_nan(model: keras.Model, features: Any) -> np.ndarray | None:
    """Flag the rows with a NaN or an infinity that no layer removes.

    The latter becomes NaN too, which only some processors' ReLU turns into 0.
    """
    floats = [each for each in rows.arrays_of(features) if each.dtype.kind == "f"]
    flags = [~np.isfinite(each.reshape(len(each), -1).sum(axis=1, dtype=float)) for each in floats]
    if not any(each.any() for each in flags) or any(map(_may_remove_nan, model._flatten_layers())):
        return None
    return np.logical_or.reduce(flags)


def _may_remove_nan(layer: keras.Layer) -> bool:
    may_select = any(type(each).__name__ not in _KEEP_NAN for each in bare_operations(layer))
    return may_select or isinstance(layer, _MAY_REMOVE_NAN) or is_users_code(type(layer))
