"""The record that `load` returns."""

import dataclasses
from typing import Any

import numpy as np

from keras_gibbs_core.samples.splits import held_out
from keras_gibbs_core.tables.class_numbers import ClassNumbers, Unlabelled


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """A training and a test split. Images are float32 in [0, 1]; labels are integers from 0.

    `source` says where the examples came from. Sources may order the same examples differently.
    A table's features are DataFrames of raw columns, and `notes` says what was inferred about it.
    Their index counts the file's rows from 1, without the header and the empty rows.
    """

    name: str
    source: str
    x_train: Any
    y_train: np.ndarray
    x_test: Any
    y_test: np.ndarray
    class_names: tuple[str, ...]
    groups_train: np.ndarray | None = None
    groups_test: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.class_names)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return tuple(self.x_train.shape[1:])

    def __repr__(self) -> str:
        splits = f" training and {len(self.y_test):,} test" if len(self.y_test) else ""
        summary = (
            f"Dataset({self.name!r} from {self.source}: {len(self.y_train):,}{splits} examples of "
            f"shape {self.input_shape}, {self.num_classes} classes)"
        )
        return "\n  ".join([summary, *self.notes])


Split = tuple[np.ndarray, np.ndarray]


def unit_features(x: np.ndarray) -> np.ndarray:
    """Scale images of bytes to [0, 1], and drop a grey image's channel axis."""
    if x.ndim == 4 and x.shape[-1] == 1:
        x = x[..., 0]
    if x.dtype == np.uint8 and x.ndim > 2:
        return np.divide(x, 255, dtype=np.float32)
    return x.astype(np.float32, copy=False)


def from_splits(
    name: str, source: str, train: Split, test: Split, class_names: tuple[str, ...] | None = None
) -> Dataset:
    y_train, y_test = train[1].astype(np.int64), test[1].astype(np.int64)
    names = class_names or tuple(map(str, range(max(y_train.max(), y_test.max()) + 1)))
    return Dataset(
        name, source, unit_features(train[0]), y_train, unit_features(test[0]), y_test, names
    )


def from_rows(
    name: str,
    x: Any,
    y: np.ndarray,
    class_names: tuple[str, ...],
    groups: np.ndarray | None,
    test_size: float,
    seed: int,
    notes: list[str],
    unlabelled: Unlabelled | None = None,
) -> Dataset:
    y = ClassNumbers(y, class_names, unlabelled, getattr(y, "merged", ()))
    test = held_out(len(y), groups, test_size, seed)
    data = Dataset(
        name, "a file", x[~test], y[~test], x[test], y[test], class_names, notes=tuple(notes)
    )
    return (
        data
        if groups is None
        else dataclasses.replace(data, groups_train=groups[~test], groups_test=groups[test])
    )
