"""Keras as the framework that builds, stores, runs and exports a certificate's model."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.guarantees import companions
from keras_gibbs.guarantees.models import model_of
from keras_gibbs.guarantees.predictor import KerasPredictor
from keras_gibbs.layers.dense import is_users_code
from keras_gibbs.networks import archive, overhearing, rows
from keras_gibbs.networks.exposure import exposure_of
from keras_gibbs.networks.graph import all_layers, computed_types
from keras_gibbs.networks.inputs import declared_inputs
from keras_gibbs.serving import saved_model
from keras_gibbs.serving.model_file import original_model, shipped_bytes
from keras_gibbs.serving.trial import Trial
from keras_gibbs_core.certificates.framework import Answered, Arrays, Check, Framework
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.certificates.storage import cutoff_rows
from keras_gibbs_core.predictors.classes import predictions_of
from keras_gibbs_core.predictors.predictions import Predictions
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.reach import reached_by
from keras_gibbs_core.provenance.evidence import Findings
from keras_gibbs_core.provenance.network import Network
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.classes import Classes

_MOST_CELLS = 1 << 25
_MADE_UP_ROWS, _MADE_UP_LENGTH = 16, 32


class KerasFramework(Framework):
    def predictor(self, model: Any) -> Predictor:
        if KerasPredictor.takes(model):
            return KerasPredictor(model)
        found = super().predictor(model)
        known = {id(each.model) for each in found.inner}
        reached = reached_by(model, KerasPredictor.takes)
        found.inner += tuple(KerasPredictor(each) for each in reached if id(each) not in known)
        found.listening = overhearing.listening
        return found

    def network_predictor(self, network: Network, arrays: Arrays) -> Predictor:
        return KerasPredictor(model_of(network, arrays))

    def load(self, model_file: Path, record: Record, arrays: Arrays) -> Predictor | None:
        """A model with layers that this process lacks is left out, so the rest can still be read."""
        try:
            model = original_model(archive.load_model(model_file))
        except ValueError as error:
            warnings.warn(f"The certificate is loaded without its model. {error}", stacklevel=4)
            return None
        # The rows that chose the cut-off have no bearing on the model without it.
        exposure = exposure_of(model)
        exposure.chosen_on = exposure.chosen_on.without_stored(cutoff_rows(arrays))
        return KerasPredictor(model)

    def model_bytes(
        self,
        predictor: Predictor,
        record: Record,
        arrays: Arrays,
        check: Check = lambda stored: None,
    ) -> bytes | None:
        if not isinstance(predictor, KerasPredictor):
            return None
        stated = record.model
        content = shipped_bytes(
            predictor.model,
            record.plan,
            stated.from_logits,
            stated.pixels,
            cutoff_rows(arrays),
            lambda copy: check(KerasPredictor(copy)),
            stated.columns,
        )
        if content is None:
            warnings.warn(
                f"`{predictor.model.name}` cannot be stored in a file that loads safely and gives "
                "the certified answers, so the certificate is saved without it. `verify` then needs "
                "it as `model=`.",
                stacklevel=4,
            )
        return content

    def export(
        self,
        predictor: Predictor,
        record: Record,
        path: Path,
        assets: Mapping[str, bytes],
        overwrite: bool,
        answered: Answered | None,
    ) -> None:
        if not isinstance(predictor, KerasPredictor):
            raise ValueError("Only a Keras model can be exported. Use `cert.save`.")
        trial = answered and _trial(predictor, *answered)
        if not trial and predictor.encoding is None:
            _refuse_untried(predictor.model)
            trial = _made_up_trial(predictor, record)
        saved_model.export(
            predictor.model,
            path,
            assets=assets,
            overwrite=overwrite,
            plan=record.plan,
            from_logits=record.model.from_logits,
            pixels=record.model.pixels,
            trial=trial,
        )

    def check_companions(
        self, path: Path, record: Record, predictor: Predictor | None, x: Any, findings: Findings
    ) -> set[Path]:
        return companions.check(path, record, predictor, x, findings)


def _trial(predictor: KerasPredictor, x: Any, said: Predictions) -> Trial | None:
    """None for a table, whose export takes the rows in another form."""
    if predictor.encoding is not None:
        return None
    if containers.is_sparse(x):  # an export takes them only with their zeros
        some = slice(None, None, 1 + x.shape[0] * x.shape[1] // _MOST_CELLS)
        x, said = x[some].toarray(), said.take(some)
    inputs = rows.arrays_of(predictor.inputs(x))
    return Trial.of([_as_bytes(each) if rows.is_text(each) else each for each in inputs], said)


def _made_up_trial(predictor: KerasPredictor, record: Record) -> Trial | None:
    """A loaded certificate has no rows. Random ones still show an export that computes otherwise."""
    generator = np.random.default_rng(0)
    largest = 255 if record.model.pixels == "0 to 255" else 1
    inputs = []
    for tensor in declared_inputs(predictor.model):
        if tensor.dtype == "string":
            return None
        shape = [_MADE_UP_ROWS, *(size or _MADE_UP_LENGTH for size in tensor.shape[1:])]
        values = largest * generator.random(shape, np.float32)
        inputs.append((values if "float" in tensor.dtype else values.round()).astype(tensor.dtype))
    x = inputs[0] if len(inputs) == 1 else dict(zip(predictor.input_names, inputs, strict=False))
    try:
        outputs = predictor.call(x, record.model.from_logits, True)
        return _trial(predictor, x, predictions_of(outputs, Classes.numbered(outputs.width)))
    except Exception:  # the model's own layers may raise anything for such rows
        return None


def _as_bytes(texts: np.ndarray) -> np.ndarray:
    encoded = [text.encode() if isinstance(text, str) else text for text in texts.flat]
    return np.array(encoded, bytes).reshape(texts.shape)


def _refuse_untried(model: keras.Model) -> None:
    """Raise if an export would compute otherwise than the model, with no rows to show the effect."""
    layers, inputs = all_layers(model), declared_inputs(model)
    causes = {
        "a step in half precision": any("float16" in each for each in computed_types(model)),
        "a layer of your own": any(is_users_code(type(each)) for each in layers),
        "a sparse input": any(each.sparse for each in inputs),
        "an input of float64": any(each.dtype == "float64" for each in inputs),
    }
    if cause := next(filter(causes.get, causes), None):
        raise ValueError(
            f"The model has {cause}, so its export may give other answers. That can be tried only on "
            "rows that were certified in this process. Certify again, and export at once."
        )


KERAS = KerasFramework()
