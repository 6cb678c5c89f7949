"""Copies of rows beyond chance, as after oversampling or after joining a file with itself.

Coarse columns repeat rows by chance. But then different rows often agree on most of the columns
too, or the rows that repeat have slight variants, or they repeat as often once each column is
shuffled on its own. And chance never gives many rows the same number of copies, and few rows one
more or one fewer.
"""

import dataclasses

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples import hashing
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises.refusal import Dependence, refusal
from keras_gibbs_core.samples.premises.traits import MOST_ROWS, Trait, shuffled, traits_of
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name

_LEAST_SHARE = 0.01
_LEAST_SHARE_OF_A_PART = 0.05
_LEAST_COPIES = 5
_LEAST_DISTINCT = 20
# Fewer columns beside predictions may only say where a row comes from.
_LEAST_FEATURES = 8
# One column with no more values than this holds categories.
_FEW_VALUES = 100
# A coarse column has at most this many values for each distinct row.
_COARSE = 0.7
_FALSE_ALARM = 1e-4
_HEAD = 100
_ALL = slice(None)
# A variant of a row differs in a few columns, each of which has few values.
_FEW_ANSWERS = 10
_MOST_CHANGES = 4
_COLUMNS_A_CHANGE = 10
_MOST_TRIED = 64
_USUALLY_LACKING = 0.08
# A common row comes this many times as often as the typical one.
_COMMON = 10
# A class of many rows was copied if it has far more copies than the rest, and is not much denser.
_MANY = 200
_FAR_MORE = 4
_CLOSER = 1.5
_CROWDED = 0.5


def find(sample: Sample) -> Dependence | None:
    """Copies that the sample's groups keep apart."""
    rows, hashes = _score_hashes(sample) if sample.is_recorded else (_ALL, sample.hashes)
    if hashes is None:
        return None
    kept: np.ndarray | slice = _ALL
    if sample.groups is not None:  # copies within a group do no harm
        kept = ~_are_copies(hashes, sample.groups.codes[rows])
    distinct, sizes = np.unique(hashes[kept], return_counts=True)
    # One row may be common, as an empty form is.
    common, sizes = distinct[sizes.argmax()], np.delete(sizes, sizes.argmax())
    if sizes.sum() - len(sizes) < _LEAST_COPIES:
        return None
    others = np.arange(len(hashes))[kept][hashes[kept] != common]
    if sizes.sum() - len(sizes) < _LEAST_SHARE * sizes.sum():
        others = others[_in_copied_parts(sample, rows, others, hashes)]
        sizes = np.unique(hashes[others], return_counts=True)[1]
    count = int(sizes.sum()) - len(sizes)
    if not count:
        return None
    if not _repeat_evenly(sizes):
        # Different rows may get one score, so scores show copies only by how evenly they repeat.
        if sample.is_recorded:
            return None
        is_chance = _by_chance(sample.blocks, others, pd.factorize(hashes[others])[0])
        if is_chance and not _has_a_copied_class(sample, others[:MOST_ROWS], hashes):
            return None
    if len(hashes) < len(sample):
        hashes = hashing.row_hashes(sample.blocks, len(sample))
    return Dependence(
        Groups(pd.factorize(hashes)[0].astype(np.int64), "copies of a row"),
        f"At least {count:,} of the {len(sample):,} rows are copies of another, which chance does "
        "not explain.",
        "Remove the copies before the rows are split, or pass `groups=` (--group) if none of them "
        "is among the training rows",
    )


def find_beside(sample: Sample) -> Dependence | None:
    """Copies that show in the features which a file keeps beside its recorded predictions."""
    if not sample.is_recorded or sample.others is None:
        return None
    is_feature = [not is_id_name(str(name)) for name in sample.others.columns]
    if sum(is_feature) < _LEAST_FEATURES:
        return None
    features = dataclasses.replace(sample, x=sample.others.loc[:, is_feature], is_recorded=False)
    hashes = hashing.row_hashes([*features.blocks, *sample.blocks], len(sample))
    # A copy has the same prediction too. But a score changes with any feature, so it would make
    # every slight variant of a row look far off.
    return find(dataclasses.replace(features, known_hashes=hashes))


