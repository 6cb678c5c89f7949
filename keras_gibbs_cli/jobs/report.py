"""From a model or a certificate, and data, to a report page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from keras_gibbs import SeenDataError, certify_holdout
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.models.gibbs_mlp import load_model
from keras_gibbs.report.page import Review, render
from keras_gibbs_cli.jobs import sources, verify
from keras_gibbs_cli.jobs.sources import Rows
from keras_gibbs_cli.jobs.summary import summary
from keras_gibbs_core import files
from keras_gibbs_core.certificates.holdout.observing import Model
from keras_gibbs_core.predictors.classes import given_classes
from keras_gibbs_core.samples.dataset import Dataset


def report(
    path: Path, name: str, out: Path, reading: Mapping[str, Any], **options: Any
) -> dict[str, Any]:
    """A folder's own certificate is verified and shown. A `.keras` file gets a held-out one."""
    files.refuse_existing(out)
    review = (
        _of_a_folder(path, name, reading)
        if path.is_dir()
        else _of_a_model(path, name, reading, **options)
    )
    files.write_text(out, render(review))
    if review.certificate is None:
        return {"file": str(out), "statement": f"No guarantee. {review.refusal}"}
    return {"file": str(out), **summary(review.certificate)}


def _of_a_folder(path: Path, name: str, reading: Mapping[str, Any]) -> Review:
    verified = verify.verify(path, name, reading)
    certificate = verified.certificate
    found = verified.found
    has_model = certificate.model is not None and found.data is not None
    splits = {found.rows.split: (found.rows.x, found.rows.y)}
    return Review(
        title=_title(path, name, found.data),
        model=certificate._as_model() if has_model else None,
        splits=_splits(found.data) if has_model and found.data else splits,
        counted=found.rows.split,
        table=_table(name, found.reading, found.data) if found.table is None else found.table,
        notes=found.data.notes if found.data else (),
        certificate=certificate,
        verification=verified.result,
    )


def _of_a_model(
    path: Path,
    name: str,
    reading: Mapping[str, Any],
    *,
    delta: float,
    from_logits: bool | None,
    classes: Sequence[str],
) -> Review:
    model = load_model(path)
    data, rows, _ = sources.unseen_rows(name, reading, model)
    certificate = None
    refusal = None
    options: dict[str, Any] = {
        "delta": delta,
        "from_logits": from_logits,
        "classes": classes or None,
    }
    try:
        certificate = certify_holdout(
            model, rows.x, rows.y, groups=rows.groups, per_class=True, **options
        )
    except SeenDataError as error:
        refusal = str(error)
    return Review(
        title=_title(path, name, data),
        model=Model(
            KERAS.runner(model), classes=given_classes(classes or None), from_logits=from_logits
        ),
        splits=_splits(data),
        counted=rows.split,
        table=_table(name, reading, data),
        notes=data.notes,
        certificate=certificate,
        refusal=refusal,
    )


def _title(path: Path, name: str, data: Dataset | None) -> str:
    return f"{path.resolve().name} on {data.name if data else Path(name).name}"


def _splits(data: Dataset) -> dict[str, tuple[Any, Any]]:
    splits = [Rows.of(data, split) for split in ("train", "test")]
    return {rows.split: (rows.x, rows.y) for rows in splits if len(rows.y)}


def _table(name: str, reading: Mapping[str, Any], data: Dataset | None) -> pd.DataFrame | None:
    return (
        sources.raw_table(name, reading, data.class_names if data else None)
        if sources.is_table(name)
        else None
    )
