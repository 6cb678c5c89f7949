"""What certificates need from a machine-learning framework. This version has none."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.predictors.kept_rows import keepers_in
from keras_gibbs_core.predictors.kinds import predictor_of
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.reach import reached_by
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.provenance.evidence import Findings
from keras_gibbs_core.provenance.network import Network
from keras_gibbs_core.provenance.trained import NetworkPredictor

Arrays = Mapping[str, np.ndarray]
Check = Callable[[Predictor], None]
# Some of the certified rows, and what the model said of them before any cut-off.
Answered = tuple[Any, Predictions]


class Framework:
    """`keras_gibbs` has a subclass that builds, stores, runs and exports Keras models."""

    def predictor(self, model: Any) -> Predictor:
        """The model, with those that it asks and that may remember rows, such as a certificate's."""
        found = predictor_of(model)
        found.inner += keepers_in(model)
        for shipped in reached_by(model, lambda each: isinstance(each, Shipped)):
            found.inner += shipped.predictor.inner or (shipped.predictor,)
        return found

    def network_predictor(self, network: Network, arrays: Arrays) -> Predictor:
        """The model of a method that trains. It knows its rows from the guard in `arrays`."""
        return NetworkPredictor(network, arrays)

    def load(self, model_file: Path, record: Record, arrays: Arrays) -> Predictor | None:
        """The model in a certificate's file, before the plan's rule. Raises VerificationError."""
        return None

    def model_bytes(
        self,
        predictor: Predictor,
        record: Record,
        arrays: Arrays,
        check: Check = lambda stored: None,
    ) -> bytes | None:
        """A model file that gives the certified answers, if this model can have one.

        `check` is shown the model as it would be loaded.
        """
        return None

    def export(
        self,
        predictor: Predictor,
        record: Record,
        path: Path,
        assets: Mapping[str, bytes],
        overwrite: bool,
        answered: Answered | None,
    ) -> None:
        raise ValueError(
            "Only a Keras model can be exported, and only by `keras_gibbs`. Use `cert.save`."
        )

    def check_companions(
        self, path: Path, record: Record, predictor: Predictor | None, x: Any, findings: Findings
    ) -> set[Path]:
        """Check the model files under `path`, and return the files and folders that were checked.

        `predictor` is the certified model and `x` some of the verifier's rows, where they exist.
        Raises VerificationError.
        """
        return set()
