"""Neighbouring rows that are alike, as a patient's visits or the steps of a time series are.

Independent rows may be sorted, by their label or by any column. So neighbours are compared only
within the stretches on which the sorted columns are constant, and with rows a little farther on.
Shuffled rows are put into each order that `clocks` finds. An order of time gets the same check, and
every order gets that of `wandering`.
"""

import dataclasses
import itertools

import numpy as np
import pandas as pd

from keras_gibbs_core import randomness
from keras_gibbs_core.samples.premises import calendars, jumps, wandering
from keras_gibbs_core.samples.premises.clocks import Clock, clocks_of, is_serial, is_timestamp
from keras_gibbs_core.samples.premises.refusal import GROUP_THEM, refusal
from keras_gibbs_core.samples.premises.traits import (
    Pairs,
    Trait,
    Traits,
    evenly_spaced,
    is_time_name,
)
from keras_gibbs_core.samples.sample import Sample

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
_MOST_CLOCKS = 3
_MOST_COARSE = 64
_MOST_UNITS = 4
_MOST_PANEL_ROWS = 20_000
# The other clocks share this many cells, but each gets a least number of rows.
_MOST_CELLS = 500_000
_LEAST_ROWS = 3000
_LEAST_STEPS = 20
_MOST_FILES = 10
_LEAST_RISES = 10
_MOST_JOINED = 2000
_HEAD = 256


def check(traits: Traits, sample: Sample) -> None:
    clocks = list(clocks_of(traits, sample))
    # Like any measurement, a date of birth or a sentence may be what independent rows are sorted by.
    keys = [each.places for each in clocks if each.is_prose or (each.is_date and each.is_measured)]
    if keys:
        traits = dataclasses.replace(traits, sort_keys=[*traits.sort_keys, *keys])
    traits = calendars.with_rhythms(traits, sorted(clocks, key=_unlikeliness))
    sortings = _stretches(traits)
    _refuse(_alike(traits, sortings), "")
    if traits.rows[0] == 0 and len(sortings) == 1:  # they are sorted by nothing
        jumps.check(traits)
    # Shuffling does not make rows independent, and any column may undo it.
    clocks = [each for each in clocks if each.is_fine]
    if traits.rows[0] > 0:  # the first rows of a shuffled file stand for all
        clocks = [each for each in clocks if not each.is_measured]
    _check_clocks(traits, clocks)


