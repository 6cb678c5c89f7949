"""Recognizing a set of rows that a model has met, without storing anything certain about one row.

In the stored form, 80% of the known rows match, and 50% of all others. So a match multiplies the
odds that a row is known by 1.6, and a miss by 0.4. Among m rows, more than about 6 √m known ones
show. Somebody who has every row of a data set but one can still confirm a guess at that one.
"""

import dataclasses
import hashlib
import math
from collections.abc import Iterable, Mapping

import numpy as np
from scipy import special

from keras_gibbs_core import randomness
from keras_gibbs_core.bounds.binomial import clopper_pearson
from keras_gibbs_core.samples import pixels
from keras_gibbs_core.samples.hashing import mix

SKETCH_SIZE = 1 << 16
FALSE_ALARM = 1e-4
# Part of the format: the share of the known rows that match a stored filter.
ROWS_KEPT = 0.8
# The ending of an array's name. It is stored only with rows that an earlier release recorded.
PHOTOS = "_photos"
# The hash of a smaller data set would stand for one of its rows.
_LEAST_SET = 5
_ALL = np.uint64(2**64 - 1)


def _empty() -> np.ndarray:
    return np.zeros(0, np.uint64)


@dataclasses.dataclass(frozen=True, eq=False)
class Filter:
    """The stored form of a set of hashes: a Bloom filter with one bit a hash, filled to one half.

    Members set their bits, and random bits are added until half of all are set. So half of all
    other hashes match too.

    Attributes:
        ceiling: only the hashes up to this were added.
        by_chance: at most this share of new rows equals a member by chance.
    """

    bits: np.ndarray
    ceiling: np.uint64 = _ALL
    by_chance: float = 0.0

    @classmethod
    def of(cls, hashes: np.ndarray, kept: float = 1.0) -> "Filter":
        """A member's bit is set with the chance `kept`. Below 1, a clear bit proves nothing."""
        hashes = np.unique(hashes)
        size = 64 * (len(hashes) // 32 + 16)
        # The random bits follow from all members. Fresh ones at each save could be averaged away.
        key = hashlib.sha256(hashes.astype("<u8").tobytes()).hexdigest()
        lots = randomness.uniforms(size, "filter", key)
        slots = _slots(hashes, size)
        lots[slots] = np.where(lots[slots] < kept, -1, 2)
        bits = np.zeros(size, bool)
        bits[np.argpartition(lots, size // 2)[: size // 2]] = True
        return cls(np.packbits(bits))

    def may_hold(self, hashes: np.ndarray) -> np.ndarray:
        """Whether each hash matches. If every member was kept, one that does not is no member."""
        is_set = np.unpackbits(self.bits).astype(bool)[_slots(hashes, 8 * len(self.bits))]
        return is_set | (hashes > self.ceiling)

    def chance_of_matches(self, hashes: np.ndarray) -> float:
        """The chance that as many of these hashes would match if they were all new."""
        tested = np.unique(hashes[hashes <= self.ceiling])
        matches = int(self.may_hold(tested).sum())
        rate = 0.5 + self.by_chance * (ROWS_KEPT - 0.5)
        return float(special.bdtrc(matches - 1, len(tested), rate)) if matches else 1.0


def _slots(hashes: np.ndarray, size: int) -> np.ndarray:
    return (mix(hashes) % np.uint64(size)).astype(np.int64)


@dataclasses.dataclass
class Seen:
    """Some data sets that a model has met. Those of this process are known exactly.

    Attributes:
        hashes: the smallest row hashes: a sample of rows that any later set also samples.
        counts: how often each came in one data set.
        ceiling: the hashes above this were dropped.
        sets: the sum of each whole data set's hashes, which the order of its rows does not change.
        filters, wholes: what earlier processes stored of the rows, and of the sets.
        knows_whole_photos: whether some come from a release that knew no photo by its draft.
    """

    hashes: np.ndarray = dataclasses.field(default_factory=_empty)
    counts: np.ndarray = dataclasses.field(default_factory=_empty)
    ceiling: np.uint64 = _ALL
    sets: np.ndarray = dataclasses.field(default_factory=_empty)
    filters: tuple[Filter, ...] = ()
    wholes: np.ndarray = dataclasses.field(default_factory=_empty)
    knows_whole_photos: bool = False

    def __bool__(self) -> bool:
        return bool(len(self.hashes) or len(self.sets) or len(self.wholes) or self.filters)

    @classmethod
    def of(cls, rows: np.ndarray) -> "Seen":
        seen = cls()
        seen.add(rows)
        return seen

    def add(self, rows: np.ndarray) -> None:
        """Add a data set, by the hashes of its rows. A large photo is always known by its draft."""
        for decoded in pixels.decodings(rows):
            hashes, counts = np.unique(decoded, return_counts=True)
            sets = _set_hash(decoded) if len(hashes) >= _LEAST_SET else _empty()
            self.merge(Seen(hashes, counts, sets=sets))

    def merge(self, other: "Seen") -> None:
        hashes, slots = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.zeros(len(hashes), np.uint32)
        np.maximum.at(counts, slots, np.concatenate([self.counts, other.counts]).astype(np.uint32))
        # The ceiling is rounded, so that it reveals no row's hash.
        beyond = hashes[SKETCH_SIZE : SKETCH_SIZE + 1] >> np.uint64(40) << np.uint64(40)
        self.ceiling = min(self.ceiling, other.ceiling, *beyond)
        is_kept = hashes <= self.ceiling
        self.hashes, self.counts = hashes[is_kept], counts[is_kept]
        self.sets = np.union1d(self.sets, other.sets)
        self.filters = _distinct([*self.filters, *other.filters])
        self.wholes = np.union1d(self.wholes, other.wholes)
        self.knows_whole_photos |= other.knows_whole_photos

    def without_stored(self, part: "Seen") -> "Seen":
        """What is left when the stored `part`, which was merged in, is taken out again."""
        dropped = {each.bits.tobytes() for each in part.filters}
        filters = tuple(each for each in self.filters if each.bits.tobytes() not in dropped)
        wholes = np.setdiff1d(self.wholes, part.wholes)
        return dataclasses.replace(self, filters=filters, wholes=wholes)

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        """The stored form, which holds no row's hash."""
        filters = self.filters
        if len(self.hashes):
            by_chance = math.ceil(1000 * self._by_chance()) / 1000
            own = Filter(Filter.of(self.hashes, ROWS_KEPT).bits, self.ceiling, by_chance)
            filters = _distinct([*filters, own])
        about = [(len(each.bits), each.ceiling, round(each.by_chance * 1000)) for each in filters]
        return {
            f"{prefix}_bits": np.concatenate([np.zeros(0, np.uint8), *(f.bits for f in filters)]),
            f"{prefix}_filters": np.array(about, np.uint64).reshape(-1, 3),
            f"{prefix}_wholes": np.union1d(self.wholes, _one_way(self.sets)),
            **({prefix + PHOTOS: np.ones(1, np.uint8)} if self.knows_whole_photos else {}),
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str) -> "Seen":
        bits, about, wholes = (np.asarray(arrays[name]) for name in array_names(prefix))
        is_whole = about.shape[1:] == (3,) and bits.ndim == wholes.ndim == 1
        if not (is_whole and about[:, 0].all() and about[:, 0].sum() == len(bits)):
            raise ValueError("The record of the rows that the model has seen is damaged.")
        parts = np.split(bits.astype(np.uint8), np.cumsum(about[:, 0]).astype(int))
        filters = [
            Filter(part, row[1], row[2] / 1000) for part, row in zip(parts, about, strict=False)
        ]
        return cls(
            filters=tuple(filters),
            wholes=wholes.astype(np.uint64),
            knows_whole_photos=prefix + PHOTOS in arrays,
        )

    def overlaps(self, rows: np.ndarray) -> bool:
        """Whether these row hashes are known in a way that chance does not explain.

        Data with few distinct rows repeats them by chance, so a match alone proves nothing. The
        tests look for patterns that a fresh sample would not have.
        """
        return any(map(self._overlaps, pixels.decodings(rows)))

    def overlaps_labelled(self, rows: np.ndarray, labels: np.ndarray) -> bool:
        """As `overlaps`, for a kind of record that also needs the rows' labels."""
        return self.overlaps(rows)

    def _overlaps(self, rows: np.ndarray) -> bool:
        whole = _set_hash(rows)
        if whole[0] in self.sets or _one_way(whole)[0] in self.wholes:
            return True
        chances = [each.chance_of_matches(rows) for each in self.filters]
        matched, times = np.unique(rows[np.isin(rows, self.hashes)], return_counts=True)
        if len(matched):
            chances += [
                self._chance_of_so_many(rows, len(matched)),
                self._chance_of_the_same_repeats(matched, times),
                self._chance_of_so_few_repeats(times),
            ]
        return min(chances, default=1.0) < FALSE_ALARM

    def _by_chance(self) -> float:
        """A fresh row matches about as often as the known rows repeated (Good–Turing)."""
        repeated = int(self.counts[self.counts > 1].sum())
        return clopper_pearson(repeated, int(self.counts.sum()), delta=FALSE_ALARM)

    def _chance_of_so_many(self, rows: np.ndarray, matches: int) -> float:
        sampled = int(np.sum(rows <= self.ceiling))
        return float(special.bdtrc(matches - 1, sampled, self._by_chance()))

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


def array_names(prefix: str) -> tuple[str, ...]:
    return f"{prefix}_bits", f"{prefix}_filters", f"{prefix}_wholes"


def _set_hash(rows: np.ndarray) -> np.ndarray:
    return np.array([rows.sum(dtype=np.uint64)])


def _one_way(sums: np.ndarray) -> np.ndarray:
    """The sums of two sets that differ in one row would differ by that row's hash."""
    digests = [hashlib.sha256(str(each).encode()).digest()[:8] for each in sums.tolist()]
    return np.frombuffer(b"".join(digests), "<u8").astype(np.uint64)


def _distinct(filters: Iterable[Filter]) -> tuple[Filter, ...]:
    return tuple({each.bits.tobytes(): each for each in filters}.values())
