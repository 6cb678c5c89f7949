"""A guarantee about a pool from labels that its owner sampled at random within each stratum.

Take the rows of one region, scope and stratum. Given how many of them have a label, those are a
uniform sample of them without replacement. So each such set is a part, as in an audit, and a
region's total is the sum over its strata. A stratum without a label counts against the model.

Chance decides how many labels a part of a stratum gets. So each part of a stratum that is partly
labelled takes a share of δ, also if it got none or all: the shares must not depend on the draw.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_gibbs_core import files
from keras_gibbs_core.certificates import pools
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Model, Record
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit import rates
from keras_gibbs_core.provenance.audit.parts import asked_regions, parts_of
from keras_gibbs_core.provenance.audit.pool import (
    NO_LABEL,
    Columns,
    Pool,
    check_length,
    matched,
)
from keras_gibbs_core.provenance.audit.provenance import Stratified
from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises import labelling
from keras_gibbs_core.samples.premises.refusal import refusal
from keras_gibbs_core.tables.meaning import spelling

BY_ANSWER = "answer"
_MOST_STRATA = 100


def refuse_options(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise ValueError(f"`sampled_by` makes a claim about this pool, so leave `{name}` out.")


def certify(
    given: Columns,
    y: Any,
    request: Request,
    classes: Sequence[Any] | None,
    from_logits: bool | None,
    model_file: files.PathLike | None,
) -> Certificate:
    """As `certify_predictions` does, it bounds the error beside the rates that are asked for."""
    request = dataclasses.replace(request, rates=("error", *request.rates))
    pool, model = pools.planned(given, request, classes, from_logits, model_file)
    record = record_of(pool, model, y, given, request.assumed)
    return Certificate(record, {}, None, Framework())


def record_of(
    pool: Pool,
    model: Model,
    y: Any,
    given: Columns,
    assumed: tuple[str, ...],
    source: Source | None = None,
) -> Record:
    """`y` has an entry for each row of the pool, which is missing where a row has no label."""
    column = Labels.of(y)
    found = matched(pool.plan, column)
    labels, sampled_by = found.positions, given.sampled_by
    check_length("y", len(labels), len(pool))
    has_label = labels != NO_LABEL
    if has_label.all() or not has_label.any():
        raise ValueError(
            "`sampled_by` (--sampled-by) needs the whole pool, with and without labels: the rows "
            "without one tell how large each stratum is."
        )
    strata = _strata(pool, sampled_by)
    if "labelled_at_random" not in assumed:
        _check_missing(set(given.missing_labels) or _marks(column.take(~has_label)))
        _check_labelling(pool, strata, labels)
    is_partial = np.isin(np.arange(strata.max() + 1), strata[has_label])
    is_partial &= np.bincount(strata, ~has_label) > 0
    asked, parts, draws = asked_regions(pool.plan), [], []
    for part in parts_of(pool):
        own = strata[part.rows]
        for stratum in np.unique(own):
            rows = part.rows[own == stratum]
            has_share = part.region in asked and bool(is_partial[stratum])
            draws.append(rows[has_label[rows] & (part.region in asked)])
            parts.append(
                dataclasses.replace(part, rows=rows, draws=len(draws[-1]), has_share=has_share)
            )
    provenance = Stratified(
        pool=pool.hashes,
        counted=int(np.count_nonzero(has_label)),
        other=found.other,
        strata=BY_ANSWER if isinstance(sampled_by, str) else array_hash(strata),
    )
    stated = rates.statements(pool, parts, draws, labels)
    return pools.record_of(pool.plan, model, provenance, stated, found, source, assumed)


def _strata(pool: Pool, sampled_by: Any) -> np.ndarray:
    """Each row's stratum, numbered in the order in which they first come."""
    if sampled_by is None or (isinstance(sampled_by, str) and sampled_by != BY_ANSWER):
        raise ValueError(f"`sampled_by` takes each row's stratum, or {BY_ANSWER!r}.")
    is_by_answer = isinstance(sampled_by, str)
    codes = pool.answers if is_by_answer else Labels.of(sampled_by, "`sampled_by`").complete().codes
    check_length("sampled_by", len(codes), len(pool))
    strata, distinct = pd.factorize(codes)
    if len(distinct) > _MOST_STRATA:
        raise ValueError(
            f"`sampled_by` has {len(distinct):,} strata, and the limit is {_MOST_STRATA}."
        )
    return strata.astype(np.int32)


def _marks(unlabelled: Labels) -> set[str]:
    return {"None" if code < 0 else unlabelled.values[code] for code in np.unique(unlabelled.codes)}


def _check_missing(words: set[str]) -> None:
    """One mark stands for the rows that were not drawn. A second is something that a labeller said."""
    if len(set(map(spelling, words))) > 1:
        raise refusal(
            "labelled_at_random",
            f"Rows without a label are marked in several ways, {quoted(sorted(words))}, as when some "
            "were drawn and then given none of the classes.",
            "Give every drawn row a class, which `classes=` (--class) may have to list, and mark "
            "all other rows alike",
        )


def _check_labelling(pool: Pool, strata: np.ndarray, labels: np.ndarray) -> None:
    """Raise if, within a stratum, what is known of the rows tells which got a label."""
    has_label = labels != NO_LABEL
    if len(np.unique(labels[has_label])) == 1:
        raise refusal(
            "labelled_at_random",
            "Every label is the same, as when only the rows of one class are marked.",
            "Give a label to every row that was looked at",
        )
    known, count = _known(pool), int(strata.max()) + 1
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
