"""Checking that the model files with a certificate give the certified answers.

A file with another model fails the check. One that holds the certified model without the certified
rule, as those of release 0.2.0 do, is named as giving other answers.
"""

import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gibbs.guarantees.predictor import KerasPredictor
from keras_gibbs.networks import archive
from keras_gibbs.networks.archive import Archive
from keras_gibbs.serving import model_file, saved_model
from keras_gibbs_core.certificates import storage
from keras_gibbs_core.certificates.record import Record
from keras_gibbs_core.errors import VerificationError
from keras_gibbs_core.predictors.predictor import Predictor
from keras_gibbs_core.predictors.rules import CutOff
from keras_gibbs_core.provenance.evidence import Findings

EXPORT = "saved_model"


def check(
    path: Path, record: Record, predictor: Predictor | None, x: Any, findings: Findings
) -> set[Path]:
    """Check the models in a certificate's folder, an export or the output of `train`.

    `predictor` is the certified model and `x` some of its rows, where they exist. Return the files
    that have been accounted for.
    """
    exports = [each for each in (path, path / EXPORT) if (each / saved_model.GRAPH).exists()]
    folders = {storage.locate(path), path, *(each / storage.ASSETS for each in exports)}
    models = sorted(each / storage.MODEL for each in folders if (each / storage.MODEL).exists())
    certified = predictor if isinstance(predictor, KerasPredictor) else None
    try:
        known = {file for each in exports for file in _check_assets(each, record)}
        for each in exports:
            known |= _check_export(each, record, certified, findings)
        if certified is None:
            return known
        for copies in _by_content(models):
            names = " and ".join(each.relative_to(path).as_posix() for each in copies)
            _check_model(copies[0], names, record, certified, x, findings)
    except (ValueError, FileNotFoundError) as error:
        raise VerificationError(str(error)) from None
    return known | set(models)


def _by_content(paths: list[Path]) -> list[list[Path]]:
    copies: dict[str, list[Path]] = {}
    for path in paths:
        if not path.is_file():  # a pipe or a device may never end
            raise VerificationError(f"{path} is not a regular file.")
        copies.setdefault(storage.file_hash(path), []).append(path)
    return list(copies.values())


def _check_model(
    path: Path, names: str, record: Record, certified: KerasPredictor, x: Any, findings: Findings
) -> None:
    loaded = archive.load_model(path)
    if record.model.weights_sha256 not in archive.weights_hashes(loaded):
        raise VerificationError(f"{path} does not hold the certified weights.")
    stated = record.model
    found = Archive.of(loaded).computation()
    expected = model_file.with_rule(certified.model, record.plan, stated.from_logits, stated.pixels)
    has_rule = expected is not None and found == expected.computation()
    if not has_rule and found != Archive.of(certified.model).computation():
        raise VerificationError(f"{path} does not have the certified model's layers and rule.")
    if x is not None and not _gives_the_same(
        model_file.original_model(loaded), certified, x, record
    ):
        raise VerificationError(f"{path} does not give the certified model's outputs.")
    if has_rule:
        findings.checked.append(f"The layers, weights and rule of {names} are the certified ones.")
    else:
        _note_missing_rule(f"The model in {names}", "`cert.save`", record, findings)


def _gives_the_same(model: keras.Model, certified: KerasPredictor, x: Any, record: Record) -> bool:
    found, expected = (
        each.call(x, record.model.from_logits, True) for each in (KerasPredictor(model), certified)
    )
    assert found.scores is not None
    assert expected.scores is not None
    size = np.abs(np.nan_to_num(expected.scores, posinf=0, neginf=0)).max(initial=1)
    room = expected.tolerance * size
    return np.allclose(found.scores, expected.scores, rtol=0, atol=room, equal_nan=True)


def _check_assets(folder: Path, record: Record) -> list[Path]:
    if storage.unpack(folder / storage.ASSETS).record != record:
        raise VerificationError(f"{folder} carries another certificate.")
    return [folder / storage.ASSETS / name for name in (storage.RECORD, storage.ARRAYS)]


def _check_export(
    folder: Path, record: Record, certified: KerasPredictor | None, findings: Findings
) -> set[Path]:
    if not saved_model.graph_is_unchanged(folder):
        raise VerificationError(f"{folder / saved_model.GRAPH} has changed since it was exported.")
    if record.model.weights_sha256 not in archive.hashes_of(saved_model.read_weights(folder)):
        raise VerificationError(f"The variables of {folder} are not the certified weights.")
    findings.checked.append("The SavedModel's variables are the certified weights.")
    if not saved_model.declares(folder, record.plan.rule, record.model.pixels):
        _note_missing_rule("An endpoint of the SavedModel", "`cert.export`", record, findings)
    elif certified is not None and _is_as_exported_here(folder, record, certified.model):
        findings.checked.append("The SavedModel's graph is that of the certified model and rule.")
        return saved_model.own_files(folder)
    findings.trusted.append(
        "The SavedModel's graph gives the certified answers. It is not the graph that is exported "
        "here, and it was not run, since it may be anyone's code. `cert.export` makes one that "
        "needs no trust."
    )
    return saved_model.own_files(folder)


def _is_as_exported_here(folder: Path, record: Record, model: keras.Model) -> bool:
    from keras_gibbs.serving import comparing  # not at the top: JAX must run without TensorFlow

    stated = record.model
    with tempfile.TemporaryDirectory() as own:
        saved_model.export(
            model, own, plan=record.plan, from_logits=stated.from_logits, pixels=stated.pixels
        )
        return comparing.are_the_same(folder, Path(own))


def _note_missing_rule(subject: str, remedy: str, record: Record, findings: Findings) -> None:
    rule = record.plan.rule
    if isinstance(rule, CutOff):
        findings.cautions.append(
            f"{subject} lacks the cut-off of {rule.cut}, so its answers are not the certified ones. "
            f"Write it again with {remedy}."
        )
    else:
        findings.trusted.append(
            f"{subject} is sent images that run from {record.model.pixels}, since it refuses no "
            f"others. One from {remedy} does."
        )
