"""A DataFrame's raw cells as the numbers and words that a model encodes."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from keras_gibbs_core.tables.cells import Cells, factorized
from keras_gibbs_core.tables.meaning import LOST_BY_PANDAS, SPACES, USUAL_MISSING, Meaning, word
from keras_gibbs_core.tables.numbers import LARGEST, Numbers, check_units, stands_for_missing
from keras_gibbs_core.tables.options import key


@dataclasses.dataclass(frozen=True)
class CellRules:
    """Turns a column's cells into words or numbers. `migrations` has those of older models."""

    REFUSES_MIXED_UNITS: ClassVar[bool] = True
    # A category of fewer rows or groups is unknown, so that a model tells nothing about one row.
    LEAST_UNITS: ClassVar[int] = 5
    # Whether categories are compared as `word` does, or only without their ASCII letters' case.
    FOLDS_UNICODE: ClassVar[bool] = True
    # Whether the floats of a pandas Categorical are spelt as those of a plain column are.
    SHORTENS_CATEGORICALS: ClassVar[bool] = True
    # Whether a column records how often its training rows were missing or unknown.
    STORES_GAPS: ClassVar[bool] = True
    # Whether `.5` and `0.5` are one category.
    READS_RESPELT_NUMBERS: ClassVar[bool] = True
    # A word such as "?" that no vocabulary holds may have been missing in the training rows.
    MISSING_UNLESS_KNOWN: ClassVar[frozenset[str]] = USUAL_MISSING
    # The characters that do not count at either end of a category.
    SPACES: ClassVar[str] = SPACES

    meaning: Meaning

    def stored(self) -> dict[str, Any] | None:
        return self.meaning.fields()

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """The words that mean missing in a column of categories."""
        return LOST_BY_PANDAS | frozenset(map(word, self.meaning.missing))

    def word(self, value: object) -> str:
        return word(value)

    def location(self, centre: float, spread: float) -> tuple[float, float]:
        """A column's centre and spread to a few digits, since a median is one row's value."""
        digits = 1 - math.floor(math.log10(spread))
        return round(centre, digits), round(spread, digits)

    def words(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Each row's index into a list of words. The last is "", for missing, and its index −1."""
        rows, distinct = factorized(column)
        # As a Python float, 0.1 in float32 would be spelt 0.10000000149.
        stored = np.asarray(distinct) if self.SHORTENS_CATEGORICALS else distinct
        is_short = self.FOLDS_UNICODE and stored.dtype.kind == "f"
        words = map(self.word, np.asarray(distinct) if is_short else distinct.tolist())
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
        if self.REFUSES_MIXED_UNITS:
            check_units(numbers.units(self.meaning), f"Column {name!r} ")
        return numbers.cells.by_row(values, np.nan)


def column_kinds(table: pd.DataFrame) -> dict[str, bool]:
    """Whether each column holds categories, as all do that are not of a numeric type."""
    kinds = {str(name): dtype.kind not in "iuf" for name, dtype in table.dtypes.items()}
    for name, dtype in table.dtypes.items():
        if dtype.kind in "mM":
            raise ValueError(
                f"Column {name!r} holds dates or times. Drop it, or turn it into numbers."
            )
        if isinstance(dtype, pd.CategoricalDtype) and _has_two_spellings(dtype.categories):
            raise ValueError(
                f"The categories of column {name!r} are of type {dtype.categories.dtype}, which pandas "
                "writes now as 0.1 and now as 0.10000000149. Make them text, or round them in float64."
            )
    return kinds


def _has_two_spellings(categories: pd.Index) -> bool:
    values = np.asarray(categories)
    return values.dtype.kind == "f" and any(float(str(each)) != float(each) for each in values)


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
    return [table.iloc[:, place] for place in column_places(list(table.columns), names)]


def column_places(headers: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Where each name is among the headers. An exact match comes before one by `key`."""
    exact = collections.defaultdict(list)
    loose = collections.defaultdict(list)
    for place, header in enumerate(headers):
        exact[str(header)].append(place)
        loose[key(header)].append(place)
    places = [exact.get(name) or loose[key(name)] for name in names]
    for name, found in zip(names, places, strict=True):
        if len(found) != 1:
            raise ValueError(
                f"Expected one column named {name!r}, and found {len(found)} in {list(headers)}."
            )
    return [found[0] for found in places]
