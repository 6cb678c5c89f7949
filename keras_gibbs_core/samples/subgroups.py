"""The subgroups that `by=` names."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.certificates.holdout.record import Subgrouping
from keras_gibbs_core.samples.labels import plain
from keras_gibbs_core.tables.meaning import word

MAX_SUBGROUPS = 500
BLANK = "(blank)"


@dataclasses.dataclass(frozen=True)
class Subgroups:
    """Columns that each divide the rows, and each row's subgroup in each, of shape (rows, columns)."""

    columns: tuple[Subgrouping, ...]
    codes: np.ndarray

    @classmethod
    def of(cls, by: Any, rows: int) -> "Subgroups":
        """Read one column, or a DataFrame of several. A categorical column keeps its empty categories."""
        if isinstance(by, str):
            raise ValueError(
                f"`by` takes a value for each row, as in by=x[{by!r}], and not a name."
            )
        if isinstance(by, pd.DataFrame | Mapping):
            table = pd.DataFrame(by)
        elif np.ndim(by) == 1 or np.shape(by)[1:] == (1,):
            column = by if isinstance(by, pd.Series | pd.Categorical) else np.ravel(by)
            table = pd.Series(column).to_frame(getattr(by, "name", None) or "")
        else:
            raise ValueError(
                f"Expected `by` to be one column or a DataFrame. Received: shape {np.shape(by)}."
            )
        if len(table) != rows or not table.columns.is_unique or table.shape[1] == 0:
            raise ValueError(
                f"`by` needs columns of different names with {rows:,} rows. Received: "
                f"{len(table):,} rows of {list(table.columns)}."
            )
        read = [_read(name, column) for name, column in table.items()]
        if (count := sum(len(column.values) for column, _ in read)) > MAX_SUBGROUPS:
            raise _too_many(count)
        return cls(tuple(column for column, _ in read), np.stack([c for _, c in read], axis=1))

    def each(self) -> Iterator[tuple[list[str], np.ndarray]]:
        """For each column, the names of its subgroups and each row's position among them."""
        for index, column in enumerate(self.columns):
            prefix = f"{column.column}=" if len(self.columns) > 1 else ""
            yield [prefix + value for value in column.values], self.codes[:, index]

    def words(self) -> np.ndarray:
        """Each row's subgroups, in a form that does not depend on their spelling."""
        columns = [
            np.array([word(value) for value in column.values], object)[codes]
            for column, codes in zip(self.columns, self.codes.T, strict=True)
        ]
        return np.stack(columns, axis=1)


def _read(name: Any, column: pd.Series) -> tuple[Subgrouping, np.ndarray]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = pd.factorize(column)
    if len(distinct) > 10 * MAX_SUBGROUPS:
        raise _too_many(len(distinct))
    texts = [str(plain(value)).strip() or BLANK for value in distinct]
    texts += [BLANK] if codes.min() < 0 else []
    # Spellings of one category are one subgroup, as they are one category to a table model.
    spellings = {word(text): text for text in sorted(texts, reverse=True)}
    values = sorted(spellings.values(), key=lambda text: text.zfill(20) if text.isdigit() else text)
    positions = {word(text): position for position, text in enumerate(values)}
    numbers = np.array([positions[word(text)] for text in texts], np.int16)
    return Subgrouping(str(name) or None, tuple(values)), numbers[codes]


def _too_many(count: int) -> ValueError:
    return ValueError(
        f"`by` has {count:,} subgroups, and the limit is {MAX_SUBGROUPS}. Each takes a share of δ and "
        "needs rows of its own. Bin a column of numbers, and pass an id as `groups=` (--group)."
    )
