"""Finding a certificate's rows in a file or a named set, and checking it against them."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs_cli.jobs import sources
from keras_gibbs_cli.jobs.predictions import Recorded
from keras_gibbs_cli.jobs.sources import Rows
from keras_gibbs_core.certificates import storage, verification
from keras_gibbs_core.certificates.certificate import Certificate, read_certificate
from keras_gibbs_core.certificates.framework import Framework
from keras_gibbs_core.certificates.holdout.record import HoldoutRecord
from keras_gibbs_core.certificates.record import Record, Source
from keras_gibbs_core.certificates.verification import Verification
from keras_gibbs_core.provenance.evidence import DataError
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.tables.options import key


@dataclasses.dataclass(frozen=True)
class Found:
    """One reading of the data.

    Attributes:
        rows: what may be the certificate's rows.
        data: the whole set, if `load` read it.
        table: every column of the file's labelled rows, if they were read.
    """

    rows: Rows
    reading: Mapping[str, Any]
    data: Dataset | None = None
    table: pd.DataFrame | None = None
    old: Any = None


@dataclasses.dataclass(frozen=True)
class Verified:
    certificate: Certificate
    result: Verification
    found: Found


def verify(
    path: Path,
    name: str,
    given: Mapping[str, Any],
    *,
    answer: str | None = None,
    score: str | None = None,
    against: str | None = None,
    model_file: Path | None = None,
) -> Verified:
    """Try each way in which the issuer may have read the rows, and report the first one's failure."""
    certificate = _read(path)
    record = certificate._record
    failures: list[Exception] = []
    for reading in _readings(record, name, given):
        try:
            for found in _candidates(certificate, name, reading, answer, score, against):
                try:
                    result = _check(certificate, path, name, found, model_file)
                except DataError as error:
                    failures.append(error)
                else:
                    return Verified(certificate, result, found)
        except ValueError as error:
            failures.append(error)
    if differing := [error for error in failures if isinstance(error, DataError)]:
        raise DataError(
            f"{differing[0]} Give the issuer's own data, in its order. For new rows, use `certify`."
        )
    raise failures[0]


def _read(path: Path) -> Certificate:
    """Keras is started only for a certificate that has a model."""
    if storage.read_record(storage.locate(path)).weights_sha256 is None:
        return read_certificate(Framework(), path)
    from keras_gibbs import load_certificate

    return load_certificate(path)


def _readings(record: Record, name: str, given: Mapping[str, Any]) -> list[dict[str, Any]]:
    stored = sources.stored_reading(record, name)
    if record.format_version == 1 and sources.is_file(name):
        stored["meaning_version"] = 1
    portable = {k: v for k, v in stored.items() if k not in sources.OF_THE_FILE}
    return [stored | dict(given)] + ([portable | dict(given)] if portable != stored else [])


def _candidates(
    certificate: Certificate,
    name: str,
    reading: dict[str, Any],
    answer: str | None,
    score: str | None,
    against: str | None,
) -> Iterator[Found]:
    record = certificate._record
    if isinstance(record, HoldoutRecord) and record.predictions == "recorded":
        yield _recorded(record, name, reading, answer, score, against)
        return
    if answer is not None or score is not None:
        raise ValueError("--answer and --score are for a certificate of recorded predictions.")
    has_raw_rows = (
        record.weights_sha256 is None and record.format_version > 1 and sources.is_table(name)
    )
    if has_raw_rows:  # its model took the columns as they are, and not as `load` gives them
        raw = Recorded.read(name, reading)
        roles = [reading.get("label"), reading.get("group"), *reading.get("drop", ())]
        unwanted = [column for column in raw.table if key(column) in map(key, roles)]
        x = raw.table if getattr(record, "columns", None) else raw.table.drop(columns=unwanted)
        yield Found(Rows("train", x, raw.labels, raw.groups), reading, table=raw.table)
    old = None
    if against is not None:
        from keras_gibbs_cli.jobs.certify import old_model

        old = old_model(Path(against))
    for data, options in _data_sets(certificate, name, reading, old):
        splits = [record.source.split] if record.source else ["test", "train"]
        fitting = [Rows.of(data, split) for split in splits if len(getattr(data, f"y_{split}"))]
        for rows in sorted(fitting, key=lambda rows: len(rows.y) != record.data.rows) or [
            Rows.of(data, splits[0])
        ]:
            yield Found(rows, options, data, old=old)


def _data_sets(
    certificate: Certificate, name: str, reading: dict[str, Any], old: Any
) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    from keras_gibbs.datasets import mnist

    model = certificate.model
    scale = certificate._record.pixels
    if certificate._record.source is None:  # it was made in Python, from all rows or from a split
        data, _, whole = sources.unseen_rows(name, reading, model, old, scale=scale)
        yield data, whole
        if whole != reading:
            yield sources.load(name, reading, model, old, scale=scale, quiet=True), reading
    else:
        data = sources.load(name, reading, model, old, scale=scale)
        yield data, reading
    if data.name in mnist.NAMES and certificate._record.format_version == 1:
        yield mnist.shuffled(data), reading


def _recorded(
    record: HoldoutRecord,
    name: str,
    reading: dict[str, Any],
    answer: str | None,
    score: str | None,
    against: str | None,
) -> Found:
    raw = Recorded.read(name, reading)
    source: Source | None = record.source
    if source is not None and answer is None and score is None:
        answer = source.answer
        score = source.score
    outputs = raw.predictions(answer, score, record.from_logits)
    old = raw.old(against or (source.against if source else None))
    rows = Rows("train", outputs, raw.labels, raw.groups)
    return Found(rows, reading, table=raw.table, old=old)


def _check(
    certificate: Certificate, path: Path, name: str, found: Found, model_file: Path | None
) -> Verification:
    rows = found.rows
    result = verification.check(
        certificate,
        path,
        rows.x,
        rows.y,
        groups=rows.groups,
        by=_subgroups(certificate._record, name, found),
        against=found.old,
        model_file=model_file,
    )
    return dataclasses.replace(
        result, about=(*result.about, *_about_the_file(certificate, name, found))
    )


def _subgroups(record: Record, name: str, found: Found) -> pd.DataFrame | None:
    """The file's own columns for a command's `--by`. In Python they may have been worked out."""
    if not (isinstance(record, HoldoutRecord) and record.by and record.source):
        return None
    names = [str(column.column) for column in record.by]
    if found.table is not None:
        return sources.columns_of(found.table, names)
    return sources.subgroups(name, found.reading, found.rows, names)


def _about_the_file(certificate: Certificate, name: str, found: Found) -> list[str]:
    data = found.data
    total = len(found.rows.y) if data is None else len(data.y_train) + len(data.y_test)
    if unlabelled := getattr(found.rows.y, "unlabelled", None):
        total = unlabelled.of
    lines = [f"That is {certificate.n:,} of the {total:,} rows in {Path(name).name}."]
    if certificate._record.source and (data is None or not len(data.y_test)):
        lines.append('The file was not split, and `source` calls all of its rows "train".')
    if found.reading:
        options = ", ".join(f"{option}={value!r}" for option, value in found.reading.items())
        lines.append(f"They were read with {options}.")
    return lines + list(data.notes if data else ())
