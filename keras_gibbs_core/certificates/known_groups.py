"""A model that takes an id as a feature shows whether it was trained on those ids."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import special

from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises import ids
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import FALSE_ALARM


def check(model: Shipped, sample: Sample, labels: np.ndarray, answers: np.ndarray) -> None:
    """Raise if the groups fare worse under the next group's id than under their own.

    To a model that knows neither, two neighbouring ids are equally good.
    """
    groups, features = sample.groups, containers.column_names(sample.x) or ()
    if groups is None or model.is_recorded or model.predictor.history().groups:
        return
    for name, column in ids.id_columns(sample):
        own = Groups.of(column, may_be_blank=True)
        if name not in features or not np.array_equal(own.codes, groups.codes):
            continue
        firsts = own.first_rows()
        order = np.argsort(column.iloc[firsts].rank().to_numpy())
        following = np.roll(order, -1)[np.argsort(order)]
        renamed = _with_cells_of(sample.x, features.index(name), firsts[following][own.codes])
        others = model.predictions(model.outputs(renamed, len(sample))).answers
        losses = np.bincount(own.codes, (others != labels).astype(int) - (answers != labels))
        worse, changed = np.count_nonzero(losses > 0), np.count_nonzero(losses)
        if worse and special.bdtrc(worse - 1, changed, 0.5) < FALSE_ALARM:
            raise refusal(
                "unseen",
                f"The model answers better with each row's own {name!r} than with the next one, so it "
                "was trained on other rows of these same groups.",
                "Split by group, and train again",
            )


def _with_cells_of(x: Any, place: int, rows: np.ndarray) -> Any:
    """A frame in which one column holds the cells of other `rows`."""
    frame = nw.from_native(x, eager_only=True)
    return frame.with_columns(frame[:, place][rows]).to_native()
