"""How well will this classifier generalize? Indicators and guarantees for Keras."""

from importlib.metadata import version

from keras_gibbs import _backend  # noqa: F401  (first, since it imports Keras)

# isort: split
from keras_gibbs import bounds, datasets, optimizers
from keras_gibbs.convert.from_keras import from_keras, from_weights
from keras_gibbs.convert.from_torch import from_torch
from keras_gibbs.guarantees.checking import load_certificate, verify
from keras_gibbs.guarantees.compression import train_compressed
from keras_gibbs.guarantees.holdout import certify_holdout
from keras_gibbs.guarantees.pac_bayes import train_certified
from keras_gibbs.guarantees.replay import train_replayable
from keras_gibbs.indicating.distributions import gibbs
from keras_gibbs.indicating.logger import BoundLogger
from keras_gibbs.indicating.means import indicators
from keras_gibbs.layers.dense import GibbsDense
from keras_gibbs.measures.measuring import measure, sharpness_curve
from keras_gibbs.measures.ranking import rank
from keras_gibbs.models.builders import build_mlp, build_table_mlp
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.plotting.gibbs import plot_gibbs
from keras_gibbs.plotting.history import plot
from keras_gibbs.serving.any_model import export
from keras_gibbs.studies.sweeps import reproduce, sweep
from keras_gibbs_core import (
    Audit,
    Certificate,
    Loss,
    Monitor,
    PremiseError,
    SeenDataError,
    Verification,
    VerificationError,
    certify_predictions,
    load_audit,
    plan_audit,
)
from keras_gibbs_core.bounds.indicators import Indicators

__version__ = version("keras-gibbs")
__all__ = [
    "Audit",
    "BoundLogger",
    "Certificate",
    "GibbsDense",
    "GibbsMLP",
    "Indicators",
    "Loss",
    "Monitor",
    "PremiseError",
    "SeenDataError",
    "Verification",
    "VerificationError",
    "bounds",
    "build_mlp",
    "build_table_mlp",
    "certify_holdout",
    "certify_predictions",
    "datasets",
    "export",
    "from_keras",
    "from_torch",
    "from_weights",
    "gibbs",
    "indicators",
    "load_audit",
    "load_certificate",
    "measure",
    "optimizers",
    "plan_audit",
    "plot",
    "plot_gibbs",
    "rank",
    "reproduce",
    "sharpness_curve",
    "sweep",
    "train_certified",
    "train_compressed",
    "train_replayable",
    "verify",
]
