"""The main job, from a data set to a folder: train, plot, certify, save and export."""

import dataclasses
import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from keras_gibbs import datasets
from keras_gibbs.datasets import Dataset
from keras_gibbs.guarantees.compression import compress
from keras_gibbs.guarantees.framework import KERAS
from keras_gibbs.guarantees.pac_bayes import train_certified
from keras_gibbs.layers.table import encoder_of
from keras_gibbs.models import checkpoints
from keras_gibbs.models.builders import build_mlp, build_table_mlp
from keras_gibbs.models.gibbs_mlp import GibbsMLP
from keras_gibbs.networks.inputs import model_inputs
from keras_gibbs.plotting import style
from keras_gibbs.plotting.history import plot
from keras_gibbs.plotting.rounds import plot_rounds
from keras_gibbs_cli.jobs import run_folder, sources
from keras_gibbs_cli.jobs.sources import Rows
from keras_gibbs_cli.jobs.summary import summary
from keras_gibbs_core import files
from keras_gibbs_core.certificates import rows as row_tools
from keras_gibbs_core.certificates.certificate import Certificate
from keras_gibbs_core.certificates.holdout.issuing import certify_model
from keras_gibbs_core.certificates.holdout.request import Request
from keras_gibbs_core.samples.labels import Classes
from keras_gibbs_core.samples.splits import held_out
from keras_gibbs_core.samples.subgroups import Subgroups

# isort: split
# After keras_gibbs, which says what to set if Keras's backend cannot be used.
from keras.callbacks import LambdaCallback

_EPOCHS = 10
_VALIDATION_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Options:
    hidden: tuple[int, ...] = (64, 32)
    features: tuple[str, ...] = ()
    epochs: int | None = None
    batch_size: int = 100
    seed: int = 0
    balance: bool = False
    delta: float = 0.05
    certified: str | None = None
    compared: int = 1
    rates: tuple[str, ...] = ()
    positive: str | None = None
    by: tuple[str, ...] = ()
    require: dict[str, float] | None = None
    threshold: float | None = None

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def request(self) -> Request:
        """What the held-out certificate states. Class bounds take half of δ, so other rates replace them."""
        if self.certified and (
            self.rates or self.by or self.require or self.threshold or self.positive
        ):
            raise ValueError(
                "--rate, --positive, --by, --require and --threshold need held-out rows, and "
                "--certified bounds only the error. Leave one or the other out."
            )
        if self.certified == "compression" and (
            self.balance or self.epochs or self.hidden != Options.hidden
        ):
            raise ValueError(
                "--certified compression builds and trains its own model, so it takes no --hidden, "
                "--epochs or --balance."
            )
        names = ("delta", "compared", "rates", "positive", "require", "threshold")
        given = {name: getattr(self, name) for name in names}
        return Request.checked(**given, per_class=not (self.rates or self.require))


