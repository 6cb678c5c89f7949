"""A row number among the features, which in a sorted file gives the labels away."""

import itertools

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import Trait, Traits, evenly_spaced, traits_of, units
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name

_HEAD = 256
_LEAST_ROWS = 20
_BINS = 10
_COMMON = 20
_FALSE_ALARM = 1e-4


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
