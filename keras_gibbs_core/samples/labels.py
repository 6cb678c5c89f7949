"""Matching labels and answers to a model's classes, by value."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.tables.class_numbers import ClassNumbers, Unlabelled
from keras_gibbs_core.tables.labels import label_key, merged_spellings

_LISTED = 8


class LabelError(ValueError):
    """Labels or answers do not fit the model's classes."""


def plain(value: Any) -> Any:
    """A label as a Python value, with 1.0 as 1."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return int(value) if isinstance(value, float) and value.is_integer() else value


def typed(names: Sequence[str]) -> tuple[Any, ...]:
    """Stored class names as the values that they were written from."""
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names):
        return tuple(map(int, names))
    if sorted(names) == ["False", "True"]:
        return tuple(name == "True" for name in names)
    return tuple(names)


def listed(values: Iterable[Any]) -> str:
    shown = [repr(value) for value in values]
    more = f" and {len(shown) - _LISTED:,} more" if len(shown) > _LISTED else ""
    return ", ".join(shown[:_LISTED]) + more


@dataclasses.dataclass(frozen=True)
class Labels:
    """A column of labels or answers: row i holds `values[codes[i]]`.

    Attributes:
        name: what messages call the column.
        is_one_hot: the values are then positions among the classes.
        is_from_file: `load` numbered the rows, and the values are the file's own.
    """

    name: str
    codes: np.ndarray
    values: tuple[Any, ...]
    is_one_hot: bool = False
    is_from_file: bool = False
    unlabelled: Unlabelled | None = None
    merged: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, column: Any, name: str = "`y`") -> "Labels":
        """Read values of shape (n,) or (n, 1), or one-hot rows."""
        if isinstance(column, Labels):
            return column
        if column is None:
            raise ValueError(f"{name} is missing: give one label for each row.")
        if isinstance(column, ClassNumbers) and column.names and column.ndim == 1:
            values = typed(column.names)
            return cls(
                name, np.asarray(column), values, False, True, column.unlabelled, column.merged
            )
        if not isinstance(column, pd.Series | pd.Categorical):
            # A list of text and NaN would otherwise become text throughout.
            array = np.asarray(column)
            column = np.asarray(column, object) if array.dtype.kind == "U" else array
        if column.ndim == 0 or len(column) == 0:
            raise ValueError(f"{name} has no rows. Received: shape {column.shape}.")
        if column.ndim == 2 and column.shape[1] > 1:
            return cls(name, _hot_positions(column, name), tuple(range(column.shape[1])), True)
        if column.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"Expected {name} of shape (n,), (n, 1) or one-hot. Received: shape {column.shape}."
            )
        codes, values = pd.factorize(column[:, 0] if column.ndim == 2 else column)
        if codes.min() < 0:
            raise ValueError(f"{name} has no value in row {int(np.argmin(codes))}.")
        return cls(name, codes, tuple(map(plain, values)))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def left_out(self) -> Unlabelled | None:
        """The file's rows without a label, if there were any."""
        return self.unlabelled if self.unlabelled and self.unlabelled.rows else None

    @functools.cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.values))

    @property
    def present(self) -> list[Any]:
        """The values that some row holds."""
        return [value for value, count in zip(self.values, self.counts, strict=True) if count]

    def renumbered(self, positions: Sequence[int], classes: int) -> np.ndarray:
        """Each row's entry of `positions`, in the smallest type that holds it."""
        return np.array(positions, np.min_scalar_type(-classes - 2))[self.codes]


def _hot_positions(rows: np.ndarray, name: str) -> np.ndarray:
    is_hot = rows == 1
    is_one_hot = (is_hot | (rows == 0)).all(axis=1) & (is_hot.sum(axis=1) == 1)
    if not is_one_hot.all():
        row = int(np.argmin(is_one_hot))
        raise ValueError(
            f"{name} has a column a class, but row {row} is not one-hot: {rows[row]}. A guarantee "
            "needs one class a row, so multi-label and soft targets are not supported."
        )
    return is_hot.argmax(axis=1)


