"""What the methods that train their own model share, for the issuer and for `verify`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gibbs_core.certificates import guard
from keras_gibbs_core.certificates.record import Record, VerificationError
from keras_gibbs_core.predictors.predictor import Runner
from keras_gibbs_core.provenance.evidence import DataError, Evidence, Findings
from keras_gibbs_core.samples.labels import Classes, LabelError, Labels


def margins(logits: np.ndarray, y: np.ndarray) -> np.ndarray:
    """z_y − max of the other logits, in float64; −∞ where a logit is not finite."""
    others = logits.astype(np.float64)
    rows = np.arange(len(y))
    own = others[rows, y]
    others[rows, y] = -np.inf
    with np.errstate(invalid="ignore"):
        return np.where(np.isfinite(logits).all(axis=1), own - others.max(axis=1), -np.inf)


def stored_labels(
    names: Sequence[str] | None, count: int, y: Any, findings: Findings
) -> np.ndarray:
    """The verifier's labels, as positions among a certificate's `count` classes."""
    labels = Labels.of(y)
    findings.labels = labels
    try:
        classes = Classes.named(names) if names else Classes.numbered(count, labels)
        if len(classes) != count:
            raise LabelError(f"`class_names` does not name {count} classes.")
        return classes.positions(labels).astype(np.int32)
    except LabelError as error:
        raise DataError(f"The data differ. {error}") from None


def missed_errors(runner: Runner, x: Any, y: np.ndarray, wrong: np.ndarray) -> int:
    """The rows that the float32 model which ships gets wrong, and the float64 count did not."""
    logits = runner.run_afresh(x, None, True).scores
    assert logits is not None
    return int(np.sum((margins(logits, y) <= 0) & ~wrong))


def refuse_missed_errors(runner: Runner, x: Any, y: np.ndarray, wrong: np.ndarray) -> None:
    if missed := missed_errors(runner, x, y, wrong):
        raise ValueError(
            f"In float32 the network errs on {missed} rows that it gets right in float64, so no "
            "certificate is given. Look for extreme values in `x`."
        )


def check_shipped_model(
    evidence: Evidence, x: Any, y: np.ndarray, wrong: np.ndarray, findings: Findings
) -> None:
    """Run the model that ships on the counted rows `x`, if there is a framework to run it."""
    findings.is_recounted = True
    if evidence.runner is None:
        findings.depth = "the errors were counted again in float64; the float32 model was not run"
        findings.trusted.append("The float32 model answers as the float64 one does.")
        return
    if missed := missed_errors(evidence.runner, x, y, wrong):
        raise VerificationError(
            f"The errors differ: the float32 model that ships errs on {missed:,} rows that the "
            "certificate counts as right."
        )
    findings.depth = "the model was run again on the rows"
    findings.checked.append("The float32 model that ships makes no error beyond those counted.")


def check_sketch(record: Record, evidence: Evidence, inputs: np.ndarray) -> None:
    """The hashes by which the model refuses its own rows as held-out ones."""
    for name, array in guard.sketch_arrays(inputs).items() if record.format_version > 1 else ():
        if not np.array_equal(evidence.array(name, "u", array.shape), array):
            raise VerificationError(f"The array `{name}` is not that of these rows.")
