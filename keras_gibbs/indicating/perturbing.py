"""Whether a model's inputs can be perturbed, as the measures on the data require."""

import keras
import numpy as np

from keras_gibbs.layers.table import encoder_of
from keras_gibbs.networks.classifier import Classifier
from keras_gibbs.networks.graph import all_layers, describe
from keras_gibbs.networks.inputs import Examples
from keras_gibbs.networks.kinds import CODE_READERS

_READ_CODES = (*CODE_READERS, keras.layers.Embedding)


class NotNumeric(ValueError):
    """The model's inputs are not continuous, so they cannot be perturbed. The message says why."""


def require_floats(classifier: Classifier, data: Examples) -> None:
    """As `require_numeric`, for a measure that would lose its meaning if inputs were rounded."""
    require_numeric(classifier, data)
    if "float" not in str(classifier.dtype):
        raise NotNumeric(
            f"the measure needs floating-point inputs, and the model takes {classifier.dtype}."
        )


def require_numeric(classifier: Classifier, data: Examples) -> None:
    """Raise `NotNumeric` unless the model reads one array of quantities, with none missing."""
    for layer in all_layers(classifier.model):
        if isinstance(layer, _READ_CODES):
            raise NotNumeric(
                f"the measure needs numeric inputs, and {describe(layer)} reads codes."
            )
    if not isinstance(data.x, np.ndarray) or data.x.dtype.kind not in "biuf":
        raise NotNumeric("the measure needs a model whose input is one array of numbers.")
    if encoder := encoder_of(classifier.model):
        for name, is_category in encoder.is_category.items():
            if is_category:
                raise NotNumeric(
                    f"the measure needs numeric inputs, and column {name!r} is a category."
                )
        if np.isnan(data.x).any():
            raise NotNumeric("the measure needs every number, and the table has missing ones.")
