"""Measuring a finished run from its kept weights, on a worker."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs.datasets import Dataset
from keras_gibbs.measures.measuring import measure, sharpness_curve
from keras_gibbs.models.gibbs_mlp import GibbsMLP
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
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the reasons go into the record
        names = [name for name in wanted if name not in (CURVE, UNSEEN)]
        series = measure(
            model, x, y, measures=names, seed=settings.seed, initial_weights=initial, progress=False
        )
    values: dict[str, Any] = {name: _storable(value) for name, value in series.items()}
    if CURVE in wanted:
        values[CURVE] = [
            {k: _storable(v) for k, v in row.items()}
            for row in sharpness_curve(model, x, y, seed=settings.seed, progress=False).to_dict(
                "records"
            )
        ]
    if UNSEEN in wanted:
        values |= {k: _storable(v) for k, v in _unseen_errors(model, settings, data).items()}
    added = {
        "measures": record.get("measures", {}) | values,
        "undefined": record.get("undefined", {}) | series.attrs["undefined"],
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
