"""Checking a held-out certificate in format 1, which stores only which counted rows were wrong."""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from keras_gibbs_core.bounds.binomial import clopper_pearson
from keras_gibbs_core.certificates import rows
from keras_gibbs_core.certificates.holdout import accounting
from keras_gibbs_core.certificates.holdout.accounting import Sample
from keras_gibbs_core.certificates.holdout.checking import LOOSE, labels_must_fit
from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import (
    Fingerprint,
    VerificationError,
)
from keras_gibbs_core.predictors.predictions import predictions_of
from keras_gibbs_core.provenance.evidence import (
    Evidence,
    Findings,
    same,
    same_data,
    same_rows,
    same_size,
)
from keras_gibbs_core.samples.labels import Classes, Labels


def check(record: HoldoutRecord, evidence: Evidence, findings: Findings) -> HoldoutRecord:
    runner = evidence.runner
    is_keras = record.weights_sha256 is not None
    labels = Labels.of(evidence.y if is_keras or evidence.y is None else np.asarray(evidence.y))
    same_size(record.data, len(labels))
    if runner is not None and runner.weights_sha256() is not None:
        same("weights_sha256", record.weights_sha256, runner.weights_sha256())
    encoding = runner.encoding if runner else None
    if runner is not None:
        same("class_names", record.class_names, encoding and encoding.class_names)
    groups = evidence.groups(len(labels))
    counted = accounting.counted_rows(len(labels), groups)
    wrong = evidence.array("wrong", "b", counted.shape)
    outputs = None
    if runner is not None:
        outputs = runner.run_afresh(evidence.x, record.from_logits, record.threshold is not None)
    with labels_must_fit():
        classes = (
            _numbered(labels)
            if outputs is None
            else Model(runner).classes_for(outputs, labels, None)
        )
        positions = classes.positions(labels).astype(np.int64)
        numbers = positions if is_keras else _numbered(labels).positions(labels).astype(np.int64)
    inputs = evidence.x if encoding is None else encoding.to_matrix(evidence.x)
    found = list(_fingerprints(inputs, numbers, is_keras))
    same_data(record.data, record.data if record.data in found else found[0], findings)
    findings.labels = labels
    if outputs is None:
        findings.depth = "no model was run"
        findings.trusted.append(
            "The stored errors are the model's: it is not stored. Pass `model=` to count them."
        )
    else:
        decision = record.decision()
        if decision.threshold is not None and len(classes) != 2:
            raise VerificationError("`threshold` needs two classes.")
        exact, loose = (
            Sample(predictions_of(outputs, classes, decision, tolerance), positions).wrong(decision)
            for tolerance in (0.0, LOOSE)
        )
        same_rows("wrong", (exact[counted] & ~wrong) | (wrong & ~loose[counted]))
        findings.depth = "the model was run again on the rows"
        findings.is_recounted = True
        findings.checked.append("The model's errors were counted again.")
        if groups is not None and exact.mean() > record.error_bound:
            findings.cautions.append(
                f"The model errs on {exact.mean():.2%} of all rows (indicator), above the guarantee, "
                "which counts every group equally."
            )
    return _recomputed(record, wrong, numbers[counted])


def _numbered(labels: Labels) -> Classes:
    """Format 1 took only class numbers."""
    largest = max((value for value in labels.values if isinstance(value, int)), default=0)
    is_listed = labels.is_one_hot or labels.is_from_file
    count = len(labels.values) if is_listed else min(max(2, largest + 1), 1_000_000)
    return Classes.numbered(count, labels)


def _fingerprints(x: Any, y: np.ndarray, is_keras: bool) -> Iterator[Fingerprint]:
    """A function's DataFrame was hashed as JSON, where 1 and 1.0 differ, so both are tried."""
    if is_keras or not isinstance(x, pd.DataFrame):
        yield rows.fingerprint(rows.labelled_digests(np.asarray(x), y))
        return
    table = x[sorted(x.columns, key=str)]
    numeric = table.select_dtypes("number")
    whole = [name for name, column in numeric.items() if (column % 1 == 0).all()]
    for kind in (None, "int64", "float64"):
        cells = (table if kind is None else table.astype(dict.fromkeys(whole, kind))).astype(object)
        texts = (
            json.dumps(row, default=str).encode()
            for row in cells.where(cells.notna(), None).to_numpy().tolist()
        )
        pairs = zip(texts, y.tolist(), strict=True)
        yield rows.fingerprint(
            [hashlib.sha256(text + label.to_bytes(8, "little")).digest() for text, label in pairs]
        )


def _recomputed(record: HoldoutRecord, wrong: np.ndarray, labels: np.ndarray) -> HoldoutRecord:
    share = record.delta / (2 if record.classes else 1) / record.compared
    shares = {"error_bound": share}
    bounds = None
    if record.classes:
        count = max(len(record.classes), int(labels.max()) + 1)
        shares["each_class"] = share / count
        bounds = accounting.bound_classes(wrong, labels, count, shares["each_class"])
    errors = int(wrong.sum())
    return msgspec.structs.replace(
        record,
        error_bound=clopper_pearson(errors, len(labels), delta=share),
        delta_shares=shares,
        n=len(labels),
        errors=errors,
        majority_error=rows.majority_error(labels),
        classes=bounds,
    )
