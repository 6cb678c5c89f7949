"""Neighbouring rows that are alike, as a patient's visits or the steps of a time series are.

Independent rows may be sorted, by their label or by any column. So neighbours are compared only
within the stretches on which the sorted columns are constant, and with rows a little farther on.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_gibbs_core import randomness
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.premises import serials
from keras_gibbs_core.samples.premises.refusal import GROUP_THEM, refusal
from keras_gibbs_core.samples.premises.traits import Pairs, Trait, Traits, is_time_name
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name

# Neighbours are alike if they are this much closer than the controls. A mild likeness passes: one
# writer's digits in scikit-learn's set, sorted by class, have 0.74.
_ALIKE_FEATURES = 0.72
_ALIKE_OUTCOMES = 0.85
_FEW_VALUES = 100
_MOST_KEYS = 32
_MOST_PERIOD = 256
_NEARLY_ALL = 0.9
# Controls lie this share of a stretch farther on, or else this many rows.
_FAR = 0.05
_NEAR = 4
_MOST_CLOCKS = 2
_MOST_JOINED = 2000
_HEAD = 256


def check(traits: Traits, sample: Sample) -> None:
    _refuse(_alike(traits), "")
    # Shuffling does not make rows independent, and a time, an id or a file's name undoes it.
    for name, times in itertools.islice(_clocks(traits, sample), _MOST_CLOCKS):
        if (np.diff(times) < 0).any():
            restored = traits.take(np.argsort(times, kind="stable"))
            # A name such as `beagle_12.jpg` may tell the label and the answer of independent rows.
            found = _alike(restored) if is_time_name(name) else _alike_in_facts(restored)
            _refuse(found, f" in the order of {name!r}")
    if sample.former_places is not None:
        places = sample.former_places[traits.rows]
        restored = traits.take(np.argsort(places, kind="stable"))
        series = int(np.unique(places, return_counts=True)[1].max())
        found = _alike_in_joined(restored, series) or _alike(restored)
        # The table may have been sorted by a column that is gone, which labels and scores follow.
        if "errors" in found or ("features" in found and not traits.is_recorded):
            _refuse(found, " in the order of the index, which they had before they were shuffled,")


def _refuse(found: list[str], where: str) -> None:
    if found:
        raise refusal(
            "independent",
            f"Neighbouring rows{where} are far more alike than chance allows, in their "
            f"{' and '.join(found)}, as one patient's visits or the steps of a time series are.",
            f"{GROUP_THEM}. For a time series, group by periods that outlast its memory",
        )


def _alike(traits: Traits) -> list[str]:
    """The names of the traits in which neighbouring rows are alike beyond chance."""
    *earlier, stretches = _stretches(traits)
    pairs = _neighbours(stretches, 1, _FAR)
    found = [each.name for each in traits.outcomes if pairs.ratio([each]) < _ALIKE_OUTCOMES]
    # Late in a file that is sorted by confidence, scores differ by less than the key's last digit.
    probes = [] if traits.is_recorded and traits.rows.min() > 0 else traits.probes
    found += ["features"] if pairs.ratio(probes) < _ALIKE_FEATURES else []
    if found:
        return found
    # Other neighbours count only if both their labels and their features are alike.
    others = [_neighbours(stretches, step, _FAR)] if (step := _period(traits)) > 1 else []
    if earlier and stretches[-1] > _NEARLY_ALL * len(traits):
        # The last key may grow with time, as a mileage does. If it is a mere measurement, then the
        # next row is hardly closer than the few after it.
        others.append(_neighbours(earlier[-1], 1, 0))
    for pairs in others:
        labels = pairs.ratio([traits.labels])
        if labels < _ALIKE_OUTCOMES and pairs.ratio(traits.facts) < _ALIKE_FEATURES:
            return ["labels", "features"]
    return []


def _alike_in_facts(traits: Traits) -> list[str]:
    pairs = _neighbours(_stretches(traits)[-1], 1, _FAR)
    return ["features"] if pairs.ratio(traits.facts) < _ALIKE_FEATURES else []


def _alike_in_joined(traits: Traits, series: int) -> list[str]:
    """Joined series share their places, so a row's neighbour is the closest of the next few."""
    steps = np.arange(1, _NEAR * series + 1)[:, None]
    far = max(len(steps), int(_FAR * len(traits)))
    rows = np.arange(min(len(traits) - far - len(steps), _MOST_JOINED))
    if traits.is_recorded or not traits.facts or not 1 < series <= _MOST_KEYS:
        return []

    def closest(starts: np.ndarray) -> np.ndarray:
        distances = sum(each.distances(rows, starts + steps) for each in traits.facts)
        return starts + 1 + np.argmin(distances, axis=0)

    pairs = Pairs.of(rows, closest(rows), closest(rows + far))
    are_labels_alike = pairs.ratio([traits.labels]) < _ALIKE_OUTCOMES
    is_alike = are_labels_alike and pairs.ratio(traits.facts) < _ALIKE_FEATURES
    return ["labels", "features"] if is_alike else []


