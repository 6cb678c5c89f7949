"""Checking a certificate against its data, by taking the issuer's steps again.

1. `matching` shows that the rows and the models are the certificate's, and runs the models.
2. The provenance says again which rows count, and `recount` compares the statements with theirs.
3. The premises are checked again, by the issuer's own `counting.check_premises`.
4. Every file beside the certificate is accounted for, and `verdict` says how much was checked.

A certificate about a pool replaces steps 1 to 3 with `pool_recount`.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from keras_gibbs_core import files
from keras_gibbs_core.certificates import counting, matching, pool_recount, recount, storage
from keras_gibbs_core.certificates.candidates import Candidate
from keras_gibbs_core.certificates.certificate import Certificate, load_certificate
from keras_gibbs_core.certificates.counting import Examined
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.certificates.verdict import Verification, verification_of
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.errors import PremiseError, VerificationError
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit.pool import Columns
from keras_gibbs_core.provenance.audit.provenance import OfPool
from keras_gibbs_core.provenance.base import Count
from keras_gibbs_core.provenance.evidence import Evidence, Findings, same
from keras_gibbs_core.samples import indexes
from keras_gibbs_core.samples.sample import Sample

_FILES_MATCH = "The files match their SHA-256 hashes."


@dataclasses.dataclass(frozen=True)
class Verifier:
    """Each package's `verify` is this one method, with its own way to `load` a certificate."""

    load: Callable[[files.PathLike], Certificate]

    def verify(
        self,
        path: files.PathLike,
        x: Any,
        y: Any = None,
        *,
        groups: Any = None,
        model: Any = None,
        by: Any = None,
        against: Any = None,
        losses: Sequence[Loss] = (),
        model_file: files.PathLike | None = None,
        judge: Any = None,
        ids: Any = None,
        sampled_by: Any = None,
        nonce: str | None = None,
        digest: str | None = None,
    ) -> Verification:
        """Check a saved or exported certificate against the data that it was made from.

        `keras_gibbs_core.verify` loads and runs no Keras model. It recounts a trained certificate in
        NumPy float64, and a held-out one with `model` or from the recorded predictions. Without
        either, only the rows and the arithmetic are checked.

        Args:
            path: the folder from `cert.save`, `cert.export` or a command.
            x: all the rows that the issuer passed, in order. For recorded predictions, those or
                None.
            y: their labels, or None if `x` is a dataset, or a loaded file's `data.train` or
                `data.test`.
            groups: the issuer's groups, if it passed any.
            model: for a held-out certificate that stores no model, the one to count errors with.
            by: the issuer's subgroups, to recount the statements about them.
            against: the old model of a comparison, or its answers, to recount the differences.
            losses: the issuer's own losses, to recount the statements about them.
            model_file: if given, it must be the file whose hash the certificate records.
            judge, ids, sampled_by: for a certificate about a pool, those that the issuer passed.
                An audit's `y` holds the labels by position, as `audit.certify` took them.
            nonce, digest: for an audit, the nonce that you sent, and the digest that you had been
                sent before. The certificate fails unless it has just these.

        Returns:
            A `Verification`, whose first line says how much was checked.

        Raises:
            VerificationError: naming what differs, or the premise that the rows contradict.

        Examples:
            >>> import tempfile, keras_gibbs_core as core
            >>> folder, labels = tempfile.mkdtemp(), [0, 1] * 50
            >>> core.certify_predictions(labels, labels).save(folder)
            >>> core.verify(folder, labels, labels).recounted
            False
        """
        if isinstance(path, Certificate):
            raise TypeError(
                "`verify` checks a certificate's files. Call `save`, and pass that folder."
            )
        certificate, path = self.load(path), Path(path)
        record = certificate.record
        if isinstance(record.provenance, OfPool):
            if not (groups is None and model is None and not losses):
                raise ValueError(
                    "A certificate about a pool takes no `groups`, `model` or `losses`."
                )
            given = Columns(x, against, judge, by, ids, sampled_by)
            return check_pool(certificate, path, given, y, model_file, nonce, digest)
        if not (judge is None and ids is None and sampled_by is None):
            raise ValueError("`judge`, `ids` and `sampled_by` are for a certificate about a pool.")
        findings = Findings([_FILES_MATCH])
        pool_recount.check_commitment(record, nonce, digest, findings)
        recount.check_arithmetic(record)
        matching.check_model_file(record, model_file, findings)
        indexes.refuse_misaligned(x=x.x if isinstance(x, Sample) else x, y=y, against=against)
        source = matching.as_read(certificate, counting.source_of(x, y, groups, by))
        new = matching.new_model(certificate, model, source, findings)
        old = matching.old_model(certificate, against)
        models = [each for each in (Candidate(new), old) if each] if new else []
        try:
            examined = matching.examine(
                certificate, new, old.shipped if old else None, source, findings
            )
            sample = record.provenance.prepared(examined.sample, record.assumed)
            examined = dataclasses.replace(examined, sample=sample)
            covered = _recount(certificate, models, examined, losses, findings)
        except PremiseError as error:
            raise VerificationError(f"The certificate is void. {error}") from None
        _check_files(certificate, path, examined, findings)
        was_run = new is not None and not record.model.is_recorded
        found = matching.as_found(record, examined)
        return verification_of(
            found, findings, covered, was_run=was_run, has_answers=new is not None
        )


verify = Verifier(load_certificate).verify


def check(certificate: Certificate, path: Path, *rows: Any, **options: Any) -> Verification:
    """`verify`, for a certificate that has been read from `path`. The rows may be a `Sample`."""
    return Verifier(lambda _: certificate).verify(path, *rows, **options)