def _check_clocks(traits: Traits, clocks: list[Clock]) -> None:
    ranked = sorted(clocks, key=_unlikeliness)
    likeliest, tried = ranked[:_MOST_CLOCKS], set(ranked[:_MOST_COARSE])
    # Of very many columns, such as pixels, only those that tell most rows apart are all tried.
    clocks = [each for each in clocks if each in tried or each.places.distinct > len(traits) / 2]
    most = max(_LEAST_ROWS, _MOST_CELLS // max(1, len(clocks)))
    for clock in clocks:
        where = f" in the order of {clock.title}"
        if clock in likeliest and not clock.is_measured:
            _refuse(_alike_in_time(traits, clock), where)
        _refuse(_wandering(traits, clock, len(traits) if clock in likeliest else most), where)
    for clock, unit in itertools.product(likeliest, _units(traits) if clocks else ()):
        found = _wandering(traits, clock, _MOST_PANEL_ROWS, unit)
        # A threshold on a measurement shows in every unit again, and so at many places.
        if found and (
            clock.is_time or ("features" in found and _parts_series(traits, clock, unit))
        ):
            _refuse(found, f" in the order of {clock.title} within each {unit.name!r}")


def _unlikeliness(clock: Clock) -> tuple[int, ...]:
    is_column = clock.column is not None
    return (
        clock.is_measured,
        is_column,
        not clock.is_time,
        not clock.is_date,
        -clock.places.distinct,
    )


def _units(traits: Traits) -> list[Trait]:
    """Some columns that may tell several series apart."""
    columns = (each for each in traits.columns if not (traits.is_recorded and each.is_feature))
    found = [each for each in columns if 1 < each.distinct <= len(traits) / _LEAST_STEPS]
    return sorted(found, key=lambda each: (not each.is_text, -each.distinct))[:_MOST_UNITS]


def _parts_series(traits: Traits, clock: Clock, unit: Trait) -> bool:
    """Whether the next row of a unit is more alike than the next row of all units."""
    order = clock.places.order
    places = np.argsort(unit.ranks[order], kind="stable")
    pairs = Pairs.of(order[places[:-1]], order[places[1:]], np.roll(order, -1)[places[:-1]])
    return any(pairs.ratio([each]) < 1 for each in traits.outcomes)


def _wandering(traits: Traits, clock: Clock, most: int, unit: Trait | None = None) -> list[str]:
    """What wanders along the clock in some `most` rows, within each value of a `unit`."""
    rows = evenly_spaced(np.flatnonzero(~pd.isna(clock.values)), most)
    parts = None if unit is None else unit.ranks * len(traits)
    times = clock.places
    if parts is not None:
        times = Trait("", (parts[rows] + times.ranks[rows]).astype(float))
    elif len(rows) < len(traits):
        times = Trait("", clock.values[rows])
    lanes = rows[wandering.lanes_of(times)]
    if not wandering.found_in(traits, lanes, parts):
        return []
    # A count keeps the order of a table that was sorted by anything, and a code that of categories.
    order = clock.places.order
    stretches = np.empty(len(traits), np.int64)
    stretches[order] = _stretches(_restored(traits, clock, order), not clock.is_count)[-1]
    found = wandering.found_in(traits, lanes, stretches if parts is None else stretches + parts)
    # Along a count, errors and features are judged as in a file's order, where mild likeness passes.
    return found if "labels" in found or not clock.is_count or clock.is_time else []


def _restored(traits: Traits, clock: Clock, order: np.ndarray) -> Traits:
    """Other timestamps, such as the end of a trip, follow a clock even in independent rows."""
    own = clock.parts if clock.column is None else (clock.column.name,)
    rest = [each for each in traits.columns if each.name not in own]
    rest = [each for each in rest if each.is_text or not is_timestamp(each.values)]
    return dataclasses.replace(traits, columns=rest).take(order)


def _alike_in_time(traits: Traits, clock: Clock) -> list[str]:
    """Unlike a measurement, a time or a count explains no likeness, even at a single place."""
    times = clock.places
    series = int(np.bincount(times.ranks).max())
    if series == 1 and (np.diff(times.ranks) > 0).all():
        return []
    restored = _restored(traits, clock, times.order[~pd.isna(clock.values[times.order])])
    if clock.is_time:
        return _alike_in_joined(restored, series) or _alike(restored, _stretches(restored))
    # Rows may have been counted when sorted by a column that is gone, which labels and scores follow.
    found = _alike(restored, _stretches(restored))
    if "errors" in found or ("features" in found and not traits.is_recorded):
        return found
    return _alike_in_joined(restored, series)


def _refuse(found: list[str], where: str) -> None:
    if found:
        raise refusal(
            "independent",
            f"Neighbouring rows{where} are far more alike than chance allows, in their "
            f"{' and '.join(found)}, as one patient's visits or the steps of a time series are.",
            f"{GROUP_THEM}. For a time series, group by periods that outlast its memory",
        )


def _alike(traits: Traits, sortings: list[np.ndarray]) -> list[str]:
    """The names of the traits in which neighbouring rows are alike, within their `_stretches`."""
    *earlier, stretches = sortings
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


def _alike_in_joined(traits: Traits, series: int) -> list[str]:
    """Joined series share their places, so a row's neighbour is the closest of the next few."""
    steps = np.arange(1, _NEAR * series + 1)[:, None]
    far = max(len(steps), int(_FAR * len(traits)))
    rows = np.arange(min(len(traits) - far - len(steps), _MOST_JOINED))
    if not traits.facts or not 1 < series <= _MOST_KEYS:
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


def _stretches(traits: Traits, only_text: bool = False) -> list[np.ndarray]:
    """Number the runs of rows that agree in none, one, two... of the columns that they are sorted by."""
    is_start = np.arange(len(traits)) == 0
    stretches = [np.cumsum(is_start)]
    candidates = (traits.labels, *traits.columns, *traits.sort_keys, *traits.outcomes[1:])
    candidates = tuple(each for each in candidates if each.is_text or not only_text)
    for _ in range(_MOST_KEYS):
        keys = (each for each in candidates if _is_key(each, is_start, traits))
        if (found := next(keys, None)) is None:
            break
        is_start[1:] |= np.diff(found.ranks) != 0
        stretches.append(np.cumsum(is_start))
    return stretches


def _is_key(trait: Trait, is_start: np.ndarray, traits: Traits) -> bool:
    """Whether the stretches so far are each sorted by this column, and it divides them further."""
    if not trait.is_text and not _is_sorted(trait.values[:_HEAD], is_start[:_HEAD]):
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
    if trait.is_text or not _is_sorted(trait.values, is_start):
        return False
    if trait.distinct <= _FEW_VALUES or trait in traits.sort_keys:
        return True
    is_time = is_time_name(trait.name) or is_timestamp(trait.values) or is_serial(trait)
    return may_be_feature and not is_time


def _is_sorted(values: np.ndarray, is_start: np.ndarray) -> bool:
    """Missing values come first or last. Scattered ones would hide the steps between the others."""
    values = values.astype(np.float64)
    is_missing = np.isnan(values)
    ends = (np.inf, -np.inf) if is_missing.any() else (np.inf,)
    return any(_runs_one_way(np.where(is_missing, end, values), is_start) for end in ends)


def _runs_one_way(values: np.ndarray, is_start: np.ndarray) -> bool:
    """Sorted files may have been joined, so the values may start again a few times."""
    with np.errstate(invalid="ignore"):
        steps = np.diff(values)[~is_start[1:]]
    fewer, more = sorted([np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)])
    return bool(fewer < _MOST_FILES and fewer * _LEAST_RISES <= more)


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
