"""Values that tie rows together, though no name says that they are ids.

Rows that share such a value and are alike in everything else are refused, since only the user knows
what it stands for. Several columns may serve as one, as a patient's age, height and weight do.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import batches
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.clocks import clock_of
from keras_gibbs_core.samples.premises.ids import (
    ALIKE,
    FEW_VALUES,
    LEAST_EXCESS,
    LIKELY,
    SOMEWHAT_ALIKE,
    gathers_a_rare_class,
    sharing,
)
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.samples.premises.traits import (
    MOST_ROWS,
    Pairs,
    Trait,
    Traits,
    evenly_spaced,
)
from keras_gibbs_core.samples.sample import Sample

_LEAST_SHARE = 0.01
_MOST_ROWS_EACH = 100
_MOST_CANDIDATES = 30
_HEAD = 2000
_SAME = 0.05
# An id of several parts is sought among the finest columns. Rows agree in all its parts `LEAST_EXCESS`
# times as often as if the parts were unrelated, and as they differ by one step in one part.
_MOST_COLUMNS = 12
_MOST_PARTS = 3
_LEAST_VALUES = 10
_ABRUPT = 0.6
_MOSTLY_ONE = 0.25
_MOST_DISTINCT = 0.9


def _settles_a_column(trait: Trait, traits: Traits, pairs: Pairs) -> bool:
    """Whether rows with one value all share a fine column too, as a card's rows share its city."""
    others = (each for each in traits.facts if each is not trait and each.distinct > FEW_VALUES)
    return any(pairs.ratio([each]) < _SAME for each in others)


def check_unnamed(traits: Traits, sample: Sample) -> None:
    # Copies show in any column of scores, so a few of those stand for all.
    is_read = {*traits.probes, *(each for each in traits.columns if not each.is_feature)}
    columns = [each for each in traits.columns if each in is_read or not traits.is_recorded]
    candidates = (each for each in columns if _may_be_id(each, traits))
    for trait in itertools.islice(candidates, _MOST_CANDIDATES):
        if not _marks_relatives(trait, traits, sharing(trait)):
            continue
        # A date is a measurement, so its rows must also be more alike than those of the next date.
        clock = clock_of(trait, sample, traits.rows)
        if not (clock and clock.is_date) or _marks_relatives(trait, traits, sharing(clock.places)):
            raise refusal(
                "independent",
                f"Rows that share a value of {trait.name!r} are far more alike than other rows, as "
                "copies or one customer's rows are.",
                "If it marks rows that belong together, pass it as `groups=` (--group)",
            )
    _check_parts(traits)
    _check_file_names(traits, sample)


def _check_file_names(traits: Traits, sample: Sample) -> None:
    """A name such as `view3_patient017.png` never repeats, but one of its pieces may."""
    files = [] if sample.file_names is None else [("file name", pd.Series(sample.file_names))]
    for name, column in (*sample.named_columns(lambda name: True), *files):
        # The pieces of a feature such as a diagnosis's code are categories.
        if not (name in getattr(sample.others, "columns", ()) or names.holds_files(column)):
            continue
        for example, hashes in names.pieces(column, traits.rows):
            # In the order of its hashes, the next value is unrelated even in a sorted list of files.
            piece = Trait(name, hashes, is_feature=False)
            if _may_be_id(piece, traits) and _marks_relatives(piece, traits, sharing(piece)):
                raise refusal(
                    "independent",
                    f"Rows that share one piece of {name!r}, such as {example!r}, are far more alike "
                    "than other rows, as one patient's images are.",
                    "If it marks rows that belong together, pass that piece as `groups=` (--group), "
                    "for which a folder's images must be in an .npz file",
                )


def check_split_names(train: Sample, test: Sample) -> None:
    """Raise if a piece of the files' names ties test images to training images."""
    if train.file_names is None or test.file_names is None:
        return
    parts = [batches.thinned(part.x, len(part)).x for part in (train, test)]
    codes = np.concatenate([train.labels.codes, test.labels.codes])
    both = Sample(np.concatenate(parts), dataclasses.replace(train.labels, codes=codes))
    traits = Traits.of(both, {}, rows=evenly_spaced(np.arange(len(both)), MOST_ROWS))
    is_test = traits.rows >= len(train)
    files = pd.Series(np.concatenate([train.file_names, test.file_names]))
    for example, hashes in names.pieces(files, traits.rows):
        piece = Trait("file name", hashes, is_feature=False)
        is_shared = np.isin(hashes[is_test], hashes[~is_test]).mean() > LIKELY
        if (
            is_shared
            and _may_be_id(piece, traits)
            and _marks_relatives(piece, traits, sharing(piece))
        ):
            raise refusal(
                "independent",
                f"Test images share one piece of their names, such as {example!r}, with training images "
                "that are much like them, as one patient's are.",
                "Keep all images with one such piece in the same folder",
            )


