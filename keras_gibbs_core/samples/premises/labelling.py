"""Rows with a label that differ from those without, as when only flagged rows were looked at."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.serials import is_related
from keras_gibbs_core.samples.premises.traits import MOST_ROWS, Trait
from keras_gibbs_core.samples.sample import Sample

_FALSE_ALARM = 1e-3
_MOST_COLUMNS = 100
_REMEDY = (
    "Draw rows at random from all of them, without regard to the model's answers, and pass those, "
    "each with its label. If they were drawn at random within strata, name those with `sampled_by=` "
    "(--sampled-by) in `certify_predictions`. Or let `plan_audit` (keras-gibbs audit) choose the rows"
)


def check_features(sample: Sample) -> None:
    """Before there is a model, its features stand in for its answers."""
    if not isinstance(sample.unlabelled_x, pd.DataFrame) or sample.is_recorded:
        return
    names = sample.x.columns[:: -(-sample.x.shape[1] // _MOST_COLUMNS)]
    columns = {}
    for name in names:
        both = pd.concat([_thinned(sample.x[name]), _thinned(sample.unlabelled_x[name])])
        block = hashing.column_block(both, name)
        columns[f"values of {name!r}"] = Trait(name, block.values[:, 0], block.is_text)
    _check(columns, len(_thinned(sample.labels.codes)))


def check_outputs(
    labelled: Mapping[str, np.ndarray], unlabelled: Mapping[str, np.ndarray], checks: int = 1
) -> None:
    """Compare what the model says about each kind of row. Whole numbers are classes.

    `checks` is how many such comparisons share the chance of a false alarm.
    """
    columns = {}
    for name, values in labelled.items():
        both = np.concatenate([_thinned(values), _thinned(unlabelled[name])])
        columns[name] = Trait(name, both, is_text=both.dtype.kind != "f")
    _check(columns, len(_thinned(values)), checks)


def _thinned(values: np.ndarray) -> np.ndarray:
    return values[:: -(-len(values) // MOST_ROWS)]


def _check(columns: Mapping[str, Trait], labelled: int, checks: int = 1) -> None:
    for name, column in columns.items():
        has_label = Trait("", np.arange(len(column.values)) < labelled, is_text=True)
        if is_related(column, has_label, _FALSE_ALARM / len(columns) / checks):
            raise refusal(
                "labelled_at_random",
                f"The rows with a label have other {name} than those without, so they are no random "
                "sample.",
                _REMEDY,
            )
