"""Neighbouring rows that are alike, as a patient's visits or the steps of a time series are.

Independent rows may be sorted, by their label or by any column. So neighbours are compared only
within the stretches on which the sorted columns are constant, and with rows a little farther on.
"""

import re

import numpy as np

from keras_gibbs_core import randomness
from keras_gibbs_core.samples.premises import serials
from keras_gibbs_core.samples.premises.refusal import GROUP_THEM, refusal
from keras_gibbs_core.samples.premises.traits import Pairs, Trait, Traits
from keras_gibbs_core.tables.options import key

# Neighbours are alike if they are this much closer than the controls. A mild likeness passes: one
# writer's digits in scikit-learn's set, sorted by class, have 0.74.
_ALIKE_FEATURES = 0.72
_ALIKE_OUTCOMES = 0.85
_FEW_VALUES = 100
_MOST_KEYS = 8
_HEAD = 256
_TIME = re.compile(r"(.*_)?(t|time|timestamp|ts|date|datetime|epoch|step|frame)")


def check(traits: Traits) -> None:
    pairs = _neighbours(_stretches(traits))
    found = [each.name for each in traits.outcomes if pairs.ratio([each]) < _ALIKE_OUTCOMES]
    found += ["features"] if pairs.ratio(traits.probes) < _ALIKE_FEATURES else []
    if found:
        raise refusal(
            "independent",
            f"Neighbouring rows are far more alike than chance allows, in their {' and '.join(found)}, "
            "as one patient's visits or the steps of a time series are.",
            f"{GROUP_THEM}. For a time series, group by periods that outlast its memory",
        )


def _stretches(traits: Traits) -> np.ndarray:
    """Number the runs of rows that agree in the columns by which the sample is sorted."""
    is_start = np.arange(len(traits)) == 0
    candidates = (traits.labels, *traits.columns, *traits.sort_keys, *traits.outcomes[1:])
    for _ in range(_MOST_KEYS):
        keys = (each for each in candidates if _is_key(each, is_start, traits))
        if (found := next(keys, None)) is None:
            break
        is_start[1:] |= np.diff(found.ranks) != 0
    return np.cumsum(is_start)


def _is_key(trait: Trait, is_start: np.ndarray, traits: Traits) -> bool:
    """Whether the stretches so far are each sorted by this column, and it divides them further."""
    if not trait.is_text and not _is_monotone(trait.values[:_HEAD], is_start[:_HEAD]):
        return False
    changes = np.count_nonzero((np.diff(trait.ranks) != 0) & ~is_start[1:])
    if not changes:
        return False
    is_class = trait is traits.labels or trait in traits.sort_keys
    if trait.is_text and (is_class or trait.distinct <= _FEW_VALUES):
        stretches = np.cumsum(is_start)
        needed = len(np.unique(stretches * trait.distinct + trait.ranks)) - stretches[-1]
        if trait in traits.outcomes[1:]:  # a few runs of errors are evidence
            return bool(changes == needed)
        # Files that were each sorted may have been joined, so a value may have a few runs.
        return bool(changes < min(3 * (needed + 1), len(traits) / 4))
    # Time and row numbers are what dependent rows are sorted by.
    is_measured = trait.is_feature and not (
        _TIME.fullmatch(key(trait.name)) or serials.is_serial(trait)
    )
    is_fit = not trait.is_text and (is_measured or trait.distinct <= _FEW_VALUES)
    return is_fit and _is_monotone(trait.values, is_start)


def _is_monotone(values: np.ndarray, is_start: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(values.astype(np.float64))[~is_start[1:]]
    return not ((steps > 0).any() and (steps < 0).any())


def _neighbours(stretches: np.ndarray) -> Pairs:
    """Each row with the next, and with one about a twentieth of its stretch farther on."""
    rows = np.arange(len(stretches))
    sizes = np.bincount(stretches)[stretches]
    lags = np.maximum(2, sizes // 20) * (1 + randomness.uniforms(len(rows), "lags"))
    controls = rows + lags.astype(int)
    is_inside = controls < len(rows)
    is_inside[is_inside] = stretches[controls[is_inside]] == stretches[is_inside]
    return Pairs.of(rows[is_inside], rows[is_inside] + 1, controls[is_inside])