@dataclasses.dataclass(frozen=True)
class Classes:
    """A model's classes, in the order of its outputs.

    Attributes:
        takes_numbers: whether 0, 1, ... may stand for the classes where they match no value.
    """

    values: tuple[Any, ...]
    takes_numbers: bool = False

    def __post_init__(self) -> None:
        if len(set(self.values)) != len(self.values) or len(set(self.names)) != len(self.values):
            raise LabelError(f"The classes must all differ. Received: {listed(self.values)}.")

    @classmethod
    def named(cls, names: Sequence[str]) -> "Classes":
        """The classes of a table model or a stored certificate."""
        return cls(typed(names), takes_numbers=True)

    @classmethod
    def numbered(cls, count: int, labels: Labels) -> "Classes":
        """The classes of a model that knows only the numbers 0 to `count` − 1.

        A model that was trained on what `load` returned knows the file's classes by position. That
        reading is taken only where the file has exactly as many, and its values are not the numbers.
        """
        numbers = cls(tuple(range(count)))
        if labels.is_from_file and len(labels.values) == count and numbers.lacks(labels.values):
            return cls(labels.values, takes_numbers=True)
        return numbers

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self.values))

    @functools.cached_property
    def _by_value(self) -> dict[Any, int]:
        return {value: position for position, value in enumerate(self.values)}

    @functools.cached_property
    def _by_key(self) -> dict[Any, int]:
        """Spellings that fit two classes fit neither."""
        positions: dict[Any, int] = {}
        for position, name in enumerate(self.names):
            positions[label_key(name)] = -1 if label_key(name) in positions else position
        return positions

    def find(self, value: Any) -> int:
        """The position of a label, or −1. An exact match comes before one by letter case or type."""
        value = plain(value)
        for exact in (value, str(value)):
            if exact in self._by_value:
                return self._by_value[exact]
        return self._by_key.get(label_key(str(value)), -1)

    def lacks(self, values: Iterable[Any]) -> list[Any]:
        return [value for value in values if self.find(value) < 0]

    def _are_numbers(self, values: Iterable[Any]) -> bool:
        return all(isinstance(value, int) and 0 <= value < len(self) for value in values)

    def positions(self, labels: Labels) -> np.ndarray:
        """Each row's position among the classes."""
        if labels.is_one_hot:
            if len(labels.values) != len(self):
                raise LabelError(
                    f"{labels.name} has {len(labels.values)} columns, and the model has "
                    f"{len(self)} classes."
                )
            return labels.renumbered(labels.values, len(self))
        unknown = self.lacks(labels.present)
        if not unknown:
            return labels.renumbered([self.find(value) for value in labels.values], len(self))
        if self.takes_numbers and self._are_numbers(labels.present):
            numbers = [value if self._are_numbers([value]) else -1 for value in labels.values]
            return labels.renumbered(numbers, len(self))
        is_renamed = labels.is_from_file and len(self.lacks(labels.values)) == len(labels.values)
        if self.takes_numbers and is_renamed and len(labels.values) == len(self):
            return labels.renumbered(range(len(self)), len(self))
        raise LabelError(
            f"{labels.name} holds {listed(unknown)}, which the model never answers: its classes are "
            f"{listed(self.values)}. Give the labels in the model's own terms, or name its outputs "
            "in order with `classes=` (--class)."
        )

    def merged(self, labels: Labels) -> tuple[tuple[str, ...], ...]:
        """The sets of spellings among the labels that count as one class. A claim must say so."""
        texts = [
            value for value in labels.present if isinstance(value, str) and self.find(value) >= 0
        ]
        return (*labels.merged, *merged_spellings(texts, [self.find(text) for text in texts]))

    def refuse_ambiguous(self, labels: Labels) -> None:
        """Raise if the labels could be both the classes' values and their numbers."""
        if labels.is_from_file or labels.is_one_hot or not self._are_numbers(labels.values):
            return
        found = [self.find(value) for value in labels.values]
        if min(found) >= 0 and found != list(labels.values):
            raise LabelError(
                f"{labels.name} holds {listed(sorted(labels.values))}, which could be the classes "
                f"{listed(self.values)} or their numbers from 0. Pass the labels as text, as in "
                "`y.astype(str)` if they are the classes."
            )
