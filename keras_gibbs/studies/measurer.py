"""Measuring a finished run from its kept weights, on a worker."""

import io
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs.datasets import Dataset
from keras_gibbs.measures.measuring import measure, sharpness_curve
from keras_gibbs.studies import worker
from keras_gibbs.studies.models import initial_model
from keras_gibbs.studies.settings import CURVE, Settings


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
        names = [name for name in wanted if name != CURVE]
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
    added = {
        "measures": record.get("measures", {}) | values,
        "undefined": record.get("undefined", {}) | series.attrs["undefined"],
    }
    return worker.Leg(settings.epochs, record=record | added | {"message": None})


def _storable(value: float) -> float | str:
    """JSON has no NaN or infinity; `float` reads their names back."""
    return value if math.isfinite(value) else str(value)
