"""Keras as the framework of certificates: the model that each method's record stands for."""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.guarantees import companions, dense, exemplars
from keras_gibbs.guarantees.runner import KerasRunner
from keras_gibbs.models.gibbs_mlp import GibbsMLP, load_model
from keras_gibbs.networks.exposure import exposure_of
from keras_gibbs_core.certificates import guard
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.predictors.predictor import Runner

# For each method that holds its own weights, the model that they make.
_BUILDERS: dict[str, Callable[[Any, Mapping[str, np.ndarray]], GibbsMLP]] = {
    "compression": exemplars.stored_model,
    "data_free": dense.stored_model,
    "learned": dense.stored_model,
}


class KerasFramework(Framework):
    def runner(self, model: Any) -> Runner:
        return KerasRunner(model) if isinstance(model, keras.Model) else Runner(model)

    def stored_model(
        self, record: Record, arrays: Mapping[str, np.ndarray], model_file: Path | None
    ) -> Runner | None:
        if record.method in _BUILDERS:
            model = _BUILDERS[record.method](record, arrays)
            return KerasRunner(knowing_its_rows(model, record, arrays))
        if model_file is None:
            return None
        try:
            return KerasRunner(load_model(model_file))
        except ValueError as error:
            warnings.warn(f"The certificate is loaded without its model. {error}", stacklevel=4)
            return None

    def prior_model(self, record: Record, arrays: Mapping[str, np.ndarray]) -> GibbsMLP:
        return knowing_its_rows(dense.stored_model(record, arrays, "prior"), record, arrays)

    def check_companions(
        self, path: Path, record: Record, runner: Runner | None
    ) -> tuple[list[str], list[str]]:
        return companions.check(path, record, runner)


def knowing_its_rows(model: GibbsMLP, record: Record, arrays: Mapping[str, np.ndarray]) -> GibbsMLP:
    """The model, made to refuse its certificate's rows as held-out ones."""
    exposure_of(model).fitted.merge(guard.stored_sketch(record, arrays))
    return model


KERAS = KerasFramework()
