"""What certificates need from a machine-learning framework. This version has none."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.predictors.predictor import Runner


class Framework:
    """`keras_gibbs` has a subclass that builds, loads and runs Keras models."""

    def runner(self, model: Any) -> Runner:
        return Runner(model)

    def stored_model(
        self, record: Record, arrays: Mapping[str, np.ndarray], model_file: Path | None
    ) -> Runner | None:
        """The certified model, if the certificate holds one that can be had here."""
        return None

    def prior_model(self, record: Record, arrays: Mapping[str, np.ndarray]) -> Any:
        raise ValueError("`prior_model` is a Keras model. Load the certificate with `keras_gibbs`.")

    def check_companions(
        self, path: Path, record: Record, runner: Runner | None
    ) -> tuple[list[str], list[str]]:
        """Check the model files beside a certificate. Return what was checked and what is trusted."""
        return [], ["Any model file or export beside the certificate: none was opened."]
