"""Checking that the model files beside a certificate are the certified model."""

from pathlib import Path

import keras

from keras_gibbs.guarantees.runner import KerasRunner, layer_settings
from keras_gibbs.models.gibbs_mlp import load_model
from keras_gibbs.networks.graph import chain
from keras_gibbs.serving import saved_model
from keras_gibbs_core.certificates import rows, storage
from keras_gibbs_core.certificates.record import Record, VerificationError
from keras_gibbs_core.predictors.predictor import Runner


def check(path: Path, record: Record, runner: Runner | None) -> tuple[list[str], list[str]]:
    """Check the export that `path` is, or the models in the output of `train`.

    Return what was checked, and what is taken on trust.
    """
    checked = []
    trusted = []
    for folder in (path, path / "saved_model"):
        if (folder / saved_model.GRAPH).exists():
            _check_export(folder, record)
            checked.append("The SavedModel's variables are the certified weights.")
            trusted.append(
                "The SavedModel's graph computes this network. It was not run; `cert.export` makes "
                "a new one."
            )
            if record.format_version == 1 and runner is not None and runner.encoding is not None:
                trusted.append(
                    "The SavedModel reads cells as the certificate did. Those of release 0.1.0 took "
                    "words such as NA for unknown and not for missing, so export it again."
                )
    folder = storage.locate(path)
    if folder != path and folder.parent == path and (path / storage.MODEL).exists():
        _check_model(path / storage.MODEL, record, runner)
        checked.append(f"{storage.MODEL} has the certified layers and weights.")
    return checked, trusted


def _check_model(path: Path, record: Record, runner: Runner | None) -> None:
    try:
        model = load_model(path)
    except ValueError as error:
        raise VerificationError(str(error)) from None
    if KerasRunner(model).weights_sha256() != record.weights_sha256:
        raise VerificationError(f"{path} does not hold the certified weights.")
    if runner is None or not _have_the_same_layers(model, runner.model):
        raise VerificationError(f"{path} does not have the certified model's layers.")


def _have_the_same_layers(first: keras.Model, second: keras.Model) -> bool:
    """`train` writes plain chains, so anything else is not its model."""
    try:
        steps = [[type(step) for step in chain(model)] for model in (first, second)]
    except ValueError:
        return False
    return steps[0] == steps[1] and layer_settings(first) == layer_settings(second)


def _check_export(folder: Path, record: Record) -> None:
    if storage.unpack(folder / storage.ASSETS)[0] != record:
        raise VerificationError(f"{folder} carries another certificate.")
    try:
        is_unchanged = saved_model.graph_is_unchanged(folder)
        weights = saved_model.read_weights(folder)
    except (ValueError, FileNotFoundError) as error:
        raise VerificationError(str(error)) from None
    if not is_unchanged:
        raise VerificationError(f"{folder / saved_model.GRAPH} has changed since it was exported.")
    if rows.array_hash(*weights) != record.weights_sha256:
        raise VerificationError(f"The variables of {folder} are not the certified weights.")
