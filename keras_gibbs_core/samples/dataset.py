"""The record that `load` returns."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs_core.printing import printable, quoted
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.pixels import unit_features
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.meaning import USUAL_MISSING, word


class _Features:
    """A field of plain features, which cannot tell a model that a value such as -999 is missing."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __set__(self, data: "Dataset", value: Any) -> None:
        vars(data)[self._name] = value

    def __get__(self, data: "Dataset | None", owner: type) -> Any:
        if data is None:
            return self
        declared = data.samples[0].meaning.missing if data.samples else ()
        if spellings := [each for each in declared if word(each) not in USUAL_MISSING]:
            split = self._name.removeprefix("x_")
            raise ValueError(
                f"A model that is built on `{self._name}` would not know that {quoted(spellings)} means "
                f"missing. Pass `data.{split}`, which says so, in place of the features and labels. "
                f"For a model of another library, `data.{split}.x` has NaN in those cells."
            )
        return vars(data)[self._name]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """A training and a test split. Images are float32 in [0, 1]; labels are integers from 0.

    `source` says where the examples came from. Sources may order the same examples differently.
    A table's features are DataFrames of raw columns, and `notes` says what was inferred about it.
    Their index counts the file's rows from 1, without the header and the empty rows.

    `y_train` and `y_test` are plain numbers for the `class_names` of this one file. `train` and
    `test` hold the same rows with their labels by name, their groups and how their cells were read,
    and every call that certifies or verifies takes them in place of `x`.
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
    samples: tuple[Sample, Sample | None] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        source: str,
        samples: tuple[Sample, Sample | None],
        classes: Classes,
        notes: Sequence[str],
    ) -> "Dataset":
        train, test = samples
        parts = [_arrays(train, classes), _arrays(test or train, classes)]
        if test is None:
            parts[1] = [part if part is None else part[:0] for part in parts[1]]
        (x_train, y_train, groups_train), (x_test, y_test, groups_test) = parts
        groups = (groups_train, groups_test)
        return cls(
            name,
            source,
            x_train,
            y_train,
            x_test,
            y_test,
            classes.names,
            *groups,
            tuple(notes),
            samples,
        )

    @property
    def train(self) -> Sample:
        """The training rows as one sample."""
        return self.samples[0] if self.samples else Sample(self.x_train, Labels.of(self.y_train))

    @property
    def test(self) -> Sample:
        """The test rows as one sample."""
        if not len(self.y_test):
            raise ValueError(f"{self.name} has no test rows. All of its rows are in `train`.")
        found = self.samples and self.samples[1]
        return found or Sample(self.x_test, Labels.of(self.y_test))

    @property
    def num_classes(self) -> int:
        """The number of classes."""
        return len(self.class_names)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return tuple(self.train.x.shape[1:])

    def __repr__(self) -> str:
        splits = f" training and {len(self.y_test):,} test" if len(self.y_test) else ""
        summary = (
            f"Dataset({self.name!r} from {self.source}: {len(self.y_train):,}{splits} examples of "
            f"shape {self.input_shape}, {self.num_classes} classes)"
        )
        return "\n  ".join(map(printable, [summary, *self.notes]))


for _name in ("x_train", "x_test"):
    setattr(Dataset, _name, _Features(_name))


def _arrays(sample: Sample, classes: Classes) -> list[Any]:
    y = classes.positions(sample.labels).astype(np.int64)
    return [sample.x, y, sample.groups and sample.groups.as_column()]


Split = tuple[np.ndarray, np.ndarray]


def from_splits(
    name: str, source: str, train: Split, test: Split, class_names: tuple[str, ...] | None = None
) -> Dataset:
    y_train, y_test = train[1].astype(np.int64), test[1].astype(np.int64)
    names = class_names or tuple(map(str, range(max(y_train.max(), y_test.max()) + 1)))
    return Dataset(
        name, source, unit_features(train[0]), y_train, unit_features(test[0]), y_test, names
    )
