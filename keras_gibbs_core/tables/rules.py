"""A DataFrame's raw cells as the numbers and words that a model encodes."""

import collections
import dataclasses
import string
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.tables.cells import Cells
from keras_gibbs_core.tables.kinds import warn_of_ids
from keras_gibbs_core.tables.meaning import (
    SPACES,
    USUAL_MISSING,
    Meaning,
    released_word,
    word,
)
from keras_gibbs_core.tables.numbers import LARGEST, Numbers, stands_for_missing
from keras_gibbs_core.tables.options import key


@dataclasses.dataclass(frozen=True)
class CellRules:
    """Turns a column's cells into words or numbers, as a `Meaning` says.

    In format 1 the reader gave cells part of their meaning. `is_literal` marks a model of that
    format whose training rows never went through the reader.
    """

    meaning: Meaning
    is_literal: bool = False

    @classmethod
    def of_format_1(cls, vocabularies: Sequence[Sequence[str] | None]) -> "CellRules":
        """A word that the reader would not have let through shows that no reader was used."""
        words = [entry for vocabulary in vocabularies for entry in vocabulary or ()]
        is_literal = any(entry in USUAL_MISSING or entry != entry.strip() for entry in words)
        return cls(Meaning(version=1), is_literal)

    @property
    def spaces(self) -> str:
        """The characters that do not count at either end of a category."""
        return string.whitespace if self.is_literal else SPACES

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """The words that mean missing in a column of categories."""
        if self.meaning.version == 1:
            return frozenset() if self.is_literal else USUAL_MISSING
        return frozenset(map(word, self.meaning.missing))

    def words(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Each row's index into a list of words. The last is "", for missing, and its index −1."""
        rows, distinct = pd.factorize(column)
        if self.meaning.version == 1:
            words = [released_word(value, self.spaces) for value in distinct.tolist()]
        else:
            # As a Python float, 0.1 in float32 would be spelt 0.10000000149.
            values = np.asarray(distinct) if distinct.dtype.kind == "f" else distinct.tolist()
            words = [word(value) for value in values]
        return rows, ["" if entry in self.missing_words else entry for entry in [*words, ""]]

    def numbers(self, column: pd.Series, name: str) -> np.ndarray:
        """The column in float32, with NaN for missing. Equal values have equal bytes."""
        if column.dtype.kind in "iufb":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            values = self._spelt_numbers(column, name)
        values = np.where(stands_for_missing(values, self.meaning), np.nan, values)
        if (too_large := np.abs(values) > LARGEST).any():
            row = int(np.argmax(too_large))
            raise ValueError(
                f"Column {name!r} must be finite and below 1e30. Row {row} has {values[row]}."
            )
        return np.where(np.isnan(values), np.float32("nan"), values.astype(np.float32) + 0)

    def _spelt_numbers(self, column: pd.Series, name: str) -> np.ndarray:
        numbers = Numbers(Cells.of(name, column.index, column), self.meaning.missing)
        values = numbers.read(self.meaning.decimal)
        if np.isnan(values).any():
            raise ValueError(
                f"Column {name!r} must hold numbers, with {self.meaning.decimal!r} as the decimal "
                f"mark, but {numbers.cells.example(np.isnan(values))}."
            )
        return numbers.cells.by_row(values, np.nan)


def column_kinds(table: pd.DataFrame) -> dict[str, bool]:
    """Whether each column holds categories, as all do that are not of a numeric type."""
    kinds = {str(name): dtype.kind not in "iuf" for name, dtype in table.dtypes.items()}
    for name, dtype in table.dtypes.items():
        if dtype.kind in "mM":
            raise ValueError(
                f"Column {name!r} holds dates or times. Drop it, or turn it into numbers."
            )
    warn_of_ids(table)
    return kinds


def select_columns(table: Any, names: Sequence[str]) -> list[pd.Series]:
    """The named columns, in that order, whatever else the table holds."""
    if isinstance(table, Mapping):
        table = pd.DataFrame(table)
    if not isinstance(table, pd.DataFrame):
        raise ValueError(
            f"Expected a DataFrame with the columns {list(names)}. Received: {type(table).__name__}."
        )
    if table.empty:
        raise ValueError("The table has no rows.")
    places = collections.defaultdict(list)
    for index, name in enumerate(table.columns):
        places[key(name)].append(index)
    for name in names:
        if (count := len(places[key(name)])) != 1:
            raise ValueError(
                f"Expected one column named {name!r}, and found {count} in {list(table.columns)}."
            )
    return [table.iloc[:, places[key(name)][0]] for name in names]
