"""The folder that `train` fills, and what can be done with it. The commands call these."""

from keras_gibbs.runs.certifying import certify
from keras_gibbs.runs.predicting import predict
from keras_gibbs.runs.settings import Settings
from keras_gibbs.runs.training import Run, train
from keras_gibbs.runs.verifying import verify
from keras_gibbs_core.commands.terms import Terms
from keras_gibbs_core.commands.verifying import Inputs

__all__ = ["Inputs", "Run", "Settings", "Terms", "certify", "predict", "train", "verify"]
