"""A row number or a clock among the features, which in a sorted file gives the labels away."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import (
    Trait,
    Traits,
    evenly_spaced,
    is_time_name,
    traits_of,
    units,
)
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name

_HEAD = 256
_LEAST_ROWS = 20
_BINS = 10
_COMMON = 20
_FALSE_ALARM = 1e-4
_NEARLY_ALL = 0.9
_DATE = r"\d{4}[-/]\d\d[-/]\d\d"
# Dates written as 20240131, and Unix times from 1989 to 2096 in seconds down to nanoseconds.
_TIMESTAMPS = ((1989e4, 2097e4), *((6e8 * 1000**power, 4e9 * 1000**power) for power in range(4)))


def check(traits: Traits, sample: Sample) -> None:
    are_serial = [each.is_feature and is_serial(each) for each in traits.columns]
    if not any(are_serial):
        return
    # The first rows of a sorted file may all have one label.
    rows = evenly_spaced(units(sample))
    labels = Trait("", sample.labels.codes[rows], is_text=True)
    for trait in itertools.compress(traits_of(sample.blocks, rows, is_feature=True), are_serial):
        if is_related(trait, labels):
            raise refusal(
                "independent",
                f"The feature {trait.name!r} numbers the rows, and the labels follow that number, as "
                "they do in a sorted file. New rows would not.",
                "Leave the column out (--drop)",
            )


def check_clocks(traits: Traits, sample: Sample) -> None:
    """Raise if the rows came in the order of a feature that is a timestamp, and the labels follow."""
    features = (each for each in traits.columns if each.is_feature)
    wanted = {each.name for each in features if each.is_text or is_time_name(each.name)}
    rows = evenly_spaced(units(sample))
    labels = Trait("", sample.labels.codes[rows], is_text=True)
    orders = [np.arange(len(rows))]
    if sample.former_places is not None:
        orders.append(np.argsort(sample.former_places[rows]))
    for place, name in enumerate(containers.column_names(sample.x) or ()):
        if name not in wanted:
            continue
        times = _times(containers.column_at(sample.x, place).iloc[rows])
        if times is None or not any(_runs_one_way(times[order]) for order in orders):
            continue
        if is_related(Trait(name, times), labels):
            raise refusal(
                "independent",
                f"The feature {name!r} is a timestamp that runs through the rows, and the labels "
                "follow it, as they do in a file that was collected class by class. New rows come "
                "later, and would not.",
                "Leave the column out (--drop)",
            )


def _times(column: pd.Series) -> np.ndarray | None:
    """Numbers in the order of a column's points in time. A duration or any other column has none."""
    head = column.dropna().iloc[:_HEAD]
    if head.astype(str).str.match(_DATE).sum() > _NEARLY_ALL * len(head):
        times = column if column.dtype.kind == "M" else column.astype(str).where(column.notna())
        return times.rank().to_numpy(float, na_value=np.nan)
    if column.dtype.kind == "m" or not is_time_name(str(column.name)):
        return None
    numbers = pd.to_numeric(column.astype(str) if column.dtype.kind == "O" else column, "coerce")
    is_time = any(
        numbers.between(*span).sum() > _NEARLY_ALL * numbers.count() for span in _TIMESTAMPS
    )
    return numbers.to_numpy(float, na_value=np.nan) if is_time else None


def _runs_one_way(times: np.ndarray) -> bool:
    """A log may have the newest row first, and a few rows out of turn."""
    steps = np.diff(times[np.isfinite(times)])
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(max(rises, falls) > _NEARLY_ALL * (rises + falls))


def is_serial(trait: Trait) -> bool:
    """Whether the column holds whole numbers that count rows, as no measurement does."""
    head = trait.values[:_HEAD]
    if trait.is_text or len(head) < _LEAST_ROWS or (head != np.floor(head.astype(float))).any():
        return False
    if len(pd.unique(head)) < len(head) / 2:
        return False
    values = trait.values.astype(np.float64)
    steps, counts = np.unique(np.diff(values), return_counts=True)
    if is_id_name(trait.name) or counts[steps != 0].max() > len(values) / 2:
        return True
    # Independent draws that often fall side by side would fall on each other half as often.
    gaps = np.diff(np.sort(values))
    beside = np.count_nonzero(gaps == gaps[gaps > 0].min())
    return bool(beside >= 2 * _LEAST_ROWS and np.count_nonzero(gaps == 0) < beside / 20)


def is_related(trait: Trait, classes: Trait, false_alarm: float = _FALSE_ALARM) -> bool:
    """Whether a column's values, or its tenths, have different shares of some classes."""
    bins = trait.ranks
    if not trait.is_text and trait.distinct > _BINS:
        counts = np.bincount(bins)
        bins = ((np.cumsum(counts) - counts) * _BINS // len(bins))[bins]
    cells = _common(bins) * (_COMMON + 1) + _common(classes.ranks)
    table = np.bincount(cells, minlength=(_COMMON + 1) ** 2).reshape(_COMMON + 1, -1)
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return False
    # Unlike Pearson's statistic, the likelihood ratio does not grow large on nearly empty cells.
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = 2 * special.rel_entr(table, expected).sum()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return bool(special.chdtrc(freedom, statistic) < false_alarm)


def _common(codes: np.ndarray) -> np.ndarray:
    """The codes, with all but the commonest made one."""
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.minimum(places, _COMMON)[codes]
