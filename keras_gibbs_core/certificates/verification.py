"""Checking a certificate against its data, trusting as little as can be."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from keras_gibbs_core import files
from keras_gibbs_core.certificates import candidates, counting, pool_recount, recount, storage
from keras_gibbs_core.certificates.certificate import (
    Certificate,
    as_certified,
    load_certificate,
    stated_classes,
)
from keras_gibbs_core.certificates.conventions import Hashed
from keras_gibbs_core.certificates.counting import Examined
from keras_gibbs_core.certificates.record import Grouping, Record
from keras_gibbs_core.certificates.verdict import Verification, verification_of
from keras_gibbs_core.claims.outcomes import Outcomes
from keras_gibbs_core.claims.risks.losses import Loss
from keras_gibbs_core.errors import PremiseError, VerificationError
from keras_gibbs_core.predictors.observing import observe
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.printing import quoted
from keras_gibbs_core.provenance.audit.pool import Columns
from keras_gibbs_core.provenance.audit.provenance import OfPool
from keras_gibbs_core.provenance.base import Count
from keras_gibbs_core.provenance.evidence import Evidence, Findings, same
from keras_gibbs_core.provenance.trained import NetworkPredictor
from keras_gibbs_core.samples import containers, premises
from keras_gibbs_core.samples.classes import Classes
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
        _check_model_file(record, model_file, findings)
        containers.refuse_misaligned(x=x.x if isinstance(x, Sample) else x, y=y, against=against)
        source = counting.source_of(x, y, groups, by)
        if isinstance(source, Sample):
            _check_size(record, len(source))
            source = (
                dataclasses.replace(source, is_recorded=True)
                if record.model.is_recorded
                else source
            )
            source = certificate.conventions.as_read(record, source)
        new = _new_model(certificate, model, source, findings)
        old = _old_model(certificate, against)
        try:
            examined = _examined(certificate, new, old, source, findings)
            covered = _recount(certificate, examined, losses, findings)
        except PremiseError as error:
            raise VerificationError(f"The certificate is void. {error}") from None
        _check_files(certificate, path, examined, findings)
        was_run = new is not None and not record.model.is_recorded
        found = _as_found(record, examined)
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
    _check_model_file(record, model_file, findings)
    pool_recount.check_commitment(record, nonce, digest, findings)
    pool_recount.check(record, given, labels, findings)
    _check_files(certificate, path, None, findings)
    covered = set(map(recount.key, record.statements))
    return verification_of(record, findings, covered, was_run=False, has_answers=True)


def _check_size(record: Record, rows: int) -> None:
    if rows != record.rows.fingerprint.rows:
        raise VerificationError(
            f"The data differ: the certificate is about {record.rows.fingerprint.rows:,} rows, and "
            f"these are {rows:,}."
        )


def _check_model_file(record: Record, path: files.PathLike | None, findings: Findings) -> None:
    if path is None:
        return
    if record.model.file is None or record.model.file.sha256 != storage.file_hash(Path(path)):
        raise VerificationError(f"{path} is not the model file that the certificate records.")
    findings.checked.append(f"{Path(path).name} has the hash that the certificate records.")


def _new_model(
    certificate: Certificate, model: Any, source: Any, findings: Findings
) -> Shipped | None:
    """What gives the certified answers here, if anything does."""
    record = certificate.record
    if model is not None and (record.provenance.TRAINS or record.model.is_recorded):
        holds = "recorded predictions" if record.model.is_recorded else "its own weights"
        raise ValueError(
            f"`model=` is for a model's held-out certificate. This one is about {holds}."
        )
    if record.model.is_recorded:
        if not isinstance(source, Sample):
            raise ValueError("This certificate is about recorded predictions. Pass them as `x`.")
        return None if source.x is None else as_certified(Recorded(source.x), record)
    if isinstance(source, Sample) and source.x is None:
        raise ValueError("This certificate is about a model that was run. Pass its rows as `x`.")
    shipped = certificate.shipped
    if model is not None:
        shipped = as_certified(certificate.framework.predictor(model), record)
    if shipped is None:
        return None
    if isinstance(shipped.predictor, NetworkPredictor):
        findings.trusted.append(
            "The float32 model that ships answers as its float64 twin, which was run here, does."
        )
    hashes = shipped.predictor.weights_hashes()
    if hashes and record.model.weights_sha256 in hashes:
        findings.checked.append("The model has the certified weights.")
    elif hashes and (model is None or record.model.weights_sha256 is not None):
        raise VerificationError("The model's weights differ from those that were certified.")
    else:
        findings.trusted.append("The model that you passed is the one that is used.")
    return shipped


def _old_model(certificate: Certificate, against: Any) -> Shipped | None:
    stated = certificate.record.old
    if against is None:
        return None
    if stated is None:
        raise VerificationError("The certificate compares its model with no other.")
    listed = (
        stated_classes(stated.classes, stated.model) if stated.model.has_listed_classes else None
    )
    found = candidates.old_model(certificate.framework, against, listed, stated.positive)
    assert found is not None
    hashes = found.shipped.predictor.weights_hashes()
    if hashes and stated.model.weights_sha256 not in (None, *hashes):
        raise VerificationError("The model in `against` is not the one that was compared.")
    return found.shipped


def _examined(
    certificate: Certificate,
    new: Shipped | None,
    old: Shipped | None,
    source: Any,
    findings: Findings,
) -> Examined:
    """The verifier's rows, once they have shown themselves to be the certificate's."""
    record, conventions = certificate.record, certificate.conventions
    encoding = new.predictor.encoding if new else None
    digests = []

    def digest(x: Any, rows: int) -> None:
        if (found := conventions.digests(record, x, rows, encoding)) is not None:
            digests.append(found)

    if new is None:
        observed = observe([], source, record.model.columns, None, digest)
        classes = stated_classes(record.plan.classes, record.model)
        labels = observed.sample.labels
        positions = (classes or Classes.of_labels(labels)).positions(labels)
        examined = Examined(observed.sample, positions, (), (), observed.pixels)
    else:
        examined = counting.examine(new, source, old, each_chunk=digest)
    _check_size(record, len(examined.sample))
    stated = record.rows.fingerprint
    joined = np.concatenate(digests) if digests else None
    found = conventions.fingerprint(
        record, Hashed(examined.sample, examined.labels, encoding, joined)
    )
    if found != stated:
        may_be_table_model = record.model.weights_sha256 and not record.model.columns
        if new is None and may_be_table_model and containers.is_frame(examined.sample.x):
            raise VerificationError(
                "The certificate's model is not loaded here, and a table model knows the rows only "
                "as it encodes them. So these cannot be matched, even if they are the issuer's. That "
                "takes `keras_gibbs.verify`, with a model file that loads or with `model=`."
            )
        is_reordered = found.unordered_sha256 == stated.unordered_sha256
        problem = "in another order" if is_reordered else "with other values or labels"
        raise VerificationError(f"The data differ from the certificate's: as many rows, {problem}.")
    if record.model.pixels and examined.pixels not in (None, record.model.pixels):
        raise VerificationError(
            f"`pixels` differs: the inputs do not run from {record.model.pixels}."
        )
    kind = "labels" if record.model.is_recorded else "rows and labels"
    findings.checked.append(f"The {kind} are those that the certificate names.")
    sample = conventions.completed(record, examined.sample, findings.trusted)
    if record.provenance.TRAINS:
        sample = premises.before_training(sample, record.assumed)
    return dataclasses.replace(examined, sample=sample)


def _has_its_groups(record: Record, sample: Sample, findings: Findings) -> bool:
    stated, found = record.rows.groups, Grouping.of(sample.groups)
    if stated is None and found is not None:
        raise VerificationError(
            f"The certificate is void. The rows belong together by {found.by or 'your groups'}, and "
            "it counts them as independent."
        )
    if stated is None:
        return True
    named = f" (by {stated.by})" if stated.by else ""
    if found is None and not record.provenance.TRAINS:
        findings.trusted.append(f"The groups{named}. Pass `groups=`, since a recount needs them.")
        return False
    if found is None or found.sha256 != stated.sha256:
        raise VerificationError(
            f"The groups differ from the certificate's{named}. Pass the issuer's as `groups=`."
        )
    findings.checked.append("The groups are those that the certificate names.")
    return True


def _recount(
    certificate: Certificate, examined: Examined, losses: Sequence[Loss], findings: Findings
) -> set[recount.Key]:
    """Check the premises and the statements as far as the rows allow. Return the recounted ones."""
    record, sample = certificate.record, examined.sample
    plan, assumed, provenance = record.plan, record.assumed, record.provenance
    if counting.for_its_classes(plan, examined.labels) != plan:
        raise PremiseError("It states a rate that needs rows of every class, and they are of one.")
    if sample.by is not None and not plan.by:
        raise VerificationError("The certificate has no subgroups.")
    if not _has_its_groups(record, sample, findings):
        return set()
    outcomes = _outcomes(certificate, examined, losses, findings)
    evidence = Evidence(plan, certificate.arrays, sample, examined.labels, record.rows.fingerprint)
    count = _unseen(record, examined, provenance.recount(evidence, findings))
    if not provenance.TRAINS:
        counting.check_independence(sample, assumed, outcomes)
    if examined.models and not provenance.TRAINS:
        counting.check_classes(plan, examined)
        counting.check_labelling(examined, assumed)
    if provenance.TRAINS and provenance.HOLDS_OUT and outcomes is not None and count is not None:
        counting.check_own_split(examined, outcomes, count, assumed)
    findings.checked.append("The rows show nothing against the premises that were not overruled.")
    if count is None:
        return set()
    only = record.indicators.only_class
    if only is not None and (examined.labels[count.rows] != only).any():
        raise VerificationError(f"Not every counted row has the class {plan.classes[only]!r}.")
    # Equal rows may differ in their subgroup, or in an old model's answer.
    if count.rows.size < len(sample) and (record.old or plan.by or not provenance.IGNORES_ORDER):
        findings.trusted.append("The rows were not put in an order that steers which are counted.")
    if record.rows.groups and record.rows.groups.only_new:
        findings.depth.append("the model's own record of the groups that it met chose the rows")
        findings.trusted.append("That record leaves out no group for being a hard one.")
    if outcomes is None:
        same("counted rows", record.error.trials, len(count.rows))
        return set()
    covered = recount.check_statements(
        record, outcomes, count, certificate.conventions.risks(record)
    )
    recount.check_indicators(record, sample, outcomes, count)
    recount.check_baseline(record, outcomes, count, findings)
    counting.check_weighting(plan, record.statements, sample, outcomes, count, assumed)
    return covered


def _outcomes(
    certificate: Certificate, examined: Examined, losses: Sequence[Loss], findings: Findings
) -> Outcomes | None:
    record = certificate.record
    if examined.models:
        found = examined.outcomes(record.plan, losses)
        return certificate.conventions.as_counted(record, found, findings)
    return certificate.conventions.stored_outcomes(record, examined.sample, examined.labels)


def _unseen(record: Record, examined: Examined, count: Count) -> Count | None:
    """None if only a model that is not here can tell which groups were counted."""
    if record.provenance.TRAINS:
        return count
    only_new = record.rows.groups is not None and record.rows.groups.only_new
    if only_new and len(examined.models) < 1 + (record.old is not None):
        return None
    is_new = counting.unseen_rows(examined, record.assumed)
    if is_new is not None and not only_new:
        raise PremiseError("The model was trained on other rows of these same groups.")
    return None if only_new and is_new is None else counting.restricted(count, is_new)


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


def _as_found(record: Record, examined: Examined) -> Record:
    """The verifier's own rows name the groups, the rows without a label and the merged spellings."""
    sample, groups = examined.sample, record.rows.groups
    if groups and sample.groups and sample.groups.by:
        groups = msgspec.structs.replace(groups, by=sample.groups.by)
    classes = stated_classes(record.plan.classes, record.model)
    merged = classes.merged(sample.labels) if classes else ()
    rows = msgspec.structs.replace(
        record.rows,
        groups=groups,
        unlabelled=sample.unlabelled or record.rows.unlabelled,
        merged=merged or record.rows.merged,
    )
    return msgspec.structs.replace(record, rows=rows)
