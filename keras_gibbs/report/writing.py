"""Putting a report's sections in order, and writing them to one file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs.report import (
    answers,
    checks,
    guarantees,
    html,
    markdown,
    mistakes,
    monitoring,
    network,
    opening,
    scores,
    suspects,
)
from keras_gibbs.report.answers import Answers
from keras_gibbs.report.blocks import Bullets, Section
from keras_gibbs_core import files
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.certificates.verdict import Verification
from keras_gibbs_core.monitoring.monitor import Monitor
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples.sample import Sample

_FORMATS = {".html": html.render, ".htm": html.render, ".md": markdown.render}


def check_path(path: files.PathLike) -> None:
    """Raise unless a report can be written at `path`."""
    path = Path(path)
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(
            f"A report's name ends in .html, or in .md for Markdown. Received: {path.name!r}."
        )
    if path.is_dir():
        raise FileExistsError(f"{path} is a folder. Choose the name of a file.")
    files.refuse_existing(path)


def write_report(
    path: files.PathLike,
    certificate: Certificate,
    verification: Verification | None = None,
    *,
    sample: Sample | None = None,
    train: Sample | None = None,
    history: pd.DataFrame | Mapping[str, Any] | None = None,
    monitor: Monitor | None = None,
    title: str | None = None,
    about: str | None = None,
    show_rows: bool = False,
    notes: Sequence[str] = (),
) -> None:
    """Write a certificate's report, as HTML or Markdown by the ending of `path`.

    Args:
        path: a new file.
        certificate: what the report is about.
        verification: what `verify` found, or None if the certificate was not verified.
        sample: the certificate's rows, for the indicators. A table's index numbers its rows.
        train: other rows, on which the model was fitted, for the measures and label errors.
        history: a run's log, with a row for each epoch.
        monitor: the certificate's monitor, to show what new rows have shown.
        title: the first line.
        about: the user's own words on the model and the data.
        show_rows: show the values of the rows that the model disagrees with, beside their numbers.
        notes: how the file was read.

    Raises:
        FileExistsError: if something is at `path`.
        ValueError: if its ending is unknown, or `sample` is not the certificate's.
    """
    check_path(path)
    record = certificate.record
    counted = None if sample is None else answers.on_counted_rows(certificate, sample)
    unchecked = verification.unchecked if verification else ()
    sections = [
        opening.certified(record, verification, about),
        monitoring.section(record, monitor),
        guarantees.overall(record, unchecked),
        *guarantees.by_scope(record, unchecked, mistakes.confused(counted) if counted else {}),
        checks.method(record),
        checks.review(record, verification),
        *(_indicators(counted, train, record, show_rows) if counted else []),
        network.training(history),
        _reading(notes),
        checks.identity(record),
    ]
    _write(Path(path), title or "Guarantees for a classifier", sections)


def write_uncertified(
    path: files.PathLike,
    shipped: Shipped,
    reason: str,
    *,
    sample: Sample,
    train: Sample | None = None,
    history: pd.DataFrame | Mapping[str, Any] | None = None,
    title: str | None = None,
    about: str | None = None,
    show_rows: bool = False,
    notes: Sequence[str] = (),
) -> None:
    """As `write_report`, for a model that has seen the rows. `reason` says how that is known."""
    check_path(path)
    sections = [
        opening.uncertified(reason, len(sample), about),
        *_indicators(answers.on_all_rows(shipped, sample), train, None, show_rows),
        network.training(history),
        _reading(notes),
    ]
    _write(Path(path), title or "Indicators for a classifier", sections)


def _indicators(
    shown: Answers, train: Sample | None, record: Record | None, show_rows: bool
) -> list[Section]:
    fitted = answers.on_all_rows(shown.model, train) if train else None
    splits = {"x_test": shown, "x_train": fitted} if fitted else {"x": shown}
    return [
        mistakes.section(shown, record),
        scores.section(shown),
        suspects.section(splits, show_rows),
        *network.inside(shown, fitted),
    ]


def _reading(notes: Sequence[str]) -> Section:
    return Section("How the file was read", [Bullets(notes)] if notes else [])


def _write(path: Path, title: str, sections: Sequence[Section]) -> None:
    files.write_text(path, _FORMATS[path.suffix.lower()](title, sections))
