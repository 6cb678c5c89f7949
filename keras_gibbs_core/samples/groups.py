"""Rows that belong together, and the one row of each group that is counted."""

import dataclasses
import functools
from typing import Any

import numpy as np
import pandas as pd
import scipy  # which loads a slow subpackage only once it is used

from keras_gibbs_core import randomness
from keras_gibbs_core.samples import containers, hashing
from keras_gibbs_core.samples.labels import plain
from keras_gibbs_core.tables.meaning import spelling


@dataclasses.dataclass(frozen=True)
class Groups:
    """Each row's group, numbered in the order in which the groups first appear.

    Attributes:
        by: what the claim says that the rows were grouped by, if that has a name.
        names: each row's value of that, or None for copies.
    """

    codes: np.ndarray
    by: str | None = None
    names: np.ndarray | None = None

    @classmethod
    def of(cls, column: Any, name: str = "`groups`", *, may_be_blank: bool = False) -> "Groups":
        """Read a value a row. With `may_be_blank`, a row without one is a group of its own."""
        if isinstance(column, Groups):
            return column
        table = containers.as_table(column, name)
        if table.shape[1] != 1:
            raise ValueError(f"Expected {name} to be one column. Received: shape {table.shape}.")
        codes, distinct = pd.factorize(table.iloc[:, 0])
        is_blank = codes < 0
        if is_blank.any() and not may_be_blank:
            raise ValueError(f"{name} has no value in row {int(np.argmax(is_blank))} (from 0).")
        if distinct.dtype.kind in "iu":
            texts = list(map(str, distinct.tolist()))
        elif distinct.dtype != object and pd.api.types.is_string_dtype(distinct.dtype):
            texts = list(map(spelling, distinct.to_numpy(object)))
        else:
            values = list(map(plain, distinct.tolist()))
            _refuse_lost_zeros(values, name)
            texts = list(map(spelling, values))
        names = np.array([*texts, ""], object)[codes]
        places = np.append(_numbered(np.array(texts, object)), 0)[codes]
        places[is_blank] = len(texts) + np.flatnonzero(is_blank)
        by = repr(str(table.columns[0])) if containers.has_headers(table) else None
        return cls(_numbered(places), by, names)

    @functools.cached_property
    def ids(self) -> np.ndarray | None:
        """A hash of each row's name, by which a model knows the groups that it has met."""
        return None if self.names is None else hashing.text_hashes(self.names)

    def as_column(self) -> np.ndarray:
        """A value for each row that gives these same groups."""
        if self.names is None:
            return self.codes
        firsts = self.names[self.first_rows()]
        is_named = len(set(firsts)) == len(firsts) and (firsts[self.codes] == self.names).all()
        return self.names if is_named else self.codes

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def take(self, rows: np.ndarray) -> "Groups":
        return Groups(_numbered(self.codes[rows]), self.by, _taken(self.names, rows))

    def first_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(np.maximum.accumulate(self.codes), prepend=-1))

    def joined(self, other: "Groups") -> "Groups":
        """The groups of rows that belong together by either, or through a chain of both."""
        size = self.count + other.count
        links = (np.ones(len(self.codes), bool), (self.codes, self.count + other.codes))
        graph = scipy.sparse.coo_array(links, (size, size))
        _, parts = scipy.sparse.csgraph.connected_components(graph, False)
        by = " and ".join([self.by or "the given groups", other.by or ""])
        return Groups(
            _numbered(parts[self.codes]), by, other.names if self.names is None else self.names
        )


def _refuse_lost_zeros(values: list[Any], name: str) -> None:
    """pandas reads a long file in parts, and may take an id for a number in only some of them."""
    numbers = {str(value) for value in values if isinstance(value, int)}
    for text in (value for value in values if isinstance(value, str)):
        if text.startswith("0") and text.lstrip("0") in numbers:
            raise ValueError(
                f"{name} holds the text {text!r} and the number {text.lstrip('0')}, which may be one "
                "group. Read the column as text, as with dtype=str."
            )


def _numbered(values: np.ndarray) -> np.ndarray:
    return pd.factorize(values)[0].astype(np.int64)


def _taken(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def one_row_each(codes: np.ndarray, seed: int = 0) -> np.ndarray:
    """The sorted positions of one random row of each group. Neither features nor labels have a say.

    A held-out certificate takes the seed 0, so that the issuer cannot choose the counted rows.
    """
    order = randomness.permutation(len(codes), "row", seed)
    return np.sort(order[np.unique(codes[order], return_index=True)[1]])
