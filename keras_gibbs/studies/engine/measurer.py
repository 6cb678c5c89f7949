"""Measuring a finished run from its kept weights, on a worker."""

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs.datasets import Dataset
from keras_gibbs.measures.measuring import sharpness_curve, wanted_measures
from keras_gibbs.measures.subject import Subject
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.classifier import classifier_of
from keras_gibbs.studies.engine import worker
from keras_gibbs.studies.engine.models import initial_model
from keras_gibbs.studies.engine.settings import CURVE, UNSEEN, Settings


def measure_run(
    settings: Settings,
    data_id: str,
    data: Dataset | None,
    weights: bytes,
    record: dict[str, Any],
    wanted: Sequence[str],
) -> worker.Leg | None:
    """Add the wanted measures, taken without the confusion set, to the run's record."""
    data = worker.held_data(data_id, data)
    if data is None:
        return None
    model = initial_model(settings, data.input_shape, data.num_classes)
    initial = model.get_weights()
    with np.load(io.BytesIO(weights), allow_pickle=False) as stored:
        model.set_weights(list(stored.values()))
    x, y = (part[: len(part) - settings.confusion] for part in worker.training_set(settings, data))
    classifier = classifier_of(model)
    subject = Subject(
        classifier, classifier.examples(x, y), settings.seed, False, initial_weights=initial
    )
    names = [name for name in wanted if name not in (CURVE, UNSEEN)]
    found, undefined = subject.values(wanted_measures(names, has_init=True))
    values: dict[str, Any] = {name: _storable(float(value)) for name, value in found.items()}
    if CURVE in wanted:
        curve = sharpness_curve(model, x, y, seed=settings.seed, progress=False).to_dict("records")
        values[CURVE] = [{k: _storable(v) for k, v in row.items()} for row in curve]
    if UNSEEN in wanted:
        values |= {k: _storable(v) for k, v in _unseen_errors(model, settings, data).items()}
    added = {
        "measures": record.get("measures", {}) | values,
        "undefined": record.get("undefined", {}) | undefined,
    }
    return worker.Leg(settings.epochs, record=record | added | {"message": None})


def _unseen_errors(model: GibbsMLP, settings: Settings, data: Dataset) -> dict[str, float]:
    """The error on the training rows that the run left out, and on those with the test rows."""
    rows = worker.unused_rows(settings, data)
    tested = len(data.y_test)
    unused_error = math.nan
    wrong = tested * model.indicators(data.x_test, data.y_test).error
    if len(rows):
        unused_error = model.indicators(data.x_train[rows], data.y_train[rows]).error
        wrong += len(rows) * unused_error
    return {
        UNSEEN: wrong / (tested + len(rows)),
        "unused_error": unused_error,
        "unused_rows": len(rows),
        "test_rows": tested,
    }


def _storable(value: float) -> float | str:
    """JSON has no NaN or infinity; `float` reads their names back."""
    return value if math.isfinite(value) else str(value)
