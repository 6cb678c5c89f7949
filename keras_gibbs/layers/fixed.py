"""Layers without weights, which come before the first dense one."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs_ops.backends import Tensor


class FixedLayer(keras.layers.Layer):
    """A function of one row, written once for `keras.ops` and for NumPy.

    A certificate counts errors with the NumPy form in float64, so a released layer's function
    cannot change.
    """

    def __init__(
        self, *, name: str | None = None, trainable: bool = True, dtype: Any = None
    ) -> None:
        super().__init__(name=name, trainable=trainable, dtype="float32")

    def transform(self, x: Any, xp: Any) -> Any:
        """Apply the layer with the array module `xp`."""
        raise NotImplementedError

    def arguments(self) -> dict[str, Any]:
        """What the constructor needs, as JSON values."""
        raise NotImplementedError

    def build(self, input_shape: Sequence[int | None]) -> None:
        self.compute_output_shape(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        return self.transform(inputs, keras.ops)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return input_shape[0], *self.transform(np.zeros((1, *input_shape[1:])), np).shape[1:]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.arguments()}


def constant(values: Any, xp: Any) -> Any:
    """`values` in the precision that goes with `xp`."""
    return (
        np.asarray(values, np.float64)
        if xp is np
        else xp.convert_to_tensor(np.asarray(values, np.float32))
    )


@keras.saving.register_keras_serializable(package="keras_gibbs")
class Standardize(FixedLayer):
    """(x − offset) / scale. Subtracting first keeps the digits of values far from zero."""

    def __init__(self, offset: Any, scale: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.offset, self.scale = np.asarray(offset, np.float32), np.asarray(scale, np.float32)

    def transform(self, x: Any, xp: Any) -> Any:
        return (x - constant(self.offset, xp)) / constant(self.scale, xp)

    def arguments(self) -> dict[str, Any]:
        return {"offset": self.offset.tolist(), "scale": self.scale.tolist()}


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median and half its 16%-to-84% range, which is 1 for N(0, 1).

    Order statistics come out the same on every machine, unlike sums. Where the middle of a column
    is constant, its whole range stands in, and then its size, and then 1.
    """
    ordered = np.sort(values.astype(np.float32), axis=0).astype(np.float64)
    tail = (len(ordered) - 1) * 16 // 100
    centre = ordered[len(ordered) // 2]
    spread = (ordered[-1 - tail] - ordered[tail]) / 2
    for fallback in (ordered[-1] - ordered[0], np.abs(centre), 1.0):
        spread = np.where(spread > 1e-30, spread, fallback)
    return centre.astype(np.float32), np.minimum(spread, 1e38).astype(np.float32)
