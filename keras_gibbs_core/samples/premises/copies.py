"""Copies of rows beyond chance, as after oversampling or after joining a file with itself.

Coarse columns repeat rows by chance. But then different rows often agree on most of the columns
too, or the rows repeat as often once each column is shuffled on its own.
"""

import numpy as np
import pandas as pd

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


def find(sample: Sample) -> Dependence | None:
    """Copies that the sample's groups keep apart."""
    hashes = sample.hashes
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
    if _by_chance(sample.blocks, rows, rows[~is_copy]):
        return None
    return Dependence(
        Groups(pd.factorize(hashes)[0].astype(np.int64), "copies of a row"),
        f"At least {count:,} of the {len(sample):,} rows are copies of another, which chance does "
        "not explain.",
        "Remove the copies before the rows are split, or pass `groups=` (--group) if none of them "
        "is among the training rows",
    )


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
