"""The Gibbs distribution of every `GibbsDense` layer in a model."""

from collections.abc import Callable

import keras

from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs_ops.backends import Tensor


def gibbs_function(model: keras.Model) -> Callable[[Tensor], dict[str, dict[str, Tensor]]]:
    """Return a traceable function from a batch to `{layer name: its Gibbs dict}`."""
    layers = [layer for layer in model.layers if isinstance(layer, GibbsDense)]
    if not layers:
        raise ValueError(f"`{model.name}` has no GibbsDense layer.")
    feeds = keras.Model(model.inputs[0], {layer.name: layer.input for layer in layers})

    def distributions(x: Tensor) -> dict[str, dict[str, Tensor]]:
        inputs = feeds(x, training=False)
        return {layer.name: layer(inputs[layer.name], return_gibbs=True) for layer in layers}

    return distributions