def _period(traits: Traits) -> int:
    """How far on the most similar row tends to be, as where several series take turns."""
    rows = np.arange(min(_HEAD, len(traits) // 2))
    steps = np.arange(1, min(_MOST_PERIOD, len(traits) // 10) + 1)[:, None]
    if not len(steps) or not traits.facts:
        return 1
    distances = sum(each.distances(rows, rows + steps).sum(axis=1) for each in traits.facts)
    return int(np.argmin(distances)) + 1


def _clocks(traits: Traits, sample: Sample) -> Iterator[tuple[str, np.ndarray]]:
    """The columns that may tell in which order the rows came about, with each row's place."""
    for trait in sorted(traits.columns, key=lambda each: not is_time_name(each.name)):
        is_named = is_time_name(trait.name) or is_id_name(trait.name)
        # A feature such as `wait_time` is a measurement.
        if not (trait.is_text or (is_named and not trait.is_feature)):
            continue
        if trait.distinct <= max(_FEW_VALUES, 0 if is_time_name(trait.name) else len(traits) / 2):
            continue
        if not trait.is_text:
            yield trait.name, trait.ranks
        elif (texts := _codes(trait, sample, traits.rows)) is not None:
            yield trait.name, pd.factorize(texts, sort=True)[0]


def _codes(trait: Trait, sample: Sample, rows: np.ndarray) -> pd.Series | None:
    """A column's texts if they hold digits, as dates and the names of files do."""
    table = sample.x if trait.is_feature else sample.others
    names = list(containers.column_names(table) or ())
    if trait.name not in names:
        return None
    column = containers.as_plain(table).iloc[rows, names.index(trait.name)]
    has_digits = column.iloc[:_HEAD].astype(str).str.contains(r"\d").mean() > _NEARLY_ALL
    return column.astype(str) if has_digits else None


def _stretches(traits: Traits) -> list[np.ndarray]:
    """Number the runs of rows that agree in none, one, two... of the columns that they are sorted by."""
    is_start = np.arange(len(traits)) == 0
    stretches = [np.cumsum(is_start)]
    candidates = (traits.labels, *traits.columns, *traits.sort_keys, *traits.outcomes[1:])
    for _ in range(_MOST_KEYS):
        keys = (each for each in candidates if _is_key(each, is_start, traits))
        if (found := next(keys, None)) is None:
            break
        is_start[1:] |= np.diff(found.ranks) != 0
        stretches.append(np.cumsum(is_start))
    return stretches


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
        if is_class and changes == needed:
            return True
        # Files that were each sorted may have been joined, so a value may have a few runs.
        return bool(changes < min(3 * (needed + 1), len(traits) / 4))
    # Time and row numbers are what dependent rows are sorted by.
    may_be_feature = trait.is_feature or traits.is_recorded
    is_measured = may_be_feature and not (is_time_name(trait.name) or serials.is_serial(trait))
    is_fit = not trait.is_text and (is_measured or trait.distinct <= _FEW_VALUES)
    return is_fit and _is_monotone(trait.values, is_start)


def _is_monotone(values: np.ndarray, is_start: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        steps = np.diff(values.astype(np.float64))[~is_start[1:]]
    return not ((steps > 0).any() and (steps < 0).any())


def _neighbours(stretches: np.ndarray, step: int, reach: float) -> Pairs:
    """Each row with the one a step on, and with one that is about `reach` of its stretch farther.

    That is a whole number of steps too, so classes that take turns are no evidence.
    """
    rows = np.arange(len(stretches))
    sizes = np.bincount(stretches)[stretches]
    least = np.maximum(2 if reach else _NEAR, sizes * reach // step)
    controls = rows + step * (least * (1 + randomness.uniforms(len(rows), "lags"))).astype(int)
    is_inside = controls < len(rows)
    is_inside[is_inside] = stretches[controls[is_inside]] == stretches[is_inside]
    return Pairs.of(rows[is_inside], rows[is_inside] + step, controls[is_inside])
