"""A guarantee about a pool from labels that its owner sampled at random within each stratum."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.certificates import pools
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.record import Model, Record
from keras_gibbs_core.claims.request import Request
from keras_gibbs_core.provenance.audit import rates, strata
from keras_gibbs_core.provenance.audit.names import NO_LABEL, matched
from keras_gibbs_core.provenance.audit.pool import UNSURE, Columns, Pool, check_length
from keras_gibbs_core.provenance.audit.provenance import Stratified
from keras_gibbs_core.records import array_hash
from keras_gibbs_core.samples.files import Source
from keras_gibbs_core.samples.labels import Labels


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
    labels, is_by_answer = found.positions, isinstance(given.sampled_by, str)
    check_length("y", len(labels), len(pool))
    has_label = labels != NO_LABEL
    if has_label.all() or not has_label.any():
        raise ValueError(
            "`sampled_by` (--sampled-by) needs the whole pool, with and without labels: the rows "
            "without one tell how large each stratum is."
        )
    codes = strata.strata_of(pool, given.sampled_by)
    if "labelled_at_random" not in assumed:
        marks = {
            "None" if at < 0 else column.values[at] for at in np.unique(column.codes[~has_label])
        }
        strata.check_marks(set(given.missing_labels) or marks)
        strata.check_labelling(pool, codes, labels, given.others)
    provenance = Stratified(
        pool=pool.hashes,
        counted=int(np.count_nonzero(has_label)),
        strata=strata.BY_ANSWER if is_by_answer else array_hash(codes),
    )
    if is_by_answer:  # rows whose answer is in doubt may have been drawn with different chances
        has_label &= pool.answers != UNSURE
    stated = rates.statements(pool, *strata.parts_and_draws(pool, codes, has_label), labels)
    return pools.record_of(pool.plan, model, provenance, stated, found, source, assumed)
