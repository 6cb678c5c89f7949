"""The Keras model of a certificate that holds its own weights."""

from collections.abc import Mapping

import keras
import numpy as np

from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.layers.fixed import FixedLayer, Squash, Standardize
from keras_gibbs.layers.images import ImageFeatures
from keras_gibbs.layers.table import TableEncoder
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.exposure import exposure_of
from keras_gibbs_core.provenance import trained
from keras_gibbs_core.provenance.network import Dense, Network

_FRONT_LAYERS: dict[str, type[FixedLayer]] = {
    kind.__name__: kind for kind in (Standardize, Squash, ImageFeatures, TableEncoder)
}


def model_of(network: Network, arrays: Mapping[str, np.ndarray]) -> GibbsMLP:
    """The network in float32, with the record of its training rows from the certificate's `arrays`."""
    values = inputs = keras.Input(network.input_shape, dtype="float32", name="x")
    for transform in network.front:
        values = _FRONT_LAYERS[transform.KIND](**transform.arguments())(values)
    if len(values.shape) > 2:
        values = keras.layers.Flatten(name="flatten", dtype="float32")(values)
    if network.scaling is not None:
        values = Standardize(**network.scaling.arguments(), name="kernel_width")(values)
    *hidden, last = network.layers
    for number, layer in enumerate(hidden, 1):
        values = _dense(layer, f"hidden_{number}")(values)
    model = GibbsMLP(inputs, _dense(last, "logits")(values), name="gibbs_mlp")
    model.set_weights(network.weights())
    model.compile("adam")
    model._gibbs.columns = None if network.columns is None else list(network.columns)
    rows, groups = trained.stored_guard(arrays)
    exposure_of(model).fitted.merge(rows)
    exposure_of(model).groups.merge(groups)
    return model


def _dense(layer: Dense, name: str) -> GibbsDense:
    return GibbsDense(
        layer.kernel.shape[1],
        layer.activation,
        use_bias=layer.bias is not None,
        kernel_initializer="zeros",
        dtype="float32",
        name=name,
    )
