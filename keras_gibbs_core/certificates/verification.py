"""Checking a certificate against its data, trusting as little as can be."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.certificates import rows, wording
from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.holdout import checking as holdout
from keras_gibbs_core.certificates.holdout import format_1 as holdout_format_1
from keras_gibbs_core.certificates.holdout.issuing import describe_file
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import Record, VerificationError
from keras_gibbs_core.provenance.compression import checking as compression
from keras_gibbs_core.provenance.evidence import Evidence, Findings, same, same_size
from keras_gibbs_core.provenance.pac_bayes import checking as pac_bayes
from keras_gibbs_core.samples import pixels

# By method and format. Each returns the record that its choices and the evidence give.
CHECKS: dict[tuple[str, int], Callable[[Any, Evidence, Findings], Record]] = {
    ("holdout", 1): holdout_format_1.check,
    ("holdout", 2): holdout.check,
    ("compression", 2): compression.check,
    ("data_free", 1): pac_bayes.check,
    ("data_free", 2): pac_bayes.check,
    ("learned", 1): pac_bayes.check,
    ("learned", 2): pac_bayes.check,
}
_MANY_SPELLINGS = 5


@dataclasses.dataclass(frozen=True, repr=False)
class Verification:
    """A guarantee that passed `verify`, what was checked, and what rests on the issuer's word.

    Attributes:
        error_bound: the guarantee on the error rate.
        delta: the chance that any statement is false.
        claim: the main statement, as a sentence.
        checked: what `verify` found to be so.
        trusted: the issuer's declarations, which no computation can check.
        method: as `Certificate.method`.
        recounted: whether the errors came from the model itself, and not from recorded answers.
        headline: the first line, which says how much was checked.
        statements: the other guarantees, as sentences.
        about: the label, the classes and the rows that were counted.
        choices: each of the issuer's choices, by name and value. Judge whether they are fair.
        cautions: choices that could make the guarantee misleading.
    """

    error_bound: float
    delta: float
    claim: str
    checked: tuple[str, ...]
    trusted: tuple[str, ...]
    method: str
    recounted: bool
    headline: str
    statements: tuple[str, ...]
    about: tuple[str, ...]
    choices: tuple[str, ...]
    cautions: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(
            [
                f"{self.headline}: {self.claim}",
                *wording.listed("Caution:", self.cautions),
                *wording.listed(wording.OTHERS, self.statements),
                *wording.listed("What was counted:", self.about),
                *wording.listed("Checked:", self.checked),
                *wording.listed("The issuer's choices, which are yours to judge:", self.choices),
                *wording.listed("Taken on trust, as the issuer's declarations:", self.trusted),
            ]
        )


def verify(
    path: files.PathLike,
    x: Any,
    y: Any,
    *,
    groups: Any = None,
    model: Any = None,
    by: Any = None,
    against: Any = None,
    model_file: files.PathLike | None = None,
) -> Verification:
    """Check a certificate as `keras_gibbs.verify` does, but load and run no Keras model.

    A trained certificate is recounted in NumPy float64. A held-out one is recounted from its
    recorded answers, unless `model` is given.

    Args:
        path: the folder from `cert.save`, `cert.export` or a command.
        x: all the rows that the issuer passed, in order. For recorded predictions, those, or None.
        y: their labels.
        groups: if given, they must be the groups that the certificate stores.
        model: a function or an object with `predict`, to count a held-out certificate's errors with.
        by: if given, they must be the subgroups that the certificate stores.
        against: the old model of a comparison, or its answers, to count its errors with.
        model_file: if given, it must be the file whose hash the certificate records.

    Returns:
        A `Verification`, whose first line says how much was checked.

    Raises:
        VerificationError: naming what differs.

    Examples:
        >>> import tempfile, keras_gibbs_core as core
        >>> folder, labels = tempfile.mkdtemp(), [0, 1] * 50
        >>> core.certify_predictions(labels, labels).save(folder)
        >>> core.verify(folder, labels, labels).recounted
        False
    """
    certificate = read_certificate(Framework(), path)
    return check(
        certificate,
        Path(path),
        x,
        y,
        groups=groups,
        model=model,
        by=by,
        against=against,
        model_file=model_file,
    )


def check(
    certificate: Certificate,
    path: Path,
    x: Any,
    y: Any,
    *,
    groups: Any = None,
    model: Any = None,
    by: Any = None,
    against: Any = None,
    model_file: files.PathLike | None = None,
) -> Verification:
    """`verify`, for a certificate that has been read from `path`."""
    record = certificate._record
    framework = certificate._framework
    is_held_out = isinstance(record, HoldoutRecord)
    if model is not None and not is_held_out:
        raise ValueError("`model=` is for held-out certificates. This one holds its own weights.")
    if (by is not None or against is not None) and not (is_held_out and record.format_version > 1):
        raise VerificationError(
            "The certificate has no subgroups, and compares with no other model."
        )
    if (record.method, record.format_version) not in CHECKS:
        raise VerificationError(f"Format {record.format_version} has no method {record.method!r}.")
    if y is not None:
        same_size(record.data, len(y))
    runner = certificate._runner if model is None else framework.runner(model)
    evidence = Evidence(certificate._arrays, framework, runner, x, y, by, against)
    findings = Findings(["The files match their SHA-256 hashes."], wording.assumptions(record))
    _check_groups(record, evidence, groups, findings)
    _check_model_file(record, model_file, findings)
    same("", record, CHECKS[record.method, record.format_version](record, evidence, findings))
    if record.pixels and pixels.may_be_images(x) and not pixels.fits(record.pixels, x):
        raise VerificationError(f"`pixels` differs: the inputs do not run from {record.pixels}.")
    findings.checked.append("Every count, share of δ and bound was computed again.")
    checked, trusted = framework.check_companions(path, record, certificate._runner)
    findings.checked += checked
    findings.trusted += trusted
    return _result(record, findings)


def _check_groups(record: Record, evidence: Evidence, groups: Any, findings: Findings) -> None:
    stored = evidence.groups(record.data.rows)
    given = rows.group_codes(groups, record.data.rows)
    if given is not None and (stored is None or not np.array_equal(given, stored)):
        raise VerificationError("The groups differ from those that the certificate stores.")
    if stored is not None and given is None:
        findings.trusted.append(
            "The stored groups are the real ones. Pass `groups=` to check them."
        )
    if stored is not None or record.n < record.data.rows:
        findings.trusted.append(
            "The rows were not put in an order that steers which of them are counted."
        )


def _check_model_file(record: Record, path: files.PathLike | None, findings: Findings) -> None:
    if path is None:
        return
    declared = record.model_file if isinstance(record, HoldoutRecord) else None
    if declared is None or declared.sha256 != describe_file(Path(path)).sha256:
        raise VerificationError(f"{path} is not the model file that the certificate records.")
    findings.checked.append(f"{Path(path).name} has the hash that the certificate records.")


def _result(record: Record, findings: Findings) -> Verification:
    stated = record
    if labels := findings.labels:  # the verifier's own file says what was left out or merged
        stated = msgspec.structs.replace(
            record,
            unlabelled=labels.left_out or record.unlabelled,
            merged_labels=labels.merged or record.merged_labels,
        )
    start = "Verified guarantee" if findings.is_recounted else "Verified from recorded answers only"
    options = record.source.options if record.source else None
    about = [f"The method is {record.TITLE}.", *record.notes()]
    if options and options.label is not None:
        about.append(f"The label is the column {options.label!r}.")
    if record.class_names:
        about.append(f"The classes are {', '.join(map(repr, record.class_names))}.")
    about.append(f"{record.n:,} of the certificate's {record.data.rows:,} rows were counted.")
    if options and len(options.missing) > _MANY_SPELLINGS:
        findings.cautions.append(
            f"The issuer read {len(options.missing):,} more spellings as missing. A list that picks "
            "out one class's values leaks the labels, and the guarantee is then false."
        )
    if record.row_error is not None and record.row_error > record.error_bound:
        findings.cautions.append(
            f"The model errs on {record.row_error:.2%} of all rows (indicator), above the guarantee, "
            "which counts every group equally."
        )
    return Verification(
        error_bound=record.error_bound,
        delta=record.delta,
        claim=wording.claim(stated),
        checked=tuple(findings.checked),
        trusted=(*findings.trusted, "The data are genuine. Get them from a source that you trust."),
        method=record.method,
        recounted=findings.is_recounted,
        headline=f"{start} ({record.method}; {findings.depth})",
        statements=tuple(wording.other_guarantees(stated)),
        about=tuple(about),
        choices=tuple(wording.choices(record)),
        cautions=tuple(findings.cautions),
    )
