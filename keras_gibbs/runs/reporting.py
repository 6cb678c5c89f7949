"""From a model or a certificate, and data, to a report."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.report import writing
from keras_gibbs.runs.certifying import NewRows, model_in
from keras_gibbs.runs.data import on_scale
from keras_gibbs.runs.folder import HISTORY
from keras_gibbs.runs.verifying import verify
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.issuing import certify_model
from keras_gibbs_core.commands import sources
from keras_gibbs_core.commands.terms import Terms
from keras_gibbs_core.commands.verifying import Inputs, Verified
from keras_gibbs_core.errors import SeenDataError
from keras_gibbs_core.monitoring.monitor import Monitor
from keras_gibbs_core.predictors.shipped import Shipped
from keras_gibbs_core.samples.classes import Classes
from keras_gibbs_core.samples.dataset import Dataset
from keras_gibbs_core.samples.sample import Sample


@dataclasses.dataclass(frozen=True)
class Page:
    """Where a report goes, and what its author adds. The ending chooses HTML or Markdown."""

    path: Path
    title: str | None = None
    about: str | None = None
    show_rows: bool = False

    def keywords(self, model: Path, name: str | Path, data: Dataset | None) -> dict[str, Any]:
        return {
            "title": self.title or f"{model.resolve().name} on {Path(name).name}",
            "about": self.about,
            "show_rows": self.show_rows,
            "notes": data.notes if data else (),
        }


def report_certificate(
    folder: Path, inputs: Inputs, page: Page, monitor: Path | None = None
) -> Verified:
    """Verify a folder's certificate, and show it. Raises VerificationError."""
    writing.check_path(page.path)
    verified = verify(folder, inputs)
    record, data = verified.certificate.record, verified.data
    is_held_out = not record.provenance.TRAINS and record.rows.source is not None
    train = _training_rows(data) if is_held_out else None
    writing.write_report(
        page.path,
        verified.certificate,
        verified.result,
        sample=verified.sample,
        train=train and on_scale(train, verified.certificate),
        monitor=None if monitor is None else Monitor.load(monitor, verified.certificate),
        history=pd.read_csv(folder / HISTORY) if (folder / HISTORY).exists() else None,
        **page.keywords(folder, inputs.data, data),
    )
    return verified


def report_model(
    path: Path,
    inputs: Inputs,
    page: Page,
    terms: Terms,
    *,
    classes: Sequence[str] = (),
    from_logits: bool | None = None,
    note: sources.Note = sources.unheard,
) -> Certificate | SeenDataError:
    """Show a `.keras` file with a new held-out certificate, or with the reason why it has none."""
    if inputs.names_predictions or inputs.against or inputs.model_file:
        raise ValueError(
            "--answer, --score, --scores, --against and --model-file are for a folder's certificate."
        )
    writing.check_path(page.path)
    request = dataclasses.replace(terms, per_class=True).request()
    model = model_in(path)
    rows = NewRows.read(inputs.data, [model], terms, inputs.reading, inputs.labels_file, note)
    keywords = page.keywords(path, inputs.data, rows.data)
    train = _training_rows(rows.data)
    keywords |= {"sample": rows.sample, "train": train and on_scale(train, model)}
    listed = classes or None
    try:
        certificate = certify_model(
            KERAS, model, rows.sample, None, request, classes=listed, from_logits=from_logits
        )
    except SeenDataError as error:
        shipped = Shipped(KERAS.predictor(model), Classes.declared(listed), from_logits=from_logits)
        writing.write_uncertified(page.path, shipped, str(error), **keywords)
        return error
    writing.write_report(page.path, certificate.with_source(rows.source), **keywords)
    return certificate


def _training_rows(data: Dataset | None) -> Sample | None:
    return data.train if data is not None and len(data.y_test) else None
