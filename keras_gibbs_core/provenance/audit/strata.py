"""The parts of a sample that the pool's owner drew at random within each stratum.

Take the rows of one region, scope and stratum. Given how many of them have a label, those are a
uniform sample of them without replacement. So each such set is a part, as in an audit, and a
region's total is the sum over its strata. A stratum without a label counts against the model.

Chance decides how many labels a part of a stratum gets. So each part of a stratum that is partly
labelled takes a share of δ, also if it got none or all: the shares must not depend on the draw.
"""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit.names import NO_LABEL
from keras_gibbs_core.provenance.audit.parts import Part, asked_regions, parts_of
from keras_gibbs_core.provenance.audit.pool import Pool, check_length
from keras_gibbs_core.samples import containers
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises import labelling
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.tables.meaning import spelling

BY_ANSWER = "answer"
_MOST_STRATA = 100


def strata_of(pool: Pool, sampled_by: Any) -> np.ndarray:
    """Each row's stratum, numbered as they first come. Several columns give their combinations."""
    if sampled_by is None or (isinstance(sampled_by, str) and sampled_by != BY_ANSWER):
        raise ValueError(f"`sampled_by` takes each row's stratum, or {BY_ANSWER!r}.")
    given = pool.answers if isinstance(sampled_by, str) else sampled_by
    table = containers.as_table(given, "`sampled_by`")
    check_length("sampled_by", len(table), len(pool))
    strata = np.zeros(len(pool), np.int64)
    for _, values in table.items():
        column = Labels.of(values, "`sampled_by`").complete()
        strata = pd.factorize(strata * len(column.values) + column.codes)[0]
    if (count := strata.max() + 1) > _MOST_STRATA:
        raise ValueError(f"`sampled_by` has {count:,} strata, and the limit is {_MOST_STRATA}.")
    return strata.astype(np.int32)


def parts_and_draws(
    pool: Pool, strata: np.ndarray, has_label: np.ndarray
) -> tuple[list[Part], list[np.ndarray]]:
    is_partial = (np.bincount(strata, has_label) > 0) & (np.bincount(strata, ~has_label) > 0)
    asked, parts, draws = asked_regions(pool.plan), [], []
    for part in parts_of(pool):
        own, is_asked = strata[part.rows], part.region in asked
        for stratum in np.unique(own):
            rows = part.rows[own == stratum]
            drawn = rows[has_label[rows] & is_asked]
            has_share = is_asked and bool(is_partial[stratum])
            parts.append(
                dataclasses.replace(part, rows=rows, draws=len(drawn), has_share=has_share)
            )
            draws.append(drawn)
    return parts, draws


def check_marks(marks: set[str]) -> None:
    """One mark stands for the rows that were not drawn. A second is something that a labeller said."""
    if len(set(map(spelling, marks))) > 1:
        raise refusal(
            "labelled_at_random",
            f"Rows without a label are marked in several ways, {quoted(sorted(marks))}, as when some "
            "were drawn and then given none of the classes.",
            "Give every drawn row a class, which `classes=` (--class) may have to list, and mark "
            "all other rows alike",
        )


def check_labelling(
    pool: Pool, strata: np.ndarray, labels: np.ndarray, others: pd.DataFrame | None
) -> None:
    """Raise if, within a stratum, what is known of the rows tells which got a label."""
    has_label = labels != NO_LABEL
    if len(np.unique(labels[has_label])) == 1:
        raise refusal(
            "labelled_at_random",
            "Every label is the same, as when only the rows of one class are marked.",
            "Give a label to every row that was looked at",
        )
    known, count = _known(pool), int(strata.max()) + 1
    if others is not None:
        known |= labelling.pool_columns(others, has_label)
    for stratum in range(count):
        halves = [(strata == stratum) & flags for flags in (has_label, ~has_label)]
        if all(half.any() for half in halves):
            labelled, rest = ({name: each[half] for name, each in known.items()} for half in halves)
            labelling.check_outputs(labelled, rest, checks=count)


def _known(pool: Pool) -> dict[str, np.ndarray]:
    """Whatever the user passed about each row, and may have chosen the rows by."""
    plan, known = pool.plan, {"answers": pool.answers.clip(-1) + 1}
    if pool.old is not None:
        known["answers of the old model"] = pool.old
        known["disagreements with the old model"] = (pool.answers != pool.old).astype(int)
    if pool.scores is not None:
        known["scores"] = pool.scores.values.reshape(len(pool), -1).max(axis=1)
        if len(plan.classes) > 2 and plan.positive is not None:
            by_class = pool.scores.matrix(slice(None))
            known[f"scores for {plan.positive!r}"] = by_class[:, plan.positive_position]
    scopes = iter(pool.scopes[1:])
    for column in plan.by:
        codes = known[f"values of {column.column or 'by'!r}"] = np.zeros(len(pool), int)
        for code in range(1, len(column.values) + 1):
            codes[next(scopes)] = code
    known["positions in the pool"] = np.arange(len(pool), dtype=float)
    return known
