"""The small convolutional network of a sweep."""

import keras
import numpy as np

from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.studies.engine.settings import Settings


def build_convnet(
    settings: Settings, shape: tuple[int, ...], classes: int, optimizer: keras.Optimizer
) -> GibbsMLP:
    """Stack 3 × 3 convolutions of stride 2, the hidden dense layers and the logits."""
    seeds = np.random.default_rng(settings.seed)

    def next_seed() -> int:
        return int(seeds.integers(1, 2**31 - 1))

    def options(name: str) -> dict[str, object]:
        initializer = keras.initializers.GlorotUniform(seed=next_seed())
        return {"name": name, "use_bias": settings.use_bias, "kernel_initializer": initializer}

    values = inputs = keras.Input(shape, name="x")
    if len(shape) == 2:
        values = keras.layers.Reshape((*shape, 1), name="channels")(values)
    for index, filters in enumerate(settings.convolutions, 1):
        values = keras.layers.Conv2D(
            filters, 3, 2, "same", activation=settings.activation, **options(f"conv_{index}")
        )(values)
    values = keras.layers.Flatten(name="flatten")(values)
    for index, width in enumerate(settings.hidden, 1):
        dense = GibbsDense(width, activation=settings.activation, **options(f"hidden_{index}"))
        values = dense(values)
        dropout_seed = next_seed()  # drawn either way, so that dropout changes no initial weight
        if settings.dropout:
            values = keras.layers.Dropout(settings.dropout, seed=dropout_seed)(values)
    model = GibbsMLP(inputs, GibbsDense(classes, **options("logits"))(values), name="convnet")
    model.compile(optimizer)
    return model
