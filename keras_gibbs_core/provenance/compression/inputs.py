"""From raw rows to the kernel's space. Every statistic on the way comes from picked rows."""

import collections
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.features.images import ImageTransform
from keras_gibbs_core.features.scaling import Scaling, Squashing
from keras_gibbs_core.features.table import FIRST_WORD, MAX_WORDS, MISSING, UNKNOWN, TableEncoding
from keras_gibbs_core.features.transform import Transform
from keras_gibbs_core.provenance.compression.order import (
    Hashable,
    Order,
    mix,
    one_row_a_group,
    text_hashes,
)
from keras_gibbs_core.provenance.compression.settings import Kind, Setting
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.options import key

_IMAGES_AT_ONCE = 128
_MINUS_ZERO = 1 << 31
_LEAST_DEVIATION = 0.17  # of a squashed column, so that a nearly constant one is not blown up
_SCALES = (1e-30, 1e38)  # float32 can divide by anything between these


@dataclasses.dataclass(frozen=True, eq=False)
class Space:
    """The fitted layers between `Rows.values` and the kernel exp(−squared distance).

    Attributes:
        encoding: a table's encoding, the squashing of an array's columns, or None.
        scaling: centres the result, and gives the kernel its width.
        codes: for each category column of a table, the encoding's code of each of `Rows.words`.
    """

    encoding: Transform | None
    scaling: Scaling
    codes: dict[int, np.ndarray]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float64)
        for column, codes in self.codes.items():
            values[:, column] = codes[values[:, column].astype(np.intp)]
        if self.encoding is not None:
            values = self.encoding.transform(values, np)
        return self.scaling.transform(values, np)


@dataclasses.dataclass(frozen=True, eq=False)
class Rows:
    """The counted examples, prepared as far as they can be before any setting is chosen.

    Attributes:
        kind: what the inputs are.
        numbers: each example's row number in the data.
        labels: each example's class number.
        num_classes: the model's outputs. A class that no picked row has is never answered.
        hashable: the raw cells, for ordering.
        order: the order of the examples.
        values: an array's numbers, an image's features, or a table's numbers and
            indices into `words`.
        front: the layers that gave `values` from raw images.
        blocks: the widths of the kinds of features in `values`, which weigh equally in the kernel.
        table: a table's columns, classes and the meaning of its cells.
        words: the distinct words of each category column.
    """

    kind: Kind
    numbers: np.ndarray
    labels: np.ndarray
    num_classes: int
    hashable: Hashable
    order: Order
    values: np.ndarray
    front: tuple[Transform, ...] = ()
    blocks: tuple[int, ...] = ()
    table: TableEncoding | None = None
    words: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(
        cls,
        x: Any,
        columns: TableEncoding | None,
        features: Sequence[str],
        labels: np.ndarray,
        num_classes: int,
        sample: Sample,
    ) -> "Rows":
        """Prepare a table or a float32 array, with one row of each of the sample's groups."""
        groups = sample.groups.codes if sample.groups else None
        labels = labels.astype(np.int32)
        if columns is None:
            return cls.of_array(x, labels, num_classes, features=features, groups=groups)
        return cls.of_table(x, columns, labels, num_classes, groups=groups)

    @classmethod
    def of_array(
        cls,
        x: np.ndarray,
        labels: np.ndarray,
        num_classes: int,
        *,
        features: Sequence[str] = (),
        groups: np.ndarray | None = None,
    ) -> "Rows":
        """Prepare finite numbers of shape (rows, ...), with the named fixed features of images."""
        values = np.ascontiguousarray(x.reshape(len(x), -1), np.float32)
        if (values.view(np.uint32) == _MINUS_ZERO).any():
            values = values + 0
        hashable = Hashable.of(values.view(np.uint32), np.arange(values.shape[1], dtype=np.uint64))
        kind: Kind = "images" if x.ndim > 2 else "numbers"
        rows = cls._counted(kind, values, hashable, labels, num_classes, groups)
        return rows._with_features(x.shape[1:], features) if features else rows

    @classmethod
    def of_table(
        cls,
        table: Any,
        columns: TableEncoding,
        labels: np.ndarray,
        num_classes: int,
        *,
        groups: np.ndarray | None = None,
    ) -> "Rows":
        """Prepare a DataFrame. No centre, spread or vocabulary of `columns` is used."""
        values = np.empty((len(labels), len(columns.names)), np.float64)
        cells = np.empty(values.shape, np.uint64)
        words = {}
        for index, column in enumerate(columns.cells(table).values()):
            if columns.vocabularies[index] is None:
                values[:, index] = column
                cells[:, index] = column.view(np.uint32)
            else:
                indices, words[index] = pd.factorize(column)
                values[:, index] = indices
                cells[:, index] = text_hashes(words[index])[indices]
        hashable = Hashable.of(cells, text_hashes(map(key, columns.names)))
        rows = cls._counted("table", values, hashable, labels, num_classes, groups)
        return dataclasses.replace(rows, table=columns, words=words)

    @classmethod
    def _counted(
        cls,
        kind: Kind,
        values: np.ndarray,
        hashable: Hashable,
        labels: np.ndarray,
        num_classes: int,
        groups: np.ndarray | None,
    ) -> "Rows":
        numbers = np.arange(len(labels))
        if groups is not None:
            numbers = one_row_a_group(hashable, labels, groups)
            values = values[numbers]
            hashable = hashable.take(numbers)
            labels = labels[numbers]
        return cls(kind, numbers, labels, num_classes, hashable, Order.of(hashable, labels), values)

    def _with_features(self, shape: tuple[int, ...], kinds: Sequence[str]) -> "Rows":
        """Features need images of about unit scale, so the opening picks choose a power of two."""
        largest = float(np.abs(self.values[self.order.opening]).max()) or 1.0
        scaling = Scaling(0, np.clip(2.0 ** math.ceil(math.log2(largest)), *_SCALES))
        features = ImageTransform(kinds)
        blank = np.zeros((1, *shape))
        blocks = tuple(ImageTransform(kind).transform(blank, np).shape[1] for kind in kinds)
        values = np.empty((len(self), sum(blocks)), np.float32)
        for start in range(0, len(self), _IMAGES_AT_ONCE):
            images = self.values[start : start + _IMAGES_AT_ONCE].reshape(-1, *shape)
            scaled = scaling.transform(images, np)
            values[start : start + _IMAGES_AT_ONCE] = features.transform(scaled, np)
        return dataclasses.replace(self, values=values, front=(scaling, features), blocks=blocks)

    def __len__(self) -> int:
        return len(self.labels)

    @functools.cached_property
    def shuffled(self) -> np.ndarray:
        """All examples in an order that their position in the data does not affect.

        Copies of a row are spread out, so that any first part is a fair sample. Picking must not
        use this: an example's turn depends on how many others there are.
        """
        return self.order.rows[np.argsort(mix(np.arange(len(self), dtype=np.uint64)))]

    def sample(self, size: int) -> "Rows":
        """The first of `shuffled`, for trying settings."""
        rows = self.shuffled[:size]
        hashable = self.hashable.take(rows)
        return dataclasses.replace(
            self,
            numbers=self.numbers[rows],
            labels=self.labels[rows],
            hashable=hashable,
            order=Order.of(hashable, self.labels[rows]),
            values=self.values[rows],
        )

    def fit_space(self, picks: np.ndarray, setting: Setting) -> Space:
        """Fit the encoding and the kernel's width on the picked examples."""
        values = self.values[picks]
        encoding: Transform | None = None
        codes: dict[int, np.ndarray] = {}
        squashed = 0  # how many of the first encoded columns are squashed numbers
        if self.table is not None:
            encoding, codes = _table_encoding(self.table, self.words, values)
            squashed = values.shape[1] - len(codes)
        elif setting.by_column:
            encoding = Squashing(*np.transpose([_centre_and_spread(column) for column in values.T]))
            squashed = values.shape[1]
        encoded = Space(encoding, Scaling(0, 1), codes)(values)
        units = np.ones(encoded.shape[1])
        units[:squashed] = np.maximum(encoded[:, :squashed].std(axis=0), _LEAST_DEVIATION)
        blocks = np.split(
            (encoded - encoded[0]) / units, np.cumsum(self.blocks)[:-1].astype(int), axis=1
        )
        # The mean squared distance between two rows is twice the sum of their columns' variances.
        variances = np.array([block.var(axis=0).sum() or 1.0 for block in blocks])
        widths = np.sqrt(2 * len(blocks) * variances / setting.sharpness)
        scales = units * np.repeat(widths, [block.shape[1] for block in blocks])
        return Space(encoding, Scaling(encoded.mean(axis=0), np.clip(scales, *_SCALES)), codes)


