"""Copies of rows beyond chance, as after oversampling or after joining a file with itself.

Coarse columns repeat rows by chance. But then different rows often agree on most of the columns
too, or the rows repeat as often once each column is shuffled on its own. And chance
never gives many rows the same number of copies, and few rows one more or one fewer.
"""

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises.refusal import Dependence
from keras_gibbs_core.samples.premises.traits import MOST_ROWS, Trait, traits_of
from keras_gibbs_core.samples.sample import Sample

_LEAST_SHARE = 0.01
_LEAST_COPIES = 5
_LEAST_DISTINCT = 20
# One column with no more values than this holds categories.
_FEW_VALUES = 100
# A coarse column has at most this many values for each distinct row.
_COARSE = 0.7
_FALSE_ALARM = 1e-4


def find(sample: Sample) -> Dependence | None:
    """Copies that the sample's groups keep apart."""
    hashes = _score_hashes(sample) if sample.is_recorded else sample.hashes
    if hashes is None:
        return None
    rows = np.arange(len(sample))
    if sample.groups is not None:  # copies within a group do no harm
        pairs = pd.Series(hashing.mix(hashes) + sample.groups.codes.astype(np.uint64))
        rows = rows[~pairs.duplicated().to_numpy()]
    # One row may be common, as an empty form is.
    codes = pd.factorize(hashes[rows])[0]
    rows = rows[codes != np.bincount(codes).argmax()]
    is_copy = pd.Series(hashes[rows]).duplicated().to_numpy()
    count = int(is_copy.sum())
    if count < max(_LEAST_COPIES, _LEAST_SHARE * len(rows)):
        return None
    # Different rows may get one score, so scores show copies only by how evenly they repeat.
    is_even = _repeat_evenly(hashes[rows])
    if not is_even and (sample.is_recorded or _by_chance(sample.blocks, rows, rows[~is_copy])):
        return None
    return Dependence(
        Groups(pd.factorize(hashes)[0].astype(np.int64), "copies of a row"),
        f"At least {count:,} of the {len(sample):,} rows are copies of another, which chance does "
        "not explain.",
        "Remove the copies before the rows are split, or pass `groups=` (--group) if none of them "
        "is among the training rows",
    )


def _score_hashes(sample: Sample) -> np.ndarray | None:
    """None for recorded answers, which repeat evenly where the classes are balanced."""
    heads = (block.values[:100] for block in sample.blocks if not block.is_text)
    are_scores = any(head.dtype.kind == "f" and (head > np.floor(head)).any() for head in heads)
    return hashing.row_hashes(sample.blocks, len(sample)) if are_scores else None


def _repeat_evenly(hashes: np.ndarray) -> bool:
    """Whether some number of copies is too common beside its neighbours.

    Independent draws give each distinct row a Poisson count. If n[k] rows are expected to come k
    times, then k! n[k] is log-convex whatever their means: n[k]² k / (k + 1) ≤ n[k − 1] n[k + 1].
    """
    sizes = np.append(np.bincount(np.unique(hashes, return_counts=True)[1]), 0)
    times = 2 + np.flatnonzero(sizes[2:])
    least = special.gammaincinv(sizes[times], _FALSE_ALARM)
    below, above = (special.gammainccinv(sizes[times + at] + 1, _FALSE_ALARM) for at in (-1, 1))
    return bool((least**2 * times / (times + 1) > below * above).any())


def _by_chance(blocks: list[hashing.Block], rows: np.ndarray, distinct: np.ndarray) -> bool:
    share = 1 - len(distinct) / len(rows)
    columns = list(traits_of(blocks, distinct[:MOST_ROWS], is_feature=True))
    varying = _varying(columns)
    if len(varying) < 2:
        return len(distinct) <= _FEW_VALUES or not any(columns[at].is_text for at in varying)
    kept = [columns[place] for place in varying]
    agreeing = min(_repeated(kept[start::2]) for start in (0, 1))
    if len(kept) >= 8:
        quarters = [[each for at, each in enumerate(kept) if at % 4 != out] for out in range(4)]
        agreeing = min(agreeing, max(map(_repeated, quarters)))
    if len(distinct) < _LEAST_DISTINCT or agreeing > min(share / 2, 0.2):
        return True
    generator = np.random.Generator(np.random.Philox(0))
    columns = list(traits_of(blocks, rows[:MOST_ROWS], is_feature=True))
    # A shuffled copy lands on a row of its own, unless the columns are coarse.
    shuffled = [Trait("", generator.permutation(columns[at].ranks)) for at in varying]
    return _repeated(shuffled) > share / 2


def _varying(columns: list[Trait]) -> list[int]:
    """The places of the columns that vary. A code and its name, or the like, count as one."""
    places: dict[bytes | int, int] = {}
    for place, each in enumerate(columns):
        if each.distinct > 1:
            is_coarse = each.distinct <= _COARSE * len(each.values)
            places.setdefault(pd.factorize(each.ranks)[0].tobytes() if is_coarse else place, place)
    return list(places.values())


def _repeated(columns: list[Trait]) -> float:
    """The share of the rows that agree with an earlier one in all of these columns."""
    blocks = [
        hashing.Block(each.ranks.astype(np.uint64)[:, None], is_text=True) for each in columns
    ]
    rows = len(columns[0].values)
    return 1 - len(pd.unique(hashing.row_hashes(blocks, rows))) / rows
