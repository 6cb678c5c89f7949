"""How well will this classifier generalize? Indicators and guarantees for Keras."""

from importlib.metadata import version

from keras_gibbs import bounds, datasets
from keras_gibbs.bounds.indicators import Indicators
from keras_gibbs.building import build_mlp
from keras_gibbs.callbacks import BoundLogger
from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.model import GibbsMLP
from keras_gibbs.plotting.history import plot
from keras_gibbs.studies.sweeps import reproduce

__version__ = version("keras-gibbs")
__all__ = [
    "BoundLogger",
    "GibbsDense",
    "GibbsMLP",
    "Indicators",
    "bounds",
    "build_mlp",
    "datasets",
    "plot",
    "reproduce",
]