def check_pool(
    certificate: Certificate,
    path: Path,
    given: Columns,
    labels: Any,
    model_file: files.PathLike | None,
    nonce: str | None,
    digest: str | None,
) -> Verification:
    """`check`, for a certificate about a pool."""
    record, findings = certificate.record, Findings([_FILES_MATCH])
    matching.check_model_file(record, model_file, findings)
    pool_recount.check_commitment(record, nonce, digest, findings)
    pool_recount.check(record, given, labels, findings)
    _check_files(certificate, path, None, findings)
    covered = set(map(recount.key, record.statements))
    return verification_of(record, findings, covered, was_run=False, has_answers=True)


def _recount(
    certificate: Certificate,
    models: Sequence[Candidate],
    examined: Examined,
    losses: Sequence[Loss],
    findings: Findings,
) -> set[recount.Key]:
    """Check the statements and the premises as far as the rows allow. Return the recounted ones."""
    record, sample = certificate.record, examined.sample
    if counting.for_its_classes(record.plan, examined.labels) != record.plan:
        raise PremiseError("It states a rate that needs rows of every class, and they are of one.")
    if sample.by is not None and not record.plan.by:
        raise VerificationError("The certificate has no subgroups.")
    if not matching.has_its_groups(record, sample, findings):
        return set()
    outcomes = _outcomes(certificate, examined, losses, findings)
    count = _count(certificate, examined, findings)
    covered: set[recount.Key] = set()
    if count is not None:
        _note_trust_in_count(record, count, len(sample), findings)
        covered = _compare(certificate, examined, outcomes, count, findings)
    counting.check_premises(record, models, examined, outcomes, count)
    findings.checked.append("The rows show nothing against the premises that were not overruled.")
    return covered


def _compare(
    certificate: Certificate,
    examined: Examined,
    outcomes: Outcomes | None,
    count: Count,
    findings: Findings,
) -> set[recount.Key]:
    record = certificate.record
    only = record.indicators.only_class
    if only is not None and (examined.labels[count.rows] != only).any():
        raise VerificationError(
            f"Not every counted row has the class {record.plan.classes[only]!r}."
        )
    if outcomes is None:
        same("counted rows", record.error.trials, len(count.rows))
        return set()
    covered = recount.check_statements(
        record, outcomes, count, certificate.conventions.risks(record)
    )
    recount.check_indicators(record, examined.sample, outcomes, count, certificate.conventions)
    recount.check_baseline(record, outcomes, count, findings)
    return covered


def _outcomes(
    certificate: Certificate, examined: Examined, losses: Sequence[Loss], findings: Findings
) -> Outcomes | None:
    record, conventions = certificate.record, certificate.conventions
    if not examined.models:
        return conventions.stored_outcomes(record, examined.sample, examined.labels)
    found = counting.checked_outcomes(
        examined, record.plan, losses, cuts_any_score=conventions.CUTS_ANY_SCORE
    )
    return conventions.as_counted(record, found, findings)


def _count(certificate: Certificate, examined: Examined, findings: Findings) -> Count | None:
    """The rows that count. None if only a model that the verifier lacks knows their groups."""
    record = certificate.record
    evidence = Evidence(
        record.plan, certificate.arrays, examined.sample, examined.labels, record.rows.fingerprint
    )
    count = record.provenance.recount(evidence, findings)
    if record.provenance.TRAINS:
        return count
    only_new = record.rows.groups is not None and record.rows.groups.only_new
    if only_new and len(examined.models) < 1 + (record.old is not None):
        return None
    is_new = counting.unseen_rows(examined, record.assumed)
    if is_new is not None and not only_new:
        raise PremiseError("The model was trained on other rows of these same groups.")
    return None if only_new and is_new is None else counting.restricted(count, is_new)


def _note_trust_in_count(record: Record, count: Count, rows: int, findings: Findings) -> None:
    """List as trusted each way in which the issuer could have steered which rows are counted."""
    # Equal rows may differ in their subgroup, or in an old model's answer.
    order_matters = record.old or record.plan.by or not record.provenance.SPLITS_BY_HASH
    if count.rows.size < rows and order_matters:
        findings.trusted.append("The rows were not put in an order that steers which are counted.")
    if record.rows.groups and record.rows.groups.only_new:
        findings.depth.append("the model's own record of the groups that it met chose the rows")
        findings.trusted.append("That record leaves out no group for being a hard one.")


def _check_files(
    certificate: Certificate, path: Path, examined: Examined | None, findings: Findings
) -> None:
    """Account for every file under `path`."""
    folder = storage.locate(path)
    root = folder if path.is_file() else path
    probe = examined.replies[0].probe if examined and examined.replies else None
    # The files are compared with the model that was counted, which `model=` may have named.
    predictor = examined.models[0].predictor if examined and certificate.shipped else None
    known = certificate.framework.check_companions(
        root, certificate.record, predictor, probe and probe.x, findings
    )
    others = _others(root, known | {folder / storage.RECORD, folder / storage.ARRAYS})
    if others:
        names = quoted(str(each.relative_to(root)) for each in others)
        findings.trusted.append(f"The certificate says nothing of these files: {names}.")


def _others(folder: Path, known: set[Path]) -> list[Path]:
    """The entries that are not known. A folder of which nothing is known is named once."""
    found = []
    for entry in sorted(set(folder.iterdir()) - known) if folder not in known else []:
        holds_known = not entry.is_symlink() and any(entry in each.parents for each in known)
        found += _others(entry, known) if holds_known else [entry]
    return found
