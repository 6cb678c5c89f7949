"""Searching the list of settings for the lowest bound."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core import bounds
from keras_gibbs_core.claims.plan import Plan
from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.provenance.compression import search, settings
from keras_gibbs_core.provenance.compression.inputs import Rows
from keras_gibbs_core.provenance.compression.provenance import training_of
from keras_gibbs_core.provenance.network import MAX_IMAGE_SIDE, finite_numbers
from keras_gibbs_core.provenance.trained import Training
from keras_gibbs_core.samples.sample import Sample

Features = str | Sequence[str] | None
# The picks are held several times over in float64, so this many of their values take about 2 GB.
MAX_PICKED_VALUES = 1 << 26


def check_inputs(x: Any, columns: TableEncoding | None, features: Features) -> None:
    """Raise a ValueError unless `train` can take these rows."""
    if columns is None:
        _check_width(finite_numbers(x).shape, _kinds(features))
    elif features is not None:
        raise ValueError("`features` is for images, and `x` is a table.")


def _kinds(features: Features) -> Sequence[str]:
    return () if features is None else ImageTransform(features).kinds


def train(
    sample: Sample,
    labels: np.ndarray,
    plan: Plan,
    columns: TableEncoding | None,
    features: Features,
    report: Callable[[float, float], None] = lambda done, bound: None,
) -> tuple[Training, pd.DataFrame]:
    """Return the best run, and its `picks`, `errors` and `error_bound` at each stopping `round`.

    Those bounds hold together. `report` is told the share of the search that is done, and an
    estimate of the bound so far.
    """
    kinds = _kinds(features)
    x: Any = sample.x if columns else finite_numbers(sample.x)
    rows = Rows.of(x, columns, kinds, labels, len(plan.classes), sample)
    share = plan.delta / plan.compared / settings.list_length(rows.kind, len(rows))
    run = search.search(
        rows, lambda now: report(now.done, bounds.compression(now.size, now.rows, delta=share))
    )
    rounds = pd.DataFrame(
        {
            "round": stop.model.rounds,
            "picks": len(stop.model.picks),
            "errors": stop.errors,
            "error_bound": bounds.compression(stop.size, len(rows), delta=share),
        }
        for stop in run.stops
    )
    shape = (len(columns.names),) if columns else x.shape[1:]
    return training_of(rows, run.best.model, run.setting, shape, len(sample)), rounds


def _check_width(shape: tuple[int, ...], kinds: Sequence[str]) -> None:
    width = math.prod(shape[1:])
    if kinds:
        if (
            len(shape) not in (3, 4)
            or not 2 <= min(shape[1:3]) <= max(shape[1:3]) <= MAX_IMAGE_SIDE
        ):
            raise ValueError(
                "`features` needs images of shape (height, width) or (height, width, channels). "
                f"Received: examples of shape {shape[1:]}."
            )
        width = ImageTransform(kinds).transform(np.zeros((1, *shape[1:])), np).shape[1]
    picks = min(shape[0], settings.MAX_PICKS) if shape else 0
    if width * picks > MAX_PICKED_VALUES:
        raise ValueError(
            f"An example has {width:,} values, and compression may pick {picks:,} of them, which "
            f"would take about {32e-9 * width * picks:.0f} GB. Pass features='gradients' or 'dct', "
            "smaller images, or an encoder's embeddings."
        )
