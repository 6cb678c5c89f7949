"""The order in which rows are looked at. It comes from their values, and has no seed.

A row's hash is a sum over its cells, so the order and the names of columns do not enter it. Columns
are told apart by their values in the opening picks. Labels stay out of it, so that renaming classes
changes nothing either. Only between different rows with equal hashes does a column's position
(in an array) or name (in a table) decide.
"""

import dataclasses
import hashlib
from collections.abc import Iterable

import numpy as np

from keras_gibbs_core.provenance.compression.settings import OPENING

CIRCLE = 2**64
_CELLS_AT_ONCE = 2**15
# Keeps the hash that chooses a group's row apart from the hashes that order rows.
_GROUP_SALT = np.uint64(0x67726F7570)


def mix(values: np.ndarray) -> np.ndarray:
    """The output function of SplitMix64, which scrambles each uint64 one to one."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def text_hashes(texts: Iterable[str]) -> np.ndarray:
    """The first 64 bits of each text's SHA-256."""
    digests = (hashlib.sha256(text.encode(errors="surrogatepass")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


@dataclasses.dataclass(frozen=True, eq=False)
class Hashable:
    """Rows as unsigned integers, equal where the cells are.

    Attributes:
        cells: one row of integers for each example.
        bag: each row's hash, whichever columns its cells are in.
        identity: each row's hash with its columns' positions or names.
    """

    cells: np.ndarray
    bag: np.ndarray
    identity: np.ndarray

    @classmethod
    def of(cls, cells: np.ndarray, columns: np.ndarray) -> "Hashable":
        """`columns` holds a different uint64 for each column."""
        return cls(
            cells, _row_hashes(cells, np.zeros_like(columns)), _row_hashes(cells, mix(columns))
        )

    def take(self, rows: np.ndarray) -> "Hashable":
        return Hashable(self.cells[rows], self.bag[rows], self.identity[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Order:
    """The rows, placed by their hashes on a ring of 2⁶⁴ points.

    Attributes:
        opening: the rows that the first round picks.
        rows: all row numbers, sorted by point. Copies of a row are neighbours.
        points: the point of each of `rows`.
        places: for each of `rows`, how many different inputs come before it.
    """

    opening: np.ndarray
    rows: np.ndarray
    points: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, hashable: Hashable, labels: np.ndarray) -> "Order":
        opening, colours = _opening(hashable, labels)
        points = _row_hashes(hashable.cells, colours)
        rows = np.lexsort((labels, hashable.identity, points))
        identity = hashable.identity[rows]
        places = np.concatenate([[0], np.cumsum(identity[1:] != identity[:-1])])
        return cls(opening, rows, points[rows], places)


def one_row_a_group(hashable: Hashable, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Choose a row of each group by a hash of all the group's rows, and return their sorted numbers.

    `groups` numbers them from 0. With the hash taken as random, each choice is uniform and
    independent of the others. The order of the rows and the groups' names have no say.
    """
    rows = np.lexsort((labels, hashable.identity, hashable.bag, groups))
    sizes = np.bincount(groups)
    starts = np.cumsum(sizes) - sizes
    contents = np.add.reduceat(mix(hashable.bag[rows] ^ _GROUP_SALT), starts)
    identities = np.add.reduceat(
        mix(hashable.identity[rows] + labels[rows].astype(np.uint64)), starts
    )
    # Groups with equal contents must not all choose alike, so each also hashes its turn among them.
    ranked = np.lexsort((identities, contents))
    turns = np.empty(len(sizes), np.uint64)
    turns[ranked] = np.arange(len(sizes)) - np.searchsorted(contents[ranked], contents[ranked])
    choices = mix(contents + mix(turns)) % sizes.astype(np.uint64)
    return np.sort(rows[starts + choices.astype(np.int64)])


def _row_hashes(cells: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """A hash of each row's set of pairs of a cell and its column's colour."""
    sums = np.empty(len(cells), np.uint64)
    size = max(1, _CELLS_AT_ONCE // cells.shape[1])
    for start in range(0, len(cells), size):
        sums[start : start + size] = mix(cells[start : start + size] ^ colours).sum(axis=1)
    return mix(sums)


def _opening(hashable: Hashable, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pick the inputs with the lowest hashes. A column's "colour" is a hash of its values in them.

    An input that occurs with several labels is picked once with each, so no class is preferred.
    """
    colours = np.zeros(hashable.cells.shape[1], np.uint64)
    remaining = np.arange(len(labels))
    picks: list[int] = []
    for _ in range(OPENING):
        if not len(remaining):
            break
        bags = hashable.bag[remaining]
        tied = remaining[bags == bags.min()]
        coloured = _row_hashes(hashable.cells[tied], colours)
        first = tied[np.lexsort((hashable.identity[tied], coloured))[0]]
        is_same = hashable.identity[remaining] == hashable.identity[first]
        same = remaining[is_same]
        picks.extend(same[np.unique(labels[same], return_index=True)[1]])
        remaining = remaining[~is_same]
        colours = mix(mix(colours) ^ hashable.cells[first])
    return np.array(picks), colours
