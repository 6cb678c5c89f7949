"""A model that takes an id as a feature shows whether it was trained on those ids."""

import re
from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.samples.seen import FALSE_ALARM

_HEAD = 200
# A whole number or a code. Any other value may be a text or a measurement that a model rightly reads.
_CODE = re.compile(r"-?\d+(\.0)?|(?=.*\d)[\w-]{1,64}")


def check(model: Shipped, sample: Sample, labels: np.ndarray, answers: np.ndarray) -> None:
    """Raise if the groups fare worse under the next group's id than under their own.

    To a model that knows neither, two neighbouring ids are equally good.
    """
    groups, rows = sample.groups, len(sample)
    if groups is None or groups.count == rows:
        return
    if model.is_recorded or model.predictor.history().groups:
        return
    renaming = _Renaming(groups)
    renamed = containers.map_inputs(renaming.of_input, sample.x, rows)
    if not renaming.has_found_one:
        return
    others = model.predictions(model.outputs(renamed, rows)).answers
    losses = np.bincount(groups.codes, (others != labels).astype(int) - (answers != labels))
    worse, changed = np.count_nonzero(losses > 0), np.count_nonzero(losses)
    if worse and special.bdtrc(worse - 1, changed, 0.5) < FALSE_ALARM:
        raise refusal(
            "unseen",
            "The model answers better with each group's own id than with the next group's, so it was "
            "trained on other rows of these same groups.",
            "Split by group, and train again",
        )


class _Renaming:
    """Copies an input, with the next group's id in each column that holds the groups' ids."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self.has_found_one = False

    def of_input(self, x: Any) -> Any:
        if containers.is_frame(x):
            frame = nw.from_native(x, eager_only=True)
            for place, name in enumerate(frame.columns):
                if (rows := self._sources(containers.column_at(x, place), str(name))) is not None:
                    frame = frame.with_columns(frame[:, place][rows])
            return frame.to_native()
        if isinstance(x, list) and isinstance(x[0], Mapping):
            for name in x[0]:
                cells = pd.Series([record.get(name) for record in x])
                if (rows := self._sources(cells, str(name))) is not None:
                    x = [{**record, name: cells[at]} for record, at in zip(x, rows, strict=True)]
            return x
        if isinstance(x, np.ndarray) and x.ndim == 2:
            return self._of_matrix(x)
        if len(getattr(x, "shape", ())) != 1:
            return x
        column = containers.as_plain(x)
        rows = None if isinstance(column, pd.DataFrame) else self._sources(pd.Series(column), "")
        return x if rows is None else containers.take(x, rows, len(rows))

    def _of_matrix(self, x: np.ndarray) -> np.ndarray:
        codes = self._groups.codes
        firsts = self._groups.first_rows()[codes]
        repeats = np.flatnonzero(firsts != np.arange(len(codes)))[:_HEAD]
        for place in np.flatnonzero((x[repeats] == x[firsts[repeats]]).all(axis=0)):
            if (rows := self._sources(pd.Series(x[:, place]), "")) is not None:
                x = x.copy()
                x[:, place] = x[rows, place]
        return x

    def _sources(self, column: pd.Series, name: str) -> np.ndarray | None:
        """If the column holds the groups' ids, a row with the next one for each row."""
        codes, head = self._groups.codes, column.iloc[:_HEAD]
        if not (names.is_id(name) or all(_CODE.fullmatch(str(cell)) for cell in head)):
            return None
        if not np.array_equal(pd.factorize(column)[0], codes):
            return None
        self.has_found_one = True
        firsts = self._groups.first_rows()
        order = np.argsort(pd.factorize(column.iloc[firsts], sort=True)[0])
        following = np.roll(order, -1)[np.argsort(order)]
        return firsts[following][codes]
