"""What pandas's indexes say of the rows: their ids, their former order and how they pair."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.errors import PremiseError
from keras_gibbs_core.samples.containers import MOST_INPUTS, column_names


def _indexed(values: Sequence[Any]) -> Iterator[pd.DataFrame | pd.Series]:
    """The values, or those of their several inputs, that have an index."""
    for value in values:
        if isinstance(value, pd.DataFrame | pd.Series):
            yield value
        elif isinstance(value, Mapping):
            yield from _indexed(list(value.values()))
        elif isinstance(value, list | tuple) and len(value) <= MOST_INPUTS:
            yield from (part for part in value if isinstance(part, pd.DataFrame))


def index_columns(*values: Any) -> pd.DataFrame | None:
    """The levels of the first index that does more than number its rows. It may hold an id."""
    for value in _indexed(values):
        found = {}
        for number in range(value.index.nlevels):
            level = value.index.get_level_values(number)
            if not level.name and level.dtype.kind in "iu" and level.is_unique:
                continue
            is_time = isinstance(level, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
            name = str(level.name or ("time" if is_time else f"index level {number}"))
            if name not in (column_names(value) or ()):
                found[name] = level
        if found:
            return pd.DataFrame(found)
    return None


def former_places(*values: Any) -> np.ndarray | None:
    """The first index of unsorted integers. Shuffling a frame leaves its order there."""
    for index in (each.index for each in _indexed(values)):
        is_whole = index.dtype.kind in "iu" and not index.hasnans
        if is_whole and not index.is_monotonic_increasing:
            return index.to_numpy(np.int64)
    return None


def refuse_misaligned(**columns: Any) -> None:
    """Rows are paired by position. Raise where pandas's indexes would pair them otherwise."""
    indexes = [(name, part.index) for name, value in columns.items() for part in _indexed([value])]
    orders: list[tuple[str, pd.Index]] = []
    for name, index in indexes:
        if any(index.equals(other) for _, other in orders):
            continue
        for first, other in orders:
            if len(index) == len(other) and _pair_otherwise(index, other):
                subject = f"The parts of `{name}`" if first == name else f"`{first}` and `{name}`"
                raise PremiseError(
                    f"{subject} have the same index in different orders, so it "
                    "is unclear which rows belong together. Put them in one order with `reindex`, "
                    "or pass `.to_numpy()` to pair them by position."
                )
        orders.append((name, index))


def _pair_otherwise(first: pd.Index, second: pd.Index) -> bool:
    """pandas's own 0, 1, ... name no rows, unless the other index holds just those numbers too."""
    if first.nlevels != second.nlevels:  # `groupby.apply` and `concat` put their keys in front
        levels = min(first.nlevels, second.nlevels)
        first, second = (
            each.droplevel([*range(each.nlevels - levels)]) for each in (first, second)
        )
        if not (first.is_unique and second.is_unique):
            return False
    is_default = any(each.equals(pd.RangeIndex(len(each))) for each in (first, second))
    first, second = first.to_flat_index(), second.to_flat_index()
    if pd.api.types.is_numeric_dtype(first) != pd.api.types.is_numeric_dtype(second):
        first, second = first.map(str), second.map(str)  # one of them has been through a file
    if first.equals(second):
        return False
    is_shared = first.isin(second)
    return bool(is_shared.all() and second.isin(first).all() if is_default else is_shared.any())
