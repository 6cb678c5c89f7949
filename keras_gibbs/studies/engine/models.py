"""A run's model. Runs that differ only in seed, rate or data share one, and compile it once."""

import functools
import itertools
import threading

import keras
import numpy as np

from keras_gibbs.models import checkpoints
from keras_gibbs.models.builders import build_mlp
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.optimizers import PathSGD
from keras_gibbs.studies.engine.convnet import build_convnet
from keras_gibbs.studies.engine.settings import LEARNING_RATES, Settings

_OPTIMIZERS = {
    "sgd": keras.optimizers.SGD,
    "momentum": functools.partial(keras.optimizers.SGD, momentum=0.9),
    "adam": keras.optimizers.Adam,
    "rmsprop": keras.optimizers.RMSprop,
    "path_sgd": PathSGD,
}


def architecture(settings: Settings) -> Settings:
    """The settings that the compiled steps depend on, with defaults for the rest."""
    kept = ("convolutions", "hidden", "activation", "use_bias", "dropout", "optimizer")
    rate = LEARNING_RATES[settings.optimizer]
    return Settings(learning_rate=rate, **{name: getattr(settings, name) for name in kept})


def initial_model(settings: Settings, shape: tuple[int, ...], classes: int) -> GibbsMLP:
    """The model as the run starts. It is valid until the next call in this thread."""
    model = _shared(architecture(settings), shape, classes, threading.get_ident())
    checkpoints.unpack(model, _initial_state(settings, shape, classes))
    model._gibbs.seed = settings.seed
    return model


def _build(settings: Settings, shape: tuple[int, ...], classes: int) -> GibbsMLP:
    optimizer = _OPTIMIZERS[settings.optimizer](settings.learning_rate)
    if settings.convolutions:
        return build_convnet(settings, shape, classes, optimizer)
    names = ("activation", "use_bias", "dropout", "seed")
    options = {name: getattr(settings, name) for name in names}
    return build_mlp(shape, settings.hidden, classes, optimizer=optimizer, **options)


@functools.lru_cache(maxsize=4)
def _shared(settings: Settings, shape: tuple[int, ...], classes: int, thread: int) -> GibbsMLP:
    """A model for each thread, since a Dask worker may train several runs at once."""
    return _build(settings, shape, classes)


@functools.lru_cache(maxsize=4)
def _initial_state(settings: Settings, shape: tuple[int, ...], classes: int) -> bytes:
    model = _build(settings, shape, classes)
    if settings.rescale:
        _rescale(model, settings.rescale, np.random.default_rng([settings.seed, 2]))
    return checkpoints.pack(model, [])


def _rescale(model: GibbsMLP, spread: float, generator: np.random.Generator) -> None:
    dense = [layer for layer in model.layers if layer.weights]
    for layer, following in itertools.pairwise(dense):
        factors = np.exp(spread * generator.standard_normal(layer.units))
        layer.set_weights([weight * factors for weight in layer.get_weights()])
        following.kernel.assign(following.kernel.numpy() / factors[:, None])
