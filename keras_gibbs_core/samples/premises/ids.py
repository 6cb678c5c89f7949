"""An id that repeats, whether it is a feature or was dropped.

A column's name decides whether it can be grouped by. Without such a name, rows that share a value
and are alike in everything else are refused, since only the user knows what the value stands for.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.groups import Groups
from keras_gibbs_core.samples.premises.refusal import Dependence, refusal
from keras_gibbs_core.samples.premises.traits import Pairs, Trait, Traits
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.kinds import is_id_name, names_people
from keras_gibbs_core.tables.options import key

# A column with no more values than this holds categories, unless it is named like `patient_id`.
_FEW_VALUES = 20
_LEAST_SHARE = 0.01
_MOST_ROWS_EACH = 100
_MOST_CANDIDATES = 30
_HEAD = 2000
_PAIRS_EACH = 3
# Rows that share a value are alike if they are this much closer than the controls.
_ALIKE_IF_NAMED = 0.9
_ALIKE = 0.5
_SAME = 0.05


def find_named(sample: Sample) -> Dependence | None:
    """A column that is named like an id, and ties rows that the sample's groups keep apart."""
    for name, column in sorted(_named_columns(sample), key=lambda pair: pair[0]):
        is_nested = column.dtype == object and not column.map(pd.api.types.is_hashable).all()
        if is_nested or column.dropna().is_unique:
            continue
        distinct = column.nunique()
        is_people = names_people(name)
        if distinct <= (1 if is_people and key(name).endswith("id") else _FEW_VALUES):
            continue
        groups = Groups.of(column, may_be_blank=True)
        if sample.groups and sample.groups.joined(groups).count == sample.groups.count:
            continue
        if is_people or _ties_rows(name, groups, sample):
            return Dependence(
                groups,
                f"The id {name!r} repeats: it has {distinct:,} values in {len(column):,} rows.",
                f"Pass it as `groups=` (--group {name}), provided that no value of it is among the "
                "training rows too",
            )
    return None


def _named_columns(sample: Sample) -> Iterator[tuple[str, pd.Series]]:
    features = None if sample.is_recorded else sample.x
    for table in (features, sample.others):
        if any(map(is_id_name, containers.column_names(table) or ())):
            named = containers.as_plain(table).items()
            yield from ((str(name), column) for name, column in named if is_id_name(str(name)))


def _ties_rows(name: str, groups: Groups, sample: Sample) -> bool:
    """`id` also repeats where two files were joined, and `store_id` may say little about a row."""
    traits = Traits.of(sample, {})
    rows = np.arange(len(sample)) if sample.groups is None else sample.groups.first_rows()
    pairs = _sharing(Trait("", groups.codes[rows[: len(traits)]], is_text=True))
    probes = [each for each in traits.probes if each.name != name]
    return min(pairs.ratio([traits.labels]), pairs.ratio(probes)) < _ALIKE_IF_NAMED


def check_unnamed(traits: Traits, is_recorded: bool) -> None:
    candidates = (each for each in traits.columns if _may_be_id(each, traits.labels.distinct))
    for trait in itertools.islice(candidates, _MOST_CANDIDATES):
        pairs = _sharing(trait)
        labels = pairs.ratio([traits.labels])
        if labels >= _ALIKE:
            continue
        # A tree gives all rows of a leaf one score, but only copies are then all right or all wrong.
        if is_recorded and trait.is_feature and pairs.ratio([traits.errors]) >= _SAME:
            continue
        probes = [each for each in traits.probes if each is not trait]
        features = pairs.ratio(probes) if probes else 0.0
        if features < _ALIKE_IF_NAMED and features * labels < _ALIKE**2:
            raise refusal(
                "independent",
                f"Rows that share a value of {trait.name!r} are far more alike than other rows, as "
                "copies or one customer's rows are.",
                "If it marks rows that belong together, pass it as `groups=` (--group)",
            )


def _may_be_id(trait: Trait, classes: int) -> bool:
    """A column with about as many values as there are classes may hold answers, or class names."""
    if len(pd.unique(trait.values[:_HEAD])) < _FEW_VALUES or trait.distinct <= 2 * classes:
        return False
    rows = len(trait.values)
    return rows / _MOST_ROWS_EACH <= trait.distinct <= (1 - _LEAST_SHARE) * rows


def _sharing(trait: Trait) -> Pairs:
    """Each row with another of its value, and with one of the next value.

    Rows with the same measurement are no more alike than rows with the next one.
    """
    # A fixed shuffle keeps the order of the file out of which rows are paired.
    shuffled = np.random.Generator(np.random.Philox(0)).permutation(len(trait.ranks))
    order = shuffled[np.argsort(trait.ranks[shuffled], kind="stable")]
    ranks = trait.ranks[order]
    counts = np.bincount(ranks)
    starts = np.cumsum(counts) - counts
    # A few pairs a value, so that no one value, such as a 0 for unknown, is the whole evidence.
    places = np.flatnonzero(ranks[:-1] == ranks[1:])
    places = places[places - starts[ranks[places]] < _PAIRS_EACH]
    following = np.where(ranks[places] + 1 < len(counts), ranks[places] + 1, ranks[places] - 1)
    controls = starts[following] + places % counts[following]
    return Pairs.of(order[places], order[places + 1], order[controls])
