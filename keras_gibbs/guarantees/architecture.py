"""Reading the `Architecture` of a PAC-Bayes certificate from a Keras network."""

import warnings
from typing import Any

import keras
import numpy as np
from keras import layers

from keras_gibbs.layers.fixed import Standardize
from keras_gibbs.layers.images import ImageFeatures
from keras_gibbs.layers.table import TableEncoder
from keras_gibbs.networks.graph import chain, describe
from keras_gibbs.networks.inputs import declared_inputs
from keras_gibbs.networks.kinds import RESHAPES, activation_of, is_identity
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.pac_bayes.architecture import Architecture

_STATISTICS = (Standardize, layers.Rescaling, layers.Normalization, layers.BatchNormalization)


def architecture_of(model: keras.Model) -> Architecture:
    """Take shapes and activations from a model: no weight, initializer or statistic."""
    front: list[Transform] = []
    dense: list[tuple[int, str]] = []
    biases = []
    for layer in chain(model):
        if is_identity(layer):
            continue
        if isinstance(layer, layers.Dense):
            if len(layer.input.shape) != 2:
                raise ValueError(
                    f"{describe(layer)} shares its weights between positions. Flatten first."
                )
            dense.append((layer.units, _activation_name(layer.activation)))
            biases.append(layer.use_bias)
        elif (activation := activation_of(layer)) and dense and dense[-1][1] == "linear":
            dense[-1] = dense[-1][0], _activation_name(activation)
        elif isinstance(layer, ImageFeatures | TableEncoder) and not dense:
            front.append(layer.function)
        elif isinstance(layer, _STATISTICS):
            warnings.warn(
                f"{describe(layer)} is left out: the new network scales its own inputs.",
                stacklevel=3,
            )
        elif not isinstance(layer, RESHAPES):
            raise ValueError(
                f"`train_certified` trains dense networks, and cannot copy {describe(layer)}. "
                "`certify_holdout` takes any classifier."
            )
    if not dense or not declared_inputs(model):
        raise ValueError(f"`{model.name}` needs a keras.Input and a dense layer.")
    shape = tuple(model.inputs[0].shape[1:])
    return Architecture(shape, tuple(front), tuple(dense[:-1]), max(2, dense[-1][0]), any(biases))


def _activation_name(activation: Any) -> str:
    """The name of a function of `keras.activations`, or of the closest one to an activation layer."""
    if not isinstance(activation, keras.Layer):
        name = getattr(activation, "__name__", "")
        is_stock = getattr(keras.activations, name, None) is activation
        return name if is_stock else f"the custom {activation}"
    is_relu = isinstance(activation, layers.ReLU)
    if is_relu and (activation.max_value is not None or activation.threshold):
        return "a ReLU with a maximum or a threshold"
    if isinstance(activation, layers.ELU):
        name, setting, fixed = "elu", "alpha", 1.0
    else:
        name, setting, fixed = "leaky_relu", "negative_slope", 0.2
    if not np.isclose(getattr(activation, setting), fixed):
        warnings.warn(
            f"{describe(activation)} gets {setting}={fixed:g} in the new network, the only value "
            "that a certificate can record.",
            stacklevel=4,
        )
    return name
