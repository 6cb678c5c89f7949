"""A held-out certificate from a model's file and a file of rows."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_gibbs.guarantees.checking import load_certificate
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.models.gibbs_mlp import load_model
from keras_gibbs_cli.jobs import sources
from keras_gibbs_core import files
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.holdout.issuing import certify_model
from keras_gibbs_core.certificates.holdout.request import Request


def certify(
    model_path: Path,
    name: str,
    out: Path,
    reading: Mapping[str, Any],
    *,
    classes: Sequence[str] = (),
    by: Sequence[str] = (),
    against: Path | None = None,
    **options: Any,
) -> Certificate:
    files.refuse_existing(out)
    model, run = model_and_run(model_path)
    if run is not None:
        reading = sources.remembered(run._record, name, reading)
    request = Request.checked(**options)
    # Release 0.1.0 certified a folder's model without its threshold.
    shipped = run if run and run.model is not None and run._record.format_version > 1 else None
    if shipped and not request.has_cutoff and shipped._record.decision().has_cutoff:
        print("The run's cut-off is part of its model, and is kept.", file=sys.stderr)
    old = None if against is None else old_model(against)
    scale = run._record.pixels if run else None
    _, rows, reading = sources.unseen_rows(name, reading, model, old, scale=scale)
    certificate = certify_model(
        KERAS,
        shipped or model,
        rows.x,
        rows.y,
        request,
        classes=classes or None,
        groups=rows.groups,
        by=sources.subgroups(name, reading, rows, by),
        against=old,
    )
    certificate = sources.with_source(certificate, reading, rows.split)
    certificate.save(out)
    return certificate


def model_and_run(path: Path) -> tuple[Any, Certificate | None]:
    """The model in a `.keras` file or a folder, and the folder's certificate if it is that model's."""
    if not path.is_dir():
        return load_model(path), None
    model = load_model(path / storage.MODEL) if (path / storage.MODEL).exists() else None
    try:
        run = load_certificate(path)
    except FileNotFoundError:
        if model is None:
            raise
        return model, None
    if model is None and run.model is None:
        raise ValueError(f"{path} holds a model's predictions, and no model that can be run.")
    if model is None or KERAS.runner(model).weights_sha256() == run._record.weights_sha256:
        return model or run.model, run
    return model, None


def old_model(path: Path) -> Any:
    """A folder's model answers with its cut-off."""
    model, run = model_and_run(path)
    if run is not None and run.model is not None:
        return run
    return model
