"""Evidence that a guarantee would be void, for every route and for `verify`.

| premise | evidence against it | module |
|---|---|---|
| `independent` | an id that repeats | `ids` |
| | copies beyond chance | `copies` |
| | rows that are nearly copies | `near_copies`, `lookalikes` |
| | windows that overlap, rows that were interpolated, and padding | `derived` |
| | neighbouring rows that are alike, in any order | `order`, `clocks`, `calendars`, `wandering` |
| | errors that jump at one place in the file | `jumps` |
| | a row number or a clock that gives the labels away | `serials` |
| `unseen` | rows or groups that the model is known to have met, or a split that is redrawn | `unseen` |
| | a column that marks training rows | `marks` |
| | a feature that is the label | `leaks` |
| `labelled_at_random` | rows with a label differ from those without | `labelling` |
| | sample weights, or a dataset that draws or cuts its rows unevenly | `picking` |
| | a stretch of labels that were filled with one class | `filling` |

`claims.weighting` adds the one check that needs the statements, and `spellings` keeps subgroups apart.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_gibbs_core.bounds import checks
from keras_gibbs_core.samples.premises import (
    copies,
    derived,
    ids,
    jumps,
    labelling,
    leaks,
    lookalikes,
    marks,
    near_copies,
    order,
    passes,
    picking,
    serials,
    spellings,
    unnamed_ids,
    unseen,
)
from keras_gibbs_core.samples.premises.refusal import PREMISES, refusal
from keras_gibbs_core.samples.premises.traits import (
    SortKeys,
    Traits,
    later_windows,
    scattered,
    units,
)
from keras_gibbs_core.samples.sample import Sample

_LEAST_GROUPS = 20


def assumed(assume: str | Sequence[str] | None) -> tuple[str, ...]:
    """The premises that a user overrules, checked and in a fixed order."""
    names = [assume] if isinstance(assume, str) else list(assume or ())
    chosen = {checks.one_of(name, PREMISES, "premise") for name in names}
    return tuple(name for name in PREMISES if name in chosen)


def before_training(sample: Sample, assumed: Sequence[str], *, may_group: bool = True) -> Sample:
    """The sample with the groups that its rows need, for a route that makes its own split."""
    if "independent" not in assumed:
        sample = labelling.with_found_groups(_grouped(sample, may_group))
    if "labelled_at_random" not in assumed:
        picking.check(sample)
        labelling.check_columns(sample)
    if "independent" not in assumed:
        _check_likeness(sample, {}, None)
    if "unseen" not in assumed:
        leaks.check(sample)
    return sample


def check_counted(
    sample: Sample,
    assumed: Sequence[str],
    outcomes: Mapping[str, np.ndarray] | None = None,
    sort_keys: SortKeys | None = None,
) -> None:
    """Raise if held-out rows, or the model's `outcomes` on them, speak against a premise."""
    if "unseen" not in (*assumed, *sample.settled):
        unseen.check_split(is_redrawn=sample.selection.is_redrawn)
        marks.check(sample)
        if outcomes and "errors" in outcomes:
            marks.check_errors(sample, outcomes["errors"])
    if "labelled_at_random" not in (*assumed, *sample.settled):
        picking.check(sample, *map((outcomes or {}).get, ("errors", jumps.OLD_ERRORS)))
        labelling.check_columns(sample)
    check_independent(sample, assumed, outcomes, sort_keys)
    if "unseen" not in (*assumed, *sample.settled):
        leaks.check(sample)
    if outcomes and "errors" in outcomes:
        spellings.check(sample, outcomes["errors"])


def check_independent(
    sample: Sample,
    assumed: Sequence[str],
    outcomes: Mapping[str, np.ndarray] | None = None,
    sort_keys: SortKeys | None = None,
) -> None:
    """Raise if the rows, or the model's `outcomes` on them, show that they depend on each other.

    The model exists already, so it is too late to group them: it may have met their relatives.
    """
    if "independent" in assumed:
        return
    if "independent" not in sample.settled:
        _grouped(sample, may_group=False, outcomes=outcomes)
    _check_likeness(sample, outcomes or {}, sort_keys)


def _check_likeness(
    sample: Sample, outcomes: Mapping[str, np.ndarray], sort_keys: SortKeys | None
) -> None:
    traits = Traits.of(sample, outcomes, sort_keys)
    if not sample.is_recorded:
        serials.check(traits, sample)
    unnamed_ids.check_unnamed(traits, sample)
    order.check(traits, sample)
    passes.check(traits)
    near_copies.check(traits)
    lookalikes.check(traits, sample)
    derived.check_windows(traits, sample)
    derived.check_padding(sample)
    if not sample.is_recorded:
        serials.check_clocks(traits, sample)
    rows = units(sample)
    if len(rows) == len(traits):
        return
    # Those were only the first rows. Each check gets the rest in a form that keeps its evidence.
    for window in later_windows(rows):
        order.check(Traits.of(sample, outcomes, sort_keys, window), sample)
    if sample.is_recorded and sample.others is None:  # nothing describes the rows themselves
        return
    traits = Traits.of(sample, outcomes, rows=scattered(rows))
    unnamed_ids.check_unnamed(traits, sample)
    near_copies.check_throughout(traits, sample, rows)


def _grouped(
    sample: Sample, may_group: bool, outcomes: Mapping[str, np.ndarray] | None = None
) -> Sample:
    given = sample.groups
    for find in (lambda each: ids.find_named(each, outcomes), copies.find, copies.find_beside):
        while found := find(sample):
            if not may_group:
                raise refusal("independent", found.evidence, found.remedy)
            copies.check_spread(found.groups, sample.labels.codes)
            groups = found.groups if sample.groups is None else sample.groups.joined(found.groups)
            sample = sample.regrouped(groups)
    if sample.groups and sample.groups is not given and sample.groups.count < _LEAST_GROUPS:
        raise refusal(
            "independent",
            f"The rows belong together by {sample.groups.by}, which leaves only "
            f"{sample.groups.count} independent group(s).",
            "Get rows from more of them",
        )
    return sample
