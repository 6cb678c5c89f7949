"""An id that repeats, whether it is a feature, was dropped, or divides the rows into subgroups.

A column's name decides whether it can be grouped by. `unnamed_ids` has those without such a name.
"""

import shlex
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from scipy import special

from keras_gibbs_core import randomness
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises import names
from keras_gibbs_core.samples.premises.refusal import Dependence
from keras_gibbs_core.samples.premises.traits import (
    MOST_ROWS,
    Pairs,
    Trait,
    Traits,
    evenly_spaced,
)
from keras_gibbs_core.samples.sample import Sample

# A column with no more values than this holds categories, unless it is named like `patient_id`,
# or like another id and `_names_sources` says so or its rows are much alike.
FEW_VALUES = 20
_PAIRS_EACH = 8
# Rows that share a value are alike if they are this much closer than the controls.
SOMEWHAT_ALIKE = 0.9
ALIKE = 0.5
LIKELY = 0.2
_FALSE_ALARM = 1e-6
_SHUFFLES = 999
LEAST_EXCESS = 3


def id_columns(sample: Sample) -> Iterator[tuple[str, pd.Series]]:
    """The columns that their name or their values show to be ids."""
    for name, column in sample.named_columns(lambda name: True):
        if not (names.is_id(name) or names.holds_addresses(column)):
            continue
        if column.dtype != object or column.map(pd.api.types.is_hashable).all():
            yield name, column


def find_named(
    sample: Sample, outcomes: Mapping[str, np.ndarray] | None = None
) -> Dependence | None:
    """A column that is named like an id, and ties rows that the sample's groups keep apart."""
    for name, column in sorted(id_columns(sample), key=lambda pair: pair[0]):
        if found := dependence(name, column, sample, outcomes):
            return found
    return None


def dependence(
    name: str, column: pd.Series, sample: Sample, outcomes: Mapping[str, np.ndarray] | None = None
) -> Dependence | None:
    """How one of the `id_columns` ties rows. None if it does not repeat, or is a mere category."""
    if column.dropna().is_unique:
        return None
    distinct = column.nunique()
    if distinct < 2:
        return None
    has_few_values = distinct <= FEW_VALUES
    is_sure = name.lower().rstrip().endswith(("id", "mrn")) or not has_few_values
    is_people = is_sure and (names.names_people(name) or names.holds_addresses(column))
    groups = Groups.of(column, may_be_blank=True)
    if sample.groups and sample.groups.joined(groups).count == sample.groups.count:
        return None
    may_be_kinds = has_few_values and not (is_sure and _names_sources(name, distinct, sample))
    if not (is_people or _ties_rows(name, groups, sample, outcomes or {}, may_be_kinds)):
        return None
    return Dependence(
        groups,
        f"The id {name!r} repeats: it has {distinct:,} values in {len(column):,} rows.",
        f"Pass it as `groups=` (--group {shlex.quote(name)}), provided that no value of it "
        "is among the training rows too",
    )


def _names_sources(name: str, distinct: int, sample: Sample) -> bool:
    """Whether a few ids stand for some sources of rows, and not for all the kinds that there are."""
    if names.names_a_kind(name) or name in (sample.by.names if sample.by else ()):
        return False
    is_feature = not sample.is_recorded and name not in getattr(sample.others, "columns", ())
    may_be_classes = distinct <= len(sample.labels.present)
    return names.names_a_recording(name) or not (is_feature or may_be_classes)


def _ties_rows(
    name: str,
    groups: Groups,
    sample: Sample,
    outcomes: Mapping[str, np.ndarray],
    may_be_kinds: bool,
) -> bool:
    """`id` also repeats where two files were joined, and `store_id` may say little about a row."""
    if len(sample) > MOST_ROWS:  # the repeats may come late, as where each month lists every id
        repeats = evenly_spaced(
            np.flatnonzero(pd.Series(groups.codes).duplicated()), MOST_ROWS // 2
        )
        rows = np.union1d(repeats, groups.first_rows()[groups.codes[repeats]])
        sample, groups = sample.take(rows), groups.take(rows)
        outcomes = {title: values[rows] for title, values in outcomes.items()}
    traits = Traits.of(sample, outcomes)
    trait = Trait("", groups.codes[traits.rows], is_text=True)
    pairs = sharing(trait)
    facts = [each for each in traits.facts if each.name != name]
    if may_be_kinds:
        is_alike = max(pairs.ratio([traits.labels]), pairs.ratio(facts)) < ALIKE
        return is_alike and trait.distinct > 2 * traits.labels.distinct
    probes = [each for each in traits.probes if each.name != name]
    kinds = (*([each] for each in traits.outcomes), probes, facts)
    if min(map(pairs.ratio, kinds)) < SOMEWHAT_ALIKE or gathers_a_rare_class(trait, traits):
        return True
    # A rate such as recall counts only the rows of a rarer class.
    is_rare = traits.labels.ranks != np.bincount(traits.labels.ranks).argmax()
    return any(
        _gathers_errors(trait.ranks[rows], each.values[rows])
        for each in traits.outcomes[1:]
        for rows in (slice(None), is_rare)
    )


def _gathers_errors(codes: np.ndarray, errors: np.ndarray) -> bool:
    """Whether more pairs of errors share a value than in any of many shuffles of the errors.

    Among a value's many rows, even a slight likeness multiplies the variance of the count.
    """
    wrong = np.count_nonzero(errors)
    if wrong < 2:
        return False

    def pairs(values: np.ndarray) -> int:
        counts = np.bincount(values)
        return int(counts @ counts)

    def shuffled(number: int) -> np.ndarray:
        lots = randomness.integers(len(codes), "errors", number)
        return codes[np.argpartition(lots, wrong - 1)[:wrong]]

    found = pairs(codes[errors != 0])
    return all(pairs(shuffled(number)) < found for number in range(_SHUFFLES))


def gathers_a_rare_class(trait: Trait, traits: Traits) -> bool:
    """Whether a row of a rare class makes that class likely for the others with its value.

    Such rows are too few for `Pairs` to show it. The next value must not be affected as much.
    """
    is_rare = traits.labels.ranks != np.bincount(traits.labels.ranks).argmax()
    share = is_rare.mean()
    sizes, rare = np.bincount(trait.ranks), np.bincount(trait.ranks, is_rare)
    by_chance = np.sum(sizes * share - 1 + (1 - share) ** sizes)
    repeats = np.sum((rare - 1).clip(0))
    if not repeats or special.pdtrc(repeats - 1, by_chance) > _FALSE_ALARM:
        return False
    has_others = sizes > 1
    own = np.average(((rare - 1) / (sizes - 1).clip(1))[has_others], weights=rare[has_others])
    beside = np.average(np.roll(rare / sizes, 1), weights=rare)
    return bool(own > max(LIKELY, LEAST_EXCESS * max(share, beside)))


def sharing(trait: Trait) -> Pairs:
    """Each row with another of its value, and with one of the next value.

    Rows with the same measurement are no more alike than rows with the next one.
    """
    order = trait.order
    ranks = trait.ranks[order]
    counts = np.bincount(ranks)
    starts = np.cumsum(counts) - counts
    # A few pairs a value, so that no one value, such as a 0 for unknown, is the whole evidence.
    places = np.flatnonzero(ranks[:-1] == ranks[1:])
    places = places[places - starts[ranks[places]] < _PAIRS_EACH]
    following = np.where(ranks[places] + 1 < len(counts), ranks[places] + 1, ranks[places] - 1)
    controls = starts[following] + places % counts[following]
    return Pairs.of(order[places], order[places + 1], order[controls])
