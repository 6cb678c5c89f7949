"""A column of labels, answers, groups or subgroups, by value."""

import collections
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from keras_gibbs_core.samples import containers
from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.codes import counts_of, looked_up, narrow
from keras_gibbs_core.tables.meaning import spelling

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")


def plain(value: Any) -> Any:
    """A label as a Python value, with 1.0 as 1."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def typed(names: Sequence[str]) -> tuple[Any, ...]:
    """Stored names as the values that they were written from."""
    if all(map(_WHOLE.fullmatch, names)):
        return tuple(map(int, names))
    if sorted(names) == ["False", "True"]:
        return tuple(name == "True" for name in names)
    return tuple(names)


@dataclasses.dataclass(frozen=True)
class Labels:
    """Row i holds `values[codes[i]]`, or nothing where its code is −1.

    Attributes:
        name: what messages call the column.
        is_one_hot: the values are then positions among the classes.
        is_literal: the values are a file's own, so a number among them is no position.
        is_numbered: the user's dataset numbers the values in this order, for their model.
    """

    name: str
    codes: np.ndarray
    values: tuple[Any, ...]
    is_one_hot: bool = False
    is_literal: bool = False
    is_numbered: bool = False

    @classmethod
    def of(cls, column: Any, name: str = "`y`") -> "Labels":
        """Read a value a row, or one-hot rows. Headers name the classes of one-hot rows."""
        if isinstance(column, Labels):
            return column
        if isinstance(column, Mapping) and len(column) == 1:
            (column,) = column.values()
        if column is None:
            raise ValueError(f"{name} is missing: give one label for each row.")
        table = containers.as_table(column, name)
        if table.empty:
            raise ValueError(f"{name} has no rows.")
        if table.shape[1] > 1:
            is_named = containers.has_headers(table)
            codes = _hot_positions(table.to_numpy(), name)
            return cls(name, codes, tuple(map(plain, table.columns)), is_one_hot=not is_named)
        values = table.iloc[:, 0]
        if isinstance(values.dtype, pd.CategoricalDtype):
            return cls(name, values.array.codes, tuple(map(plain, values.dtype.categories)))
        if declared := _declared(column):
            return cls(name, pd.Categorical(values, declared).codes, tuple(map(plain, declared)))
        return cls.of_values(values, name)

    @classmethod
    def of_values(cls, values: pd.Series | np.ndarray, name: str) -> "Labels":
        """A vector that is known to hold a single value a row."""
        codes, distinct = pd.factorize(values)
        return cls(name, narrow(codes, len(distinct)), tuple(map(plain, distinct.tolist())))

    @classmethod
    def of_cells(cls, cells: Cells) -> "Labels":
        """A file's column. `1` and `1.0` are one value, and all other spellings stay apart."""
        cells = cells.distinct()
        texts = cells.texts.to_pylist()
        keys = [key if _WHOLE.fullmatch(key := spelling(text)) else text for text in texts]
        if all(map(_WHOLE.fullmatch, keys)):
            texts = keys
        else:  # among codes, `250.0` and `250.00` may be two, so a claim must say if they are merged
            counts = collections.Counter(keys)
            texts = [
                key if counts[key] == 1 else text for key, text in zip(keys, texts, strict=True)
            ]
        places, distinct = pd.factorize(np.array(texts, object))
        codes = cells.by_row(places.astype(np.min_scalar_type(-len(distinct) - 1)), -1)
        return cls(f"Column {cells.name!r}", codes, typed(distinct.tolist()), is_literal=True)

    def __len__(self) -> int:
        return len(self.codes)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How many rows hold each value."""
        return counts_of(self.codes, len(self.values))

    @property
    def present(self) -> list[Any]:
        """The values that some row holds."""
        return [value for value, count in zip(self.values, self.counts, strict=True) if count]

    def complete(self, advice: str = "") -> "Labels":
        """Raise unless every row has a value."""
        if self.codes.min() < 0:
            row = int(np.argmin(self.codes))
            raise ValueError(f"{self.name} has no value in row {row} (from 0). {advice}".strip())
        return self

    def take(self, rows: np.ndarray) -> "Labels":
        return dataclasses.replace(self, codes=self.codes[rows])

    def renumbered(self, positions: Sequence[int], classes: int) -> np.ndarray:
        """Each row's entry of `positions`, in the smallest type that holds it."""
        return looked_up(narrow(np.array(positions, np.int64), classes), self.codes)


def _hot_positions(rows: np.ndarray, name: str) -> np.ndarray:
    is_hot = rows == 1
    is_one_hot = (is_hot | (rows == 0)).all(axis=1) & (is_hot.sum(axis=1) == 1)
    if not is_one_hot.all():
        row = int(np.argmin(is_one_hot))
        raise ValueError(
            f"{name} has a column a class, but row {row} is not one-hot: {rows[row]}. A guarantee "
            "on the error needs one class a row. For multi-label or soft targets, bound a `Loss`."
        )
    return is_hot.argmax(axis=1)


def _declared(column: Any) -> list[Any]:
    """The classes that a polars `Enum` or an Arrow dictionary lists, also those with no row."""
    if isinstance(column, pa.ChunkedArray | pa.Array) and pa.types.is_dictionary(column.type):
        return list(column.to_pandas().cat.categories)
    kind = getattr(column, "dtype", None)
    return list(kind.categories) if kind is not None and type(kind).__name__ == "Enum" else []
