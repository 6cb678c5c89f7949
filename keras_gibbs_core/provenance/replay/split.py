"""An order of the rows that comes from their values alone, and the split that nobody chose.

Neither the order of the rows or columns, nor the name of a column, class or group, has any say. So
the issuer cannot try one split after another. The hashes are taken to be random. Only among rows
that are equal does their order decide which is which.
"""

import dataclasses
import hashlib
from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_gibbs_core import randomness
from keras_gibbs_core.features.table import TableEncoding
from keras_gibbs_core.samples.hashing import mix, text_hashes
from keras_gibbs_core.samples.sample import Sample

_CELLS_AT_ONCE = 1 << 15
_MOST_ROUNDS = 5
_ONE = np.uint64(1)


@dataclasses.dataclass(frozen=True)
class Split:
    """Positions in a sample.

    Attributes:
        training: the training part, in an order that the other rows have no say in.
        held_out: all other rows, sorted.
        counted: one of them from each group, sorted.
    """

    training: np.ndarray
    held_out: np.ndarray
    counted: np.ndarray


def table_cells(table: pd.DataFrame, encoding: TableEncoding) -> np.ndarray:
    """A whole number for each cell. No statistic of `encoding` is used."""
    columns = encoding.cells(table).values()
    return np.stack([_words(each) if each.dtype == object else _bits(each) for each in columns], 1)


def _words(column: np.ndarray) -> np.ndarray:
    codes, words = pd.factorize(column)
    return text_hashes(words)[codes]


def _bits(numbers: np.ndarray) -> np.ndarray:
    bits = np.ascontiguousarray(numbers, np.float32).view(np.uint32)
    return np.where(bits == 1 << 31, 0, bits).astype(np.uint64)  # −0 is 0


def split(cells: np.ndarray, labels: np.ndarray, sample: Sample, test_size: float) -> Split:
    """Sort the groups by their hashes, shuffle them by the hash of all, and hold out the last ones.

    `cells` are the rows as float32, or the `table_cells`. Without groups, each row is a group.
    """
    everything = np.arange(len(labels))
    groups = everything if sample.groups is None else sample.groups.codes
    count = int(groups.max()) + 1
    size = round(test_size * count)
    if not 0 < size < count:
        raise ValueError(
            f"{count:,} row(s) or group(s) are too few to hold {test_size:.1%} of them out."
        )
    rows = row_keys(cells, labels, everything)
    contents = _sums(mix(rows), groups)
    ranked = np.argsort(contents, kind="stable")
    key = hashlib.sha256(contents[ranked].astype("<u8").tobytes()).hexdigest()
    chosen = ranked[randomness.permutation(count, "replay", "split", key)[-size:]]

    by_group = np.lexsort((rows, groups))
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    lots = randomness.integers(size, "replay", "row", key) % sizes[chosen].astype(np.uint64)
    counted = by_group[starts[chosen] + lots.astype(np.int64)]

    is_held_out = np.isin(groups, chosen)
    training = everything[~is_held_out]
    order = np.argsort(row_keys(cells, labels, training), kind="stable")
    return Split(training[order], everything[is_held_out], np.sort(counted))


def row_keys(cells: np.ndarray, labels: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A hash of each of these rows with its label, which differs between rows that differ.

    A column is known by the values in it, and a class by the rows that have it. Where that leaves
    different rows alike, they are known by the hashes of those rows too. In a table so symmetric
    that this never ends, the columns' positions decide.
    """
    labels = labels[rows]
    positions = mix(np.arange(1, cells[0].size + 1, dtype=np.uint64))
    by_position = mix(_weighted_rows(cells, rows, positions) + labels.astype(np.uint64))
    distinct = len(pd.unique(by_position))
    keys = np.zeros(len(rows), np.uint64)
    for _ in range(_MOST_ROUNDS):
        columns = np.zeros_like(positions)
        for part, hashed in _hashed(cells, rows):
            columns += (keys[part] | _ONE) @ hashed
        keys = mix(keys + _weighted_rows(cells, rows, mix(columns)))
        keys = mix(keys + mix(_sums(keys, labels))[labels])
        if len(pd.unique(keys)) == distinct:
            return keys
    ranks = np.unique(np.stack([keys, by_position], axis=1), axis=0, return_inverse=True)[1]
    return mix(keys + ranks.reshape(-1).astype(np.uint64))


def _hashed(cells: np.ndarray, rows: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    step = max(1, _CELLS_AT_ONCE // cells[0].size)
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        values = cells[rows[part]].reshape(-1, cells[0].size)
        yield part, mix((values if values.dtype == np.uint64 else _bits(values)) + _ONE)


def _weighted_rows(cells: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.concatenate([hashed @ (columns | _ONE) for _, hashed in _hashed(cells, rows)])


def _sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    sums = np.zeros(int(codes.max()) + 1, np.uint64)
    np.add.at(sums, codes, values)
    return sums