def train(name: str, out: Path, options: Options, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Fill `out`, or go on where the same job stopped, and return a summary."""
    request = options.request()
    reading = {**reading, "seed": options.seed} if sources.is_file(name) else reading
    if sources.is_file(name) and run_folder.is_in_format_1(out):
        reading = {**reading, "meaning_version": 1}
    data = sources.load(name, reading)
    training = Rows.of(data, "train")
    test = Rows.of(data, "test")
    request.decision(Classes.named(data.class_names))  # a wrong option is refused before training
    by = sources.subgroups(name, reading, test, options.by)
    model = _build(data, options)
    job = options.as_json() | _identity(model, data, reading, by)
    with files.work_folder(out, run_folder.INDEX) as folder:
        index = run_folder.claim(folder, job, Options().as_json())
        if "summary" not in index or not _restore(model, data, options, folder, index):
            values = {}
            if options.certified == "compression":
                certificate = _train_compressed(training, options, folder)
            elif options.certified:
                certificate = _train_certified(model, training, options, folder)
            else:
                values = _fit(model, data, options, folder)
                certificate = certify_model(
                    KERAS,
                    model,
                    test.x,
                    test.y,
                    request,
                    groups=test.groups,
                    by=by,
                    is_guarded=False,
                )
            certificate = sources.with_source(
                certificate, reading, "train" if options.certified else "test"
            )
            run_folder.write_outputs(certificate, folder)
            values["test_error"] = _test_error(certificate, test)
            found = summary(certificate)
            index["summary"] = found | {
                "indicators": values | found["indicators"],
                "files": run_folder.written_files(folder),
            }
            files.write_json(folder / run_folder.INDEX, index, overwrite=True)
        (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
    return index["summary"]


def _restore(
    model: GibbsMLP, data: Dataset, options: Options, folder: Path, index: Mapping[str, Any]
) -> bool:
    """Write again what a finished run has lost. Return False if its certificate is lost too."""
    missing = run_folder.missing_files(folder, index)
    certificate = run_folder.stored_certificate(folder) if missing else None
    if certificate is None:
        return not missing
    run_folder.write_outputs(certificate, folder, only_missing=True)
    if "history.csv" in missing:
        _fit(model, data, options, folder)  # seeded, so the history is the same
    elif "history.png" in missing:
        style.save(plot(folder / "history.csv"), folder / "history.png")
    elif "rounds.png" in missing and "rounds.csv" not in missing:
        _draw_rounds(folder)
    return not run_folder.missing_files(folder, index)


def _build(data: Dataset, options: Options) -> GibbsMLP:
    if not isinstance(data.x_train, pd.DataFrame):
        return build_mlp(
            data.input_shape,
            options.hidden,
            data.num_classes,
            seed=options.seed,
            features=options.features or None,
        )
    if options.features:
        raise ValueError("--features is for images, and this is a table.")
    return build_table_mlp(data.x_train, options.hidden, data.class_names, seed=options.seed)


def _identity(
    model: GibbsMLP, data: Dataset, reading: Mapping[str, Any], by: pd.DataFrame | None
) -> dict[str, Any]:
    """What tells this job's data from another's: their numbers, and the names that go with them."""
    encoder = encoder_of(model)
    subgroups = None if by is None else Subgroups.of(by, len(by)).words().tolist()
    return {
        "data": [_fingerprint(model, Rows.of(data, split)) for split in ("train", "test")],
        "names": {
            "label": reading.get("label"),
            "classes": list(data.class_names),
            "encoding": encoder and row_tools.json_hash(encoder.arguments()),
        },
        "subgroups": subgroups and row_tools.json_hash(subgroups),
    }


def _fingerprint(model: GibbsMLP, rows: Rows) -> str:
    codes = row_tools.group_codes(rows.groups, len(rows.y))
    encoder = encoder_of(model)
    inputs = encoder.to_matrix(rows.x) if encoder else model_inputs(model, rows.x)
    return row_tools.array_hash(inputs, rows.y, *([] if codes is None else [codes]))


def _class_weight(y: np.ndarray, options: Options) -> dict[int, float] | None:
    labels, counts = np.unique(y, return_counts=True)
    return (
        dict(zip(labels.tolist(), len(y) / len(labels) / counts, strict=True))
        if options.balance
        else None
    )


def _train_compressed(rows: Rows, options: Options, folder: Path) -> Certificate:
    certificate, rounds = compress(
        rows.x,
        rows.y,
        features=options.features or None,
        delta=options.delta,
        groups=rows.groups,
        compared=options.compared,
    )
    files.write_table(folder / "rounds.csv", rounds, overwrite=True)
    _draw_rounds(folder)
    return certificate


def _draw_rounds(folder: Path) -> None:
    style.save(
        plot_rounds(pd.read_csv(folder / "rounds.csv")), folder / "rounds.png", overwrite=True
    )


def _train_certified(model: GibbsMLP, rows: Rows, options: Options, folder: Path) -> Certificate:
    if options.balance and options.certified == "learned":
        raise ValueError(
            "--balance would show the counted labels to a learned prior. Use data_free."
        )
    return train_certified(
        model,
        rows.x,
        rows.y,
        prior=str(options.certified),
        groups=rows.groups,
        class_weight=_class_weight(rows.y, options),
        delta=options.delta,
        compared=options.compared,
        seed=options.seed,
        epochs=options.epochs,
    )


def _resume(model: GibbsMLP, checkpoint: Path) -> checkpoints.Rows:
    if not checkpoint.exists():
        return []
    try:
        files.read_arrays(checkpoint)
    except ValueError as error:
        warnings.warn(f"{error} Training starts again.", stacklevel=2)
        return []
    return checkpoints.unpack(model, checkpoint.read_bytes())


def _fit(model: GibbsMLP, data: Dataset, options: Options, folder: Path) -> dict[str, float]:
    """Train, write the history, and return its last indicators."""
    x, y, watched = data.x_train, data.y_train, (data.x_test, data.y_test)
    if data.source == "a file":  # its test split is for the certificate alone
        held = held_out(len(y), data.groups_train, _VALIDATION_SHARE, f"validation {options.seed}")
        x, y, watched = x[~held], y[~held], (x[held], y[held])
    checkpoint, epochs = folder / run_folder.CHECKPOINT, options.epochs or _EPOCHS
    rows = _resume(model, checkpoint)
    saver = checkpoints.Checkpointer(
        rows, lambda state: files.write_bytes(checkpoint, state, overwrite=True)
    )
    with tqdm(total=epochs, initial=len(rows), unit="epoch", desc="training") as bar:

        def advance(epoch: int, logs: dict[str, float]) -> None:
            bar.set_postfix_str(
                f"energy_bound {logs['energy_bound']:.3f} (indicator)", refresh=False
            )
            bar.update()

        model.fit(
            x,
            y,
            batch_size=options.batch_size,
            epochs=epochs,
            initial_epoch=len(rows),
            validation_data=watched,
            class_weight=_class_weight(y, options),
            callbacks=[saver, LambdaCallback(on_epoch_end=advance)],
            verbose=0,
        )
    if np.isnan(rows[-1]["energy_bound"]):
        raise ValueError("Training diverged. Scale the features to about 1, and use a new folder.")
    files.write_table(folder / "history.csv", pd.DataFrame(rows), overwrite=True)
    style.save(plot(folder / "history.csv"), folder / "history.png", overwrite=True)
    return {
        name: rows[-1][name]
        for name in ("energy_bound", "log_partition", "elbo_bound", "train_error")
    }


def _test_error(certificate: Certificate, test: Rows) -> float:
    """The error of the answers that ship. An abstention is an error."""
    labels = np.array(Classes.named(test.y.names).values, object)[np.asarray(test.y)]
    answers = certificate.predict(test.x)["answer"].to_numpy(object, na_value=None)
    return float(np.mean(answers != labels))


def reloaded_bound(folder: Path, name: str) -> float:
    """The training set's `energy_bound`, as the export that was just written computes it."""
    import tensorflow as tf  # not at the top: the JAX backend must run without it

    data, served = datasets.load(name), tf.saved_model.load(str(folder / "saved_model"))
    return float(served.signatures["bound"](x=data.x_train, y=data.y_train)["energy_bound"])
