"""Recognizing rows that a model has seen, from a small sample of their hashes."""

import dataclasses
import math

import numpy as np
from scipy import special

from keras_gibbs_core.bounds.binomial import clopper_pearson

SKETCH_SIZE = 4096
_FALSE_ALARM = 1e-4


def _mix(values: np.ndarray) -> np.ndarray:
    """The SplitMix64 finalizer: every input bit reaches every output bit."""
    values = (values ^ (values >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> 27)) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> 31)


def row_hashes(x: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's float32 values. Saved models hold these, so it cannot change."""
    width = math.prod(x.shape[1:])
    keys = _mix(np.arange(1, width + 1, dtype=np.uint64)) | np.uint64(1)
    step = max(1, (1 << 16) // width)
    sums = []
    for start in range(0, len(x), step):
        rows = np.ascontiguousarray(x[start : start + step], np.float32).reshape(-1, width)
        sums.append(rows.view(np.uint32).astype(np.uint64) @ keys)
    return _mix(np.concatenate(sums))


def _empty() -> np.ndarray:
    return np.zeros(0, np.uint64)


@dataclasses.dataclass
class Sketch:
    """A small record of some data sets, from which rows of them can be recognized.

    Attributes:
        hashes: the smallest row hashes seen: a sample of rows that any later set also samples.
        counts: how often each came in one data set.
        sets: a hash of each whole data set, whatever the order of its rows.
    """

    hashes: np.ndarray = dataclasses.field(default_factory=_empty)
    counts: np.ndarray = dataclasses.field(default_factory=_empty)
    sets: np.ndarray = dataclasses.field(default_factory=_empty)

    def add(self, x: np.ndarray) -> None:
        self.add_hashes(row_hashes(x))

    def add_hashes(self, rows: np.ndarray) -> None:
        hashes, counts = np.unique(rows, return_counts=True)
        self.merge(Sketch(hashes, counts.astype(np.uint64), rows.sum(keepdims=True)))

    def merge(self, other: "Sketch") -> None:
        hashes, slots = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.zeros(len(hashes), np.uint64)
        np.maximum.at(counts, slots, np.concatenate([self.counts, other.counts]))
        self.hashes, self.counts = hashes[:SKETCH_SIZE], counts[:SKETCH_SIZE]
        self.sets = np.union1d(self.sets, other.sets)

    def surprises(self, rows: np.ndarray) -> int:
        """How many different row hashes are in a sketch whose own rows never repeated."""
        is_distinct = len(self.hashes) and self.counts.max() == 1
        return int(np.isin(self.hashes, rows).sum()) if is_distinct else 0

    def overlaps(self, x: np.ndarray) -> bool:
        """Whether rows of `x` are in the sketch in a way that chance does not explain."""
        return self.overlaps_hashes(row_hashes(x))

    def overlaps_hashes(self, rows: np.ndarray) -> bool:
        """`overlaps` for rows that are hashed already.

        Data with few distinct rows repeats them by chance, so a match alone proves nothing. Three
        tests look for patterns that a fresh sample would not have.
        """
        if rows.sum() in self.sets:
            return True
        matched, times = np.unique(rows[np.isin(rows, self.hashes)], return_counts=True)
        if not len(matched):
            return False
        chances = (
            self._chance_of_so_many(rows, len(matched)),
            self._chance_of_the_same_repeats(matched, times),
            self._chance_of_so_few_repeats(times),
        )
        return min(chances) < _FALSE_ALARM

    def _chance_of_so_many(self, rows: np.ndarray, matches: int) -> float:
        """A fresh row matches about as often as the sketched rows repeated (Good–Turing)."""
        is_whole = len(self.hashes) < SKETCH_SIZE
        sampled = len(rows) if is_whole else int(np.sum(rows <= self.hashes[-1]))
        repeated = int(self.counts[self.counts > 1].sum())
        rate = clopper_pearson(repeated, int(self.counts.sum()), delta=_FALSE_ALARM)
        return float(special.bdtrc(matches - 1, sampled, rate))

    def _chance_of_the_same_repeats(self, matched: np.ndarray, times: np.ndarray) -> float:
        """A group whose rows share their features comes back as often as it came before.

        In a fresh sample, a repeated row has the same count less than half of the time.
        """
        before = self.counts[np.searchsorted(self.hashes, matched)]
        same = int(np.sum((before > 1) & (before == times)))
        return float(special.bdtrc(same - 1, int(np.sum(before > 1)), 0.5)) if same else 1.0

    def _chance_of_so_few_repeats(self, times: np.ndarray) -> float:
        """Fresh rows that land on a few known ones also land on each other. Seen rows need not."""
        landed = int(times.sum())
        known = len(self.hashes)
        least_expected = landed - known * (1 - (1 - 1 / known) ** landed)
        return float(special.pdtr(landed - len(times), max(0.0, least_expected)))
