"""Layers without weights, which come before the first dense one."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gibbs_core.features.scaling import Scaling, Squashing
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_ops.backends import Tensor


class FixedLayer(keras.layers.Layer):
    """A `Transform` of the core package as a layer, in float32."""

    def __init__(
        self,
        function: Transform,
        *,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
    ) -> None:
        super().__init__(name=name, trainable=trainable, dtype="float32")
        self.function = function

    def transform(self, x: Any, xp: Any) -> Any:
        """Apply the layer with the array module `xp`."""
        return self.function.transform(x, xp)

    def build(self, input_shape: Sequence[int | None]) -> None:
        self.compute_output_shape(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        return self.transform(inputs, keras.ops)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return input_shape[0], *self.transform(np.zeros((1, *input_shape[1:])), np).shape[1:]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), **self.function.arguments()}


@keras.saving.register_keras_serializable(package="keras_gibbs")
class Standardize(FixedLayer):
    """(x − offset) / scale."""

    def __init__(self, offset: Any, scale: Any, **kwargs: Any) -> None:
        scaling = Scaling(offset, scale)
        super().__init__(scaling, **kwargs)
        self.offset = scaling.offset
        self.scale = scaling.scale


@keras.saving.register_keras_serializable(package="keras_gibbs")
class Squash(FixedLayer):
    """asinh((x − offset) / scale)."""

    def __init__(self, offset: Any, scale: Any, **kwargs: Any) -> None:
        super().__init__(Squashing(offset, scale), **kwargs)
