"""What Keras's own layers and ops do at inference. A subclass may do anything, so it is unknown."""

from typing import Any

import keras
from keras import activations, layers

from keras_gibbs.layers.answers import PixelScale

RESHAPES = (layers.Flatten, layers.Reshape)
# Layers that read their input as codes or words, not as quantities.
CODE_READERS = (
    layers.CategoryEncoding,
    layers.Hashing,
    layers.IntegerLookup,
    layers.StringLookup,
    layers.TextVectorization,
)
_IDENTITIES = (
    layers.ActivityRegularization,
    layers.AlphaDropout,
    layers.AugMix,
    layers.CutMix,
    layers.Dropout,
    layers.GaussianDropout,
    layers.GaussianNoise,
    layers.Identity,
    layers.MixUp,
    layers.RandAugment,
)
_ACTIVATION_OPS = {
    "LogSoftmax": activations.log_softmax,
    "Relu": activations.relu,
    "Sigmoid": activations.sigmoid,
    "Silu": activations.silu,
    "Softmax": activations.softmax,
    "Tanh": activations.tanh,
}


def is_stock(operation: Any) -> bool:
    """Whether the operation's class is one of Keras's own."""
    return type(operation).__module__.startswith("keras.")


def is_identity(operation: Any) -> bool:
    """Whether it returns its input at inference, as dropout, augmentation and a float cast do."""
    if not is_stock(operation):
        return type(operation) is PixelScale
    kind = type(operation).__name__
    if kind == "Cast":
        return keras.backend.is_float_dtype(operation.dtype)
    if kind.startswith("Random"):
        return isinstance(operation, keras.Layer) and not isinstance(operation, layers.RandomCrop)
    return isinstance(operation, _IDENTITIES) or activation_of(operation) is activations.linear


def activation_of(operation: Any) -> Any:
    """The function that an activation layer or op applies, or None for any other operation.

    A layer with settings of its own, such as `LeakyReLU(0.1)`, stands for itself.
    """
    if not is_stock(operation):
        return None
    if isinstance(operation, layers.Activation):
        return operation.activation
    if isinstance(operation, layers.ReLU):
        is_bent = operation.max_value is not None or operation.negative_slope or operation.threshold
        return operation if is_bent else activations.relu
    if isinstance(operation, layers.LeakyReLU | layers.ELU):
        return operation
    is_on_last_axis = getattr(operation, "axis", -1) in (-1, 1)
    return _ACTIVATION_OPS.get(type(operation).__name__) if is_on_last_axis else None
