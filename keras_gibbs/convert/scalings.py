"""Layers that only scale and shift their input at inference, such as batch normalization."""

import dataclasses
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_gibbs.layers.fixed import Standardize


@dataclasses.dataclass(frozen=True)
class Scaling:
    """x · scale + shift, each with the shape of one example."""

    layer: Any
    scale: np.ndarray
    shift: np.ndarray

    def then(self, other: "Scaling") -> "Scaling":
        shift = self.shift * other.scale + other.shift
        return Scaling(other.layer, self.scale * other.scale, shift)

    def by_channel(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The scale and shift of each channel, or None if they differ between positions."""
        scale, shift = (part.reshape(-1, part.shape[-1]) for part in (self.scale, self.shift))
        is_uniform = (scale == scale[0]).all() and (shift == shift[0]).all()
        return (scale[0], shift[0]) if is_uniform else None

    def reshaped(self, shape: tuple[int, ...]) -> "Scaling":
        return Scaling(self.layer, self.scale.reshape(shape), self.shift.reshape(shape))

    def moved_past(self, layer: Any, shape: tuple[int, ...]) -> "Scaling | None":
        """The same scaling after a layer that pools, crops or pads; None if the order matters."""
        channels = self.by_channel()
        kind = type(layer).__name__
        if channels is None or getattr(layer, "data_format", "") == "channels_first":
            return None
        scale, shift = channels
        if ("Max" in kind and (scale < 0).any()) or ("Padding" in kind and shift.any()):
            return None
        return Scaling(self.layer, np.broadcast_to(scale, shape), np.broadcast_to(shift, shape))

    def as_layer(self) -> Standardize:
        return Standardize(_compact(-self.shift / self.scale), _compact(1 / self.scale))


def scaling_of(layer: Any, shape: tuple[int, ...]) -> Scaling | None:
    """What the layer does to examples of this shape, or None if it is not a scaling."""
    if isinstance(layer, layers.Rescaling):
        scale = np.asarray(layer.scale, np.float64)
        shift = np.asarray(layer.offset, np.float64)
    elif isinstance(layer, Standardize):
        scale = 1 / layer.scale.astype(np.float64)
        shift = -layer.offset * scale
    elif isinstance(layer, layers.Normalization) and not layer.invert:
        scale = 1 / np.maximum(np.sqrt(in_float64(layer.variance)), keras.config.epsilon())
        shift = -in_float64(layer.mean) * scale
    elif isinstance(layer, layers.BatchNormalization) and layer.axis in (-1, len(shape)):
        deviation = np.sqrt(in_float64(layer.moving_variance) + layer.epsilon)
        scale = in_float64(layer.gamma, 1.0) / deviation
        shift = in_float64(layer.beta) - in_float64(layer.moving_mean) * scale
    else:
        return None
    return Scaling(layer, *(np.broadcast_to(part, (1, *shape))[0] for part in (scale, shift)))


def in_float64(weight: Any, absent: float = 0.0) -> np.ndarray:
    return np.asarray(absent if weight is None else keras.ops.convert_to_numpy(weight), np.float64)


def _compact(values: np.ndarray) -> np.ndarray:
    return values.flat[0] if (values == values.flat[0]).all() else values
