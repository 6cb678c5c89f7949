"""Detecting the changes to a model that make its traces stale."""

from typing import Any

import keras

from keras_gibbs.networks.graph import all_layers


class Structure:
    """Watches which layers and variables a model has, and each layer's settings.

    The values of the variables may change freely. LoRA, quantization, an added layer, a new
    activation and statistics that were adapted again are all changes.
    """

    def __init__(self) -> None:
        self._parts: list[Any] = []

    def has_changed(self, model: keras.Model) -> bool:
        """Whether the model differs from what it was at the last call. True at the first."""
        before = self._parts
        # The objects are held, since Python may give a new object the id of a dead one.
        self._parts = [type(model), *sorted(model.variables, key=id)]
        for layer in all_layers(model):
            settings = [value for name, value in vars(layer).items() if not name.startswith("_")]
            self._parts += [layer, layer.dtype_policy, *settings]
        return list(map(id, before)) != list(map(id, self._parts))
