"""Checking a certificate against a file, which is read as its record says."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from keras_gibbs_core.certificates import storage, verification
from keras_gibbs_core.certificates.certificate import Certificate, load_certificate
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.commands import auditing, sources
from keras_gibbs_core.predictors.recorded import Recorded
from keras_gibbs_core.provenance.audit.provenance import OfPool
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.files import Source, read_predictions
from keras_gibbs_core.samples.labels import Labels
from keras_gibbs_core.samples.sample import Sample
from keras_gibbs_core.tables.options import Options


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What a verifier gives beside the certificate. Each option overrides the record's own.

    Attributes:
        data: a file, or the name of a set.
        against: the old model's file or folder, or for recorded predictions the column of its answers.
        by: the columns of subgroups, for a certificate that was made in Python.
        labels_file: the table of labels, if the issuer joined them to the rows by an id.
        nonce, digest: the verifier's own copies of an audit's.
    """

    data: str | Path
    reading: sources.Given = dataclasses.field(default_factory=dict)
    answer: str | None = None
    score: str | None = None
    scores: str | None = None
    against: str | None = None
    by: Sequence[str] = ()
    model_file: Path | None = None
    labels_file: Path | None = None
    nonce: str | None = None
    digest: str | None = None

    @property
    def names_predictions(self) -> bool:
        return (self.answer, self.score, self.scores) != (None, None, None)

    def options(self, record: Record) -> Options:
        options = Options.of(**{**sources.stored_options(record, self.data), **self.reading})
        if options.id is not None and self.labels_file is None:
            raise ValueError(
                f"The labels came from a second file, matched by {options.id!r}. Pass it as --labels."
            )
        return options

    def subgroups(self, record: Record) -> Sequence[str]:
        """In Python, subgroups may have been worked out, so only a command's are looked for."""
        if self.by or record.rows.source is None:
            return self.by
        return [str(each.column) for each in record.plan.by]


@dataclasses.dataclass(frozen=True)
class Verified:
    """A certificate that passed, the rows that it was counted on, and the set that they are from."""

    certificate: Certificate
    result: Verification
    sample: Sample | None
    data: Dataset | None = None


def is_recorded(path: Path) -> bool:
    """Whether the certificate is about recorded predictions, so that it needs no framework."""
    return storage.unpack(storage.locate(path)).record.model.is_recorded


def verify_predictions(path: Path, inputs: Inputs) -> Verified:
    """Check a certificate of recorded predictions. Raises VerificationError."""
    certificate = load_certificate(path)
    record = certificate.record
    source = _source(record, inputs)
    file, by = sources.path_of(inputs.data), inputs.subgroups(record)
    if isinstance(record.provenance, OfPool):
        rest = (source, by, inputs.labels_file, inputs.model_file, inputs.nonce, inputs.digest)
        return Verified(certificate, auditing.verify(certificate, path, file, *rest), None)
    sample, old = read_predictions(file, source, by, inputs.labels_file)
    against = None if old is None else Recorded(old, "answers")
    return checked(certificate, path, inputs, sample, against)


def _source(record: Record, inputs: Inputs) -> Source:
    source = record.rows.source or Source(Options(), "all")
    changes: dict[str, Any] = {"options": inputs.options(record)}
    if inputs.names_predictions:
        changes |= {"answer": inputs.answer, "score": inputs.score, "scores": inputs.scores}
        if list(changes.values()).count(None) != 2:
            raise ValueError("Give only one of --answer, --score and --scores.")
    return msgspec.structs.replace(source, **changes, against=inputs.against or source.against)


def checked(
    certificate: Certificate,
    path: Path,
    inputs: Inputs,
    sample: Sample,
    against: Any,
    data: Dataset | None = None,
) -> Verified:
    """Check the certificate on the rows that were read for it, and say how they were read."""
    record = certificate.record
    options = inputs.options(record)
    sample, losses = sources.take_losses(sample, loss_columns(record), options)
    sample = _in_its_terms(record, sample, data)
    result = verification.check(
        certificate,
        path,
        sample,
        against=against,
        losses=losses,
        model_file=inputs.model_file,
        nonce=inputs.nonce,
        digest=inputs.digest,
    )
    total = len(sample) if data is None else len(data.y_train) + len(data.y_test)
    total = sample.unlabelled.of if sample.unlabelled else total
    about = [f"That is {certificate.n:,} of the {total:,} rows in {Path(inputs.data).name}."]
    if given := msgspec.to_builtins(options):
        about.append(f"They were read with {sources.spelt(given)}.")
    result = dataclasses.replace(
        result, about=(*result.about, *about, *(data.notes if data else ()))
    )
    return Verified(certificate, result, sample, data)


def loss_columns(record: Record) -> Mapping[str, float]:
    """A command names each loss after its column."""
    losses = record.plan.losses if record.rows.source else ()
    return {each.name: each.maximum for each in losses}


def _in_its_terms(record: Record, sample: Sample, data: Dataset | None) -> Sample:
    """A certificate made from `y_test` knows the classes by the numbers that `load` gave them.

    The fingerprint covers the labels, so no other numbering can pass.
    """
    stated = Classes.named(record.plan.classes)
    if not (
        sample.labels.is_literal and stated.are_numbers and stated.lacks(sample.labels.present)
    ):
        return sample
    own = Classes.named(data.class_names) if data else Classes.of_labels(sample.labels)
    return dataclasses.replace(sample, labels=Labels.of(own.positions(sample.labels)))