def _check_parts(traits: Traits) -> None:
    for parts, key in _keys(traits):
        rest = dataclasses.replace(traits, columns=[c for c in traits.columns if c not in parts])
        if not (rest.facts and _may_be_id(key, traits)):
            continue
        pairs = sharing(key)
        # Labels that change slowly with the parts follow a rule, which holds in new rows too.
        beside = traits.labels.distances(pairs.rows, pairs.controls).mean()
        is_abrupt = beside > _ABRUPT * (1 - _agreement(traits.labels.ranks))
        if is_abrupt and _marks_relatives(key, rest, pairs):
            raise refusal(
                "independent",
                f"Rows that agree in {' and '.join(repr(each.name) for each in parts)} are far more "
                "alike than other rows, as one patient's visits are.",
                "If they belong together, give them an id and pass it as `groups=` (--group)",
            )


def _keys(traits: Traits) -> Iterator[tuple[list[Trait], Trait]]:
    """Ever more columns in which rows agree most beyond chance, and their values as one."""
    columns = [each for each in traits.columns if not each.is_feature or each in traits.facts]
    columns = [each for each in columns if _LEAST_VALUES <= each.distinct <= len(traits) / 2]
    columns.sort(key=lambda each: -each.distinct)
    chances = {each: _agreement(each.ranks) for each in columns[: 2 * _MOST_COLUMNS]}
    columns = [each for each in chances if chances[each] < _MOSTLY_ONE][:_MOST_COLUMNS]

    def excess(parts: list[Trait]) -> float:
        codes = pd.factorize(_joined(parts))[0]
        # Each part must tell more rows apart, and a few chance repeats say nothing.
        fewer = max(parts[-1].distinct, len(pd.unique(_joined(parts[:-1]))))
        if not fewer <= codes.max() < _MOST_DISTINCT * len(codes):
            return 0.0
        return _agreement(codes) / math.prod(chances[each] for each in parts)

    options = [list(pair) for pair in itertools.combinations(columns, 2)]
    while options and len(options[0]) <= _MOST_PARTS:
        parts = max(options, key=excess)
        if excess(parts) > LEAST_EXCESS and _stand_alone(parts):
            yield parts, Trait("", _joined(parts))
        options = [[*parts, each] for each in columns if each not in parts]


def _joined(parts: list[Trait], moved: Trait | None = None) -> np.ndarray:
    """One code for each row's values, or for those values with the next one in `moved`."""
    ranks = [each.ranks + (each is moved) for each in parts]
    return np.ravel_multi_index(ranks, [each.distinct + 1 for each in parts])


def _stand_alone(parts: list[Trait]) -> bool:
    """Related columns, such as a car's model and year, fill the values next to a row's own too."""
    sizes = pd.Series(_joined(parts)).value_counts()
    nearby = (_joined(parts, each) for each in parts if not each.is_text)
    beside = [sizes.reindex(codes, fill_value=0).sum() for codes in nearby]
    return bool(beside and sizes @ (sizes - 1) > LEAST_EXCESS * max(beside))


def _agreement(codes: np.ndarray) -> float:
    """The chance that two rows have the same code."""
    sizes = np.bincount(codes)
    return float(sizes @ (sizes - 1)) / max(1, len(codes) * (len(codes) - 1))


def _marks_relatives(trait: Trait, traits: Traits, pairs: Pairs) -> bool:
    """Whether rows that share a value are alike in labels or errors, and in columns, and much so in all."""
    if gathers_a_rare_class(trait, traits) and _settles_a_column(trait, traits, pairs):
        return True
    labels = pairs.ratio([traits.labels])
    # One writer's digits have all labels, and are misread together. Equal scores err alike anyway.
    if not (traits.is_recorded and trait.is_feature):
        labels = min(labels, pairs.ratio([traits.errors]))
    if labels >= SOMEWHAT_ALIKE:
        return False
    # A tree gives all rows of a leaf one score, but only copies are then all right or all wrong.
    if traits.is_recorded and trait.is_feature and pairs.ratio([traits.errors]) >= _SAME:
        return False
    columns = pairs.ratio([each for each in traits.facts if each is not trait], pooled=True)
    # An amount that is mostly 0 may settle the label where it is not, and ties nothing by that.
    if _is_mostly_one_number(trait):
        return columns < ALIKE
    if labels < ALIKE:
        probes = [each for each in traits.probes if each is not trait]
        columns = min(columns, pairs.ratio(probes) if probes else 0.0)
    return columns < SOMEWHAT_ALIKE and columns * labels < ALIKE**2


def _is_mostly_one_number(trait: Trait) -> bool:
    if trait.is_text:
        return False
    present = trait.ranks[~pd.isna(trait.values)]
    return bool(np.bincount(present).max() > len(present) / 2)


def _may_be_id(trait: Trait, traits: Traits) -> bool:
    """A column with about as many values as there are classes may hold answers, or class names."""
    if len(pd.unique(trait.values[:_HEAD])) < FEW_VALUES:
        return False
    rows = len(trait.values)
    # A feature whose values have very many rows each holds categories.
    is_dropped = not (trait.is_feature or traits.is_recorded)
    if not is_dropped and trait.distinct < rows / _MOST_ROWS_EACH:
        return False
    # A dropped id may repeat only in a rare class.
    repeats = _LEAST_SHARE * rows if trait.is_feature else min(_LEAST_SHARE * rows, FEW_VALUES)
    return 2 * traits.labels.distinct < trait.distinct <= rows - repeats