def _centre_and_spread(column: np.ndarray) -> tuple[float, float]:
    """The median, and the median distance from it of the values that differ from it.

    Leaving out the others suits a column that is mostly one value, such as an amount that is often 0.
    """
    values = np.sort(column[~np.isnan(column)]).astype(np.float64)
    if not len(values):
        return 0.0, 1.0
    centre = values[len(values) // 2]
    distances = np.sort(np.abs(values[values != centre] - centre))
    spread = 1.5 * distances[len(distances) // 2] if len(distances) else abs(centre) or 1.0
    return float(centre), float(np.clip(spread, *_SCALES))


def _table_encoding(
    table: TableEncoding, words: dict[int, np.ndarray], values: np.ndarray
) -> tuple[TableEncoding, dict[int, np.ndarray]]:
    """The encoding of the picked `values`, and each category column's codes under it."""
    columns: list[dict[str, Any]] = []
    codes = {}
    for index, name in enumerate(table.names):
        if index not in words:
            centre, spread = _centre_and_spread(values[:, index])
            is_sparse = bool(np.isnan(values[:, index]).mean() > 0.5)
            columns.append({"name": name, "centre": centre, "spread": spread, "sparse": is_sparse})
            continue
        spelt = words[index]
        counts = collections.Counter(int(entry) for entry in values[:, index] if spelt[int(entry)])
        common = sorted(counts, key=lambda entry: (-counts[entry], spelt[entry]))[:MAX_WORDS]
        # A word that only one pick has is unlikely to recur, as in a column of identifiers.
        is_sparse = sum(counts[entry] for entry in common if counts[entry] > 1) < len(values) / 2
        columns.append({"name": name, "vocabulary": spelt[common].tolist(), "sparse": is_sparse})
        is_missing = pd.Index(spelt).isin(["", *table.rules.MISSING_UNLESS_KNOWN])
        codes[index] = np.where(is_missing, MISSING, UNKNOWN).astype(np.int16)
        codes[index][common] = FIRST_WORD + np.arange(len(common))
    return TableEncoding(columns, table.class_names, table.rules.stored()), codes
