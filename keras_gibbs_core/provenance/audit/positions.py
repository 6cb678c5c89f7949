"""An audit names rows by position. These checks keep pandas's indexes from naming other rows."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.provenance.audit.names import NO_LABEL, Matched, matched
from keras_gibbs_core.provenance.audit.pool import Columns, Pool
from keras_gibbs_core.samples.labels import Labels

_NAME_THEM = (
    "Name each that is a true class with `other_classes=` (--other-class), and correct or empty the "
    "rest. Then certify again: the draw and the labels stay valid."
)


def labels_by_row(
    pool: Pool, rows: np.ndarray, labels: Any, other_classes: Sequence[Any]
) -> Matched:
    """The class of each row of the pool, from the labels of the drawn `rows`."""
    given = _as_series(labels)
    keys = given.index
    could_be_reset = len(keys) > 0 and keys.isin(range(len(rows))).all()
    if isinstance(labels, pd.Series) and could_be_reset and list(labels.index) != list(rows):
        raise ValueError(
            "The index of the labels may only number them from 0, and not give their positions "
            "in the pool. Pass a dict, as in dict(zip(rows, labels))."
        )
    if not (is_drawn := keys.isin(rows)).all():
        raise ValueError(
            f"A label is under {keys[~is_drawn].tolist()[0]!r}, which is not the position of a "
            "drawn row. Pass the labels of the drawn rows alone, each under the number that "
            "`draw` gave, and not under its id."
        )
    if not keys.is_unique:
        raise ValueError(f"Row {keys[keys.duplicated()][0]} has two labels. Keep one.")
    found = np.full(len(pool), NO_LABEL, np.int32)
    if given.empty:
        return Matched(found)
    drawn = matched(pool.plan, Labels.of(given, "`labels`"), _NAME_THEM, other_classes)
    found[keys.to_numpy(int)] = drawn.positions
    return dataclasses.replace(drawn, positions=found)


def _as_series(labels: Any) -> pd.Series:
    """Without the entries that are missing or masked."""
    if not isinstance(labels, pd.Series | Mapping):
        raise ValueError(
            "Expected the labels as a Series or dict from each drawn position to its label, as "
            f"in dict(zip(rows, labels)). Received: {type(labels).__name__}."
        )
    pairs = [(row, label) for row, label in labels.items() if not np.ma.is_masked(label)]
    for row, label in pairs:
        if pd.api.types.is_list_like(label):
            raise ValueError(f"The label of row {row} must be one class. Received: {label!r:.60}.")
    values = [label.item() if hasattr(label, "item") else label for _, label in pairs]
    return pd.Series(values, [row for row, _ in pairs], object).dropna()


def refuse_other_numbers(given: Columns) -> None:
    """`draw` gives positions, and `truth[row]` would look them up in such an index."""
    for name, value in vars(given).items():
        for column in value.values() if isinstance(value, Mapping) else [value]:
            if not isinstance(column, pd.Series | pd.DataFrame):
                continue
            index = column.index.get_level_values(0).to_numpy()
            kind = pd.api.types.infer_dtype(index)
            has_numbers = "integer" in kind or kind == "floating"
            if has_numbers and not np.array_equal(index, np.arange(len(index))):
                raise ValueError(
                    f"The index of `{name}` holds other numbers than 0, 1, ... in order. An audit "
                    "names rows by position, so looking them up would find other rows. Call "
                    "`reset_index(drop=True)` on the whole table first."
                )