def check_spread(groups: Groups, labels: np.ndarray) -> None:
    """Raise if grouping copies would hide a few common rows that no model can get right.

    They may all fall into training, where the count does not see them.
    """
    if groups.names is not None:
        return
    sizes = np.bincount(groups.codes)
    is_common = sizes >= max(_LEAST_SHARE * len(labels), _COMMON * np.median(sizes))
    rows = is_common[groups.codes]
    counts = pd.crosstab(groups.codes[rows], labels[rows]).to_numpy()
    contradicted = counts.sum() - counts.max(axis=1, initial=0).sum()
    if contradicted >= _LEAST_SHARE * len(labels) and len(counts) < _LEAST_DISTINCT:
        raise refusal(
            "independent",
            f"Just {len(counts)} row(s) make up {rows.mean():.0%} of all, with labels that vary. They "
            "may have been copied, or be common in new rows too.",
            "If somebody copied them, remove the copies",
        )


def _are_copies(hashes: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Flag the rows that repeat an earlier one of their own part."""
    return pd.Series(hashing.mix(hashes) + parts.astype(np.uint64)).duplicated().to_numpy()


def _in_copied_parts(
    sample: Sample, rows: np.ndarray | slice, places: np.ndarray, hashes: np.ndarray
) -> np.ndarray:
    """Flag the `places` among the `rows` whose class or subgroup has many copies for its size.

    A rare one has statements of its own, which a few copies can void. But of many small parts one
    has a high share by luck, so the share must exceed the least beyond chance.
    """
    flags = np.zeros(len(places), bool)
    for column in (sample.labels, *(sample.by.columns if sample.by else ())):
        parts = column.codes[rows][places]
        counts = np.bincount(parts, _are_copies(hashes[places], parts))
        chances = special.bdtrc(counts - 1, np.bincount(parts), _LEAST_SHARE_OF_A_PART)
        flags |= ((counts >= _LEAST_COPIES) & (chances < _FALSE_ALARM))[parts]
    return flags


def _has_a_copied_class(sample: Sample, rows: np.ndarray, hashes: np.ndarray) -> bool:
    """Whether one class has far more copies than the rest, though its rows lie no closer together."""
    rows = rows[shuffled(len(rows))]
    labels = sample.labels.codes[rows]
    is_own = labels == np.bincount(labels, _are_copies(hashes[rows], labels)).argmax()
    size = int(min(is_own.sum(), (~is_own).sum()))
    parts = [rows[is_own][:size], rows[~is_own][:size]]
    distinct = [part[~pd.Series(hashes[part]).duplicated().to_numpy()] for part in parts]
    own, other = (size - len(each) for each in distinct)
    if len(distinct[0]) < _MANY or own < _FAR_MORE * max(other, _LEAST_DISTINCT):
        return False
    near, usual = (_nearly_repeated(sample.blocks, each[: len(distinct[0])]) for each in distinct)
    return near < min(_CLOSER * usual, _CROWDED)


def _nearly_repeated(blocks: list[hashing.Block], rows: np.ndarray) -> float:
    """The share of these distinct rows that agree with an earlier one in three quarters of the columns."""
    columns = list(traits_of(blocks, np.sort(rows), is_feature=True))
    if len(columns) < _LEAST_FEATURES:
        return 1.0
    return float(np.mean(_repeated_in_three_quarters(columns)))


def _score_hashes(sample: Sample) -> tuple[np.ndarray | slice, np.ndarray | None]:
    """Some rows with all their copies, and their hashes.

    There are none for recorded answers, which repeat evenly where the classes are balanced.
    """
    heads = (block.values for block in sample.blocks_in(slice(_HEAD)) if not block.is_text)
    if not any(head.dtype.kind == "f" and (head > np.floor(head)).any() for head in heads):
        return _ALL, None
    rows = hashing.some_rows(sample.blocks, len(sample), MOST_ROWS)
    hashes = hashing.row_hashes(sample.blocks, rows)
    if len(pd.unique(hashes[: _HEAD * _FEW_VALUES])) < _FEW_VALUES:  # so few would show nothing
        return _ALL, hashing.row_hashes(sample.blocks, len(sample))
    return rows, hashes


def _repeat_evenly(copies: np.ndarray) -> bool:
    """Whether some number of copies is too common beside its neighbours.

    Independent draws give each distinct row a Poisson count. If n[k] rows are expected to come k
    times, then k! n[k] is log-convex whatever their means: n[k]² k / (k + 1) ≤ n[k − 1] n[k + 1].
    """
    sizes = np.append(np.bincount(copies), 0)
    times = 2 + np.flatnonzero(sizes[2:])
    least = special.gammaincinv(sizes[times], _FALSE_ALARM)
    below, above = (special.gammainccinv(sizes[times + at] + 1, _FALSE_ALARM) for at in (-1, 1))
    return bool((least**2 * times / (times + 1) > below * above).any())


def _by_chance(blocks: list[hashing.Block], rows: np.ndarray, codes: np.ndarray) -> bool:
    """`codes` number the distinct `rows` in the order in which they first come."""
    is_copy = pd.Series(codes).duplicated().to_numpy()
    distinct = rows[~is_copy]
    share = 1 - len(distinct) / len(rows)
    columns = list(traits_of(blocks, distinct[:MOST_ROWS], is_feature=True))
    varying = _varying(columns)
    if len(varying) < 2:
        return len(distinct) <= _FEW_VALUES or not any(columns[at].is_text for at in varying)
    kept = [columns[place] for place in varying]
    agreeing = min(_repeated(kept[start::2]) for start in (0, 1))
    if len(kept) >= 8:
        agreeing = min(agreeing, max(_repeated_in_three_quarters(kept)))
    if len(distinct) < _LEAST_DISTINCT or agreeing > min(share / 2, 0.2):
        return True
    tried = codes[is_copy][shuffled(len(rows) - len(distinct))[:_MOST_TRIED]]
    if len(distinct) > MOST_ROWS:  # the copies and their variants may be anywhere
        columns = list(traits_of(blocks, distinct, is_feature=True))
    if _have_variants([columns[at] for at in varying], tried, np.bincount(codes)[tried]):
        return True
    generator = np.random.Generator(np.random.Philox(0))
    columns = list(traits_of(blocks, rows[:MOST_ROWS], is_feature=True))
    # A shuffled copy lands on a row of its own, unless the columns are coarse.
    mixed = [Trait("", generator.permutation(columns[at].ranks)) for at in varying]
    return _repeated(mixed) > share / 2


def _have_variants(columns: list[Trait], rows: np.ndarray, sizes: np.ndarray) -> bool:
    """Whether nearly all these rows, which come `sizes` times each, have slight variants too.

    Where coarse columns go together, the usual rows repeat, and the more often they do, the more
    variants they have. Copying makes none.
    """
    finest_first = sorted(columns, key=lambda each: -each.distinct)
    variants = {row: _count_variants(finest_first, row) for row in set(rows.tolist())}
    found = np.array([variants[row] for row in rows.tolist()])
    # Alone, the commonest row would be all the evidence, so one variant suffices for it.
    needed = np.where(sizes == sizes.max(initial=0), 1, np.log(sizes))
    lacking = np.count_nonzero(found < needed)
    return bool(special.bdtrc(lacking - 1, len(rows), _USUALLY_LACKING) > _FALSE_ALARM)


def _count_variants(columns: list[Trait], row: int) -> int:
    """How many rows differ from this one in just a few columns, each of which has few values."""
    most = min(_MOST_CHANGES, len(columns) // _COLUMNS_A_CHANGE)
    near = np.arange(len(columns[0].values))
    changes = np.zeros(len(near), np.int8)
    for column in columns:
        weight = np.int8(1 if column.distinct <= _FEW_ANSWERS else most + 1)
        changes += weight * (column.ranks[near] != column.ranks[row])
        near, changes = near[changes <= most], changes[changes <= most]
        if len(near) == 1:
            break
    return len(near) - 1


def _varying(columns: list[Trait]) -> list[int]:
    """The places of the columns that vary. A code and its name, or the like, count as one."""
    places: dict[bytes | int, int] = {}
    for place, each in enumerate(columns):
        if each.distinct > 1:
            is_coarse = each.distinct <= _COARSE * len(each.values)
            places.setdefault(pd.factorize(each.ranks)[0].tobytes() if is_coarse else place, place)
    return list(places.values())


def _repeated_in_three_quarters(columns: list[Trait]) -> list[float]:
    """The share of the rows that repeat, with each quarter of the columns left out in turn."""
    parts = ([each for at, each in enumerate(columns) if at % 4 != out] for out in range(4))
    return [_repeated(each) for each in parts]


def _repeated(columns: list[Trait]) -> float:
    """The share of the rows that agree with an earlier one in all of these columns."""
    blocks = [
        hashing.Block(each.ranks.astype(np.uint64)[:, None], is_text=True) for each in columns
    ]
    rows = len(columns[0].values)
    return 1 - len(pd.unique(hashing.row_hashes(blocks, rows))) / rows
