"""A guarantee about a pool from labels that its owner sampled at random within each stratum.

Take the rows of one region, scope and stratum. Given how many of them have a label, those are a
uniform sample of them without replacement. So each such set is a part, as in an audit, and a
region's total is the sum over its strata. A stratum without a label counts against the model.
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
from keras_gibbs_core.provenance.audit import rates
from keras_gibbs_core.provenance.audit.parts import asked_regions, parts_of
from keras_gibbs_core.provenance.audit.pool import (
    NO_LABEL,
    Columns,
    Pool,
    check_length,
    positions_of,
)
from keras_gibbs_core.provenance.audit.provenance import Stratified
from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.premises import labelling
from keras_gibbs_core.samples.premises.refusal import refusal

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
    record = record_of(pool, model, y, given.sampled_by, request.assumed)
    return Certificate(record, {}, None, Framework())


def record_of(
    pool: Pool,
    model: Model,
    y: Any,
    sampled_by: Any,
    assumed: tuple[str, ...],
    source: Source | None = None,
) -> Record:
    """`y` has an entry for each row of the pool, which is missing where a row has no label."""
    labels, other = positions_of(pool.plan, Labels.of(y))
    check_length("y", len(labels), len(pool))
    has_label = labels != NO_LABEL
    if has_label.all() or not has_label.any():
        raise ValueError(
            "`sampled_by` (--sampled-by) needs the whole pool, with and without labels: the rows "
            "without one tell how large each stratum is."
        )
    strata = _strata(pool, sampled_by)
    if "labelled_at_random" not in assumed:
        _check_labelling(pool, strata, labels)
    asked, parts, draws = asked_regions(pool.plan), [], []
    for part in parts_of(pool):
        own = strata[part.rows]
        for rows in (part.rows[own == stratum] for stratum in np.unique(own)):
            draws.append(rows[has_label[rows] & (part.region in asked)])
            parts.append(dataclasses.replace(part, rows=rows, draws=len(draws[-1])))
    provenance = Stratified(
        pool=pool.hashes,
        counted=int(np.count_nonzero(has_label)),
        other=other,
        strata=BY_ANSWER if isinstance(sampled_by, str) else array_hash(strata),
    )
    stated = rates.statements(pool, parts, draws, labels)
    return pools.record_of(pool.plan, model, provenance, stated, labels, source, assumed)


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


def _check_labelling(pool: Pool, strata: np.ndarray, labels: np.ndarray) -> None:
    """Raise if, within a stratum, what is known of the rows tells which got a label."""
    has_label = labels != NO_LABEL
    if len(np.unique(labels[has_label])) == 1:
        raise refusal(
            "labelled_at_random",
            "Every label is the same, as when only the rows of one class are marked.",
            "Give a label to every row that was looked at",
        )
    known = {"answers": pool.answers.clip(-1) + 1}
    if pool.old is not None:
        known["answers of the old model"] = pool.old
    if pool.scores is not None:
        known["scores"] = pool.scores.values.reshape(len(pool), -1).max(axis=1)
    count = int(strata.max()) + 1
    for stratum in range(count):
        halves = [(strata == stratum) & flags for flags in (has_label, ~has_label)]
        if all(half.any() for half in halves):
            labelled, rest = ({name: each[half] for name, each in known.items()} for half in halves)
            labelling.check_outputs(labelled, rest, checks=count)
