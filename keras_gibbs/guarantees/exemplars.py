"""The Keras model of a certificate by compression."""

from collections.abc import Mapping

import keras
import numpy as np

from keras_gibbs.guarantees.dense import FRONT_LAYERS
from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.layers.fixed import Standardize
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs_core.provenance.compression.network import Network
from keras_gibbs_core.provenance.compression.record import CompressionRecord


def stored_model(record: CompressionRecord, arrays: Mapping[str, np.ndarray]) -> GibbsMLP:
    """A softmax layer `hidden_1` with a unit for each picked example, and `logits` without a bias."""
    network = Network.from_stored(record, arrays)
    picks, classes = network.output.shape
    layers: list[keras.Layer] = [
        FRONT_LAYERS[each.KIND](**each.arguments()) for each in network.front
    ]
    if len(record.input_shape) > 1 and not layers:
        layers.append(keras.layers.Flatten(name="flatten", dtype="float32"))
    options = {"kernel_initializer": "zeros", "dtype": "float32"}
    layers += [
        Standardize(**network.scaling.arguments(), name="kernel_width"),
        GibbsDense(picks, "softmax", name="hidden_1", **options),
        GibbsDense(classes, use_bias=False, name="logits", **options),
    ]
    values = inputs = keras.Input(record.input_shape, dtype="float32", name="x")
    for layer in layers:
        values = layer(values)
    model = GibbsMLP(inputs, values, name="gibbs_mlp")
    model.set_weights([network.kernel, network.bias, network.output])
    model.compile("adam")
    return model
